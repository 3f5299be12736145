"""Reads what teams have already written down into one model of declared datasets and jobs."""
