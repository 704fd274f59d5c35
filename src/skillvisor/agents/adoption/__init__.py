"""Taking over the skills that agents already have, and giving them back."""
