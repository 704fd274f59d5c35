"""Folders, archives, git remotes, sites and the hub: each turns a reference into bundles and their provenance."""
