"""What code does, worked out from its syntax tree."""
