"""Follows erased data through event time, and says which datasets still hold it."""
