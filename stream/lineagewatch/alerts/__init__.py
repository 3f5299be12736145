"""Alerts as they are published: their model, their changes, and the history of those."""
