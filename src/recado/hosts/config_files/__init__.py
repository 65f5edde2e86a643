"""Editing a host's settings, and leaving all else in them as it was."""
