"""What happens after a skill is loaded: a model proposes, policy authorises, a tool executes."""
