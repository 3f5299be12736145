"""Finds the events in files, as people save them."""
