"""Follows what travels with the data: personal columns, purpose limits and residency."""
