"""Keeps a removed text out of facts, without knowing the text."""
