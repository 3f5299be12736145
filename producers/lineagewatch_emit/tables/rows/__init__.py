"""Counts the rows of the people who asked to be erased. Their keys stay in memory."""
