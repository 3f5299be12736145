"""Reads the current rows of tables, and counts those of the people who asked to be erased. Keys stay in memory."""
