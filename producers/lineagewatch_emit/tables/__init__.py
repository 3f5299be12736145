"""Asks tables what they hold: their logs, their files and their rows. Only times and counts are sent."""
