"""The hook door: what an agent says before a prompt or a tool call, in the terms of the guard."""
