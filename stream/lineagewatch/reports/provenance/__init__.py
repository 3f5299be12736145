"""Where a dataset came from: back through runs to commits and source releases."""
