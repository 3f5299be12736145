"""Removes a text from an estate's topics and backups, by writing them anew."""
