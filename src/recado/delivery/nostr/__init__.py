"""Collecting from a mailbox on Nostr."""
