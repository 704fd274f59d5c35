"""The MCP door: four tools and the skills extension."""
