"""From a shell command line to what it would do."""
