"""Benchmarks. A ratio is of two things that were timed in the same run."""
