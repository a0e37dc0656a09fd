"""The tools with which an agent manages its own context, and their MCP server."""
