"""The MCP server. It is a client of the HTTP API and holds only a key, so every rule is the API's own."""
