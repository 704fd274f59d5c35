"""Runs one command confined, with its egress proxy and its file diff. It knows nothing of approvals."""
