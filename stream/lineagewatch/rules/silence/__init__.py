"""The alert `silent_job`."""
