"""The forms with which people act on what the pages show."""
