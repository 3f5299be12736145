"""The pipelines that the demo runs."""
