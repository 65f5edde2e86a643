"""The bus across friends: tasks, their results, and shared events."""
