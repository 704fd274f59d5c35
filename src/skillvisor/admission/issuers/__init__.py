"""Who published a skill, and who vouches for it."""
