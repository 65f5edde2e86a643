"""The MCP server: it parses, calls the library and presents."""
