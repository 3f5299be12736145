"""Runs the pipeline on Faust. Only this package overrides private methods of a library."""
