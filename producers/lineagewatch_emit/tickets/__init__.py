"""Reads the ids of erasure requests, and the dates they were received, from a ticket system's export."""
