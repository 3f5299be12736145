"""Findings in words, and their way to a person."""
