"""The tools that the broker can run. Each says what it would do before it does it."""
