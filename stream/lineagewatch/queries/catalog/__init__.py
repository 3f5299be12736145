"""Finds datasets, jobs and runs, and describes each."""
