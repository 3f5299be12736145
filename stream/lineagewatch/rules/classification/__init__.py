"""The alert `unclassified_dataset`."""
