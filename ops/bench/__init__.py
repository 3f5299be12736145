"""Benchmarks. Each measure is a ratio of two things timed in the same run."""
