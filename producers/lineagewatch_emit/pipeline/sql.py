"""The two questions to DuckDB that several stages ask."""

from typing import Any

from duckdb import DuckDBPyConnection


def first_row(db: DuckDBPyConnection, query: str, parameters: object = None) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]


def column_types(db: DuckDBPyConnection, relation: str) -> dict[str, str]:
    """Return the columns with their types as the catalog spells them."""
    rows = db.sql(f"FROM {relation}")
    return {name: _spelling(str(kind)) for name, kind in zip(rows.columns, rows.types, strict=True)}


def _spelling(kind: str) -> str:
    if kind.startswith("ENUM("):  # its members are values of rows
        return "VARCHAR" + kind.rpartition(")")[2]
    return "TIMESTAMP" if kind in ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS") else kind
