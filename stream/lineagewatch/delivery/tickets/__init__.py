"""Tells a ticket system that an erasure request is complete, whether or not it ever alerted."""
