"""The home folder: its database, configuration and signing key."""
