"""Registers that people keep by hand, in YAML, CSV or XLSX."""
