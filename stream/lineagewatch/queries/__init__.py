"""Questions about the graph, shared by the CLI, the API, the pages and MCP."""
