"""Sending, reading and searching mail."""
