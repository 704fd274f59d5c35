"""The organisation's registry over HTTP: an API, MCP, views for other clients and a console."""
