"""What an agent session may do, given the skills that it has loaded."""
