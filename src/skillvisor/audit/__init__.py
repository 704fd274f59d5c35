"""The hash-chained event log, which is also the event bus."""
