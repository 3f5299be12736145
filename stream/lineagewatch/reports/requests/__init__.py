"""Reports on many erasure requests at once."""
