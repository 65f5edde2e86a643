"""`recado demo`: scripted agents, on a real relay and real MCP servers."""
