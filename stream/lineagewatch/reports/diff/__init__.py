"""Differences between two records, or between a record and a register."""
