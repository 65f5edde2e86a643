"""Plumbing that knows nothing of friends or mail."""
