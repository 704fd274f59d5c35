"""Comparing ways of delivering skills, on paired trials that were planned beforehand."""
