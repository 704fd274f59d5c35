"""Existing MCP servers behind the broker."""
