"""Declared against observed: where imported files and events disagree."""
