"""The store that any number of relay processes share."""
