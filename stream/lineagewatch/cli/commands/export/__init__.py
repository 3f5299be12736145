"""`lineagewatch export`."""

from lineagewatch.cli.commands.export.command import app

__all__ = ["app"]
