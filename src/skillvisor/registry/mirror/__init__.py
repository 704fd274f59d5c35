"""A node's copy of an organisation's registry: the published tree, and how it is fetched and taken in."""
