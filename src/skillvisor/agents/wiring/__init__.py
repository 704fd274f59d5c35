"""Connecting an agent to the MCP server and the hooks, and proving that it is connected."""
