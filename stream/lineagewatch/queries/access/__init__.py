"""Questions about who can reach which data, and whose data is where."""
