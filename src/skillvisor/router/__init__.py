"""Finds the skills that fit a task. Relevance confers no trust: the caller says which skills may be offered."""
