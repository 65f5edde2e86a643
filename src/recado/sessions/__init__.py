"""The agents that are open on this identity, and which of them is woken."""
