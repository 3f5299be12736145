"""Runs pipeline descriptors on DuckDB. Only `cli` can be imported without the extra `pipeline`."""
