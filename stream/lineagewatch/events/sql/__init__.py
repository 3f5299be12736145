"""Reads the SQL in an event for what it shows of reads and writes. The text itself is never kept."""
