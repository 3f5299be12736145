"""The alert `forbidden_flow`."""
