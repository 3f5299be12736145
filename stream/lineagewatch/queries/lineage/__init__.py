"""Questions about where data comes from, where it goes and who reads it."""
