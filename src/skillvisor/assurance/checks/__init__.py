"""The independent checks. Each looks at a case and gives findings; none decides."""
