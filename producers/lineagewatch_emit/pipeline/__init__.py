"""Runs pipeline descriptors on DuckDB. Only `cli` and `errors` can be imported without the extra `pipeline`."""
