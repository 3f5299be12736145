"""The snapshot: one moment of the state, as tables that any DuckDB can read."""
