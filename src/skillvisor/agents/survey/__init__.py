"""Taking stock of what agents already have. Nothing here writes to their folders."""
