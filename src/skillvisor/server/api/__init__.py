"""The JSON API. The console calls the same handlers."""
