"""The alert `dropped_purpose`."""
