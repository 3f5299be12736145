"""The queries as MCP tools."""
