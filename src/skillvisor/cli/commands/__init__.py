"""One module for each command, which exports it as `command` and imports its flow only when it runs."""
