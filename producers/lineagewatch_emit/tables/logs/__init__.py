"""Reads what a table's log and file listing show. Nothing here opens a data file."""
