"""The A2A bridge: A2A 1.0's JSON-RPC, carried between friends as tasks."""
