"""All that a face may do, for the owner or for their agent."""
