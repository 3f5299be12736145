"""The lineagewatch command."""
