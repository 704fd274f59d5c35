"""What this home knows of skills: their bytes, versions, approvals and stops."""
