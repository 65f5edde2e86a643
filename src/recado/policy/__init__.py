"""The owner's rules for their agent, each written once."""
