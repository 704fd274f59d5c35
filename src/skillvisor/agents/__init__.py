"""Living inside real agents: their folders, their configuration and their tool calls."""
