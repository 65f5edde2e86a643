"""The relay: mailboxes of sealed envelopes. It imports nothing that can decrypt."""
