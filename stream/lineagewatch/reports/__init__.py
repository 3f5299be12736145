"""Snapshots, and the records that an auditor asks for."""
