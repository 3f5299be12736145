"""The alert `retention_exceeded`."""
