"""DuckDB with little memory, and with no downloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb


def literal(text: object) -> str:
    """Quote the text as an SQL literal, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with TemporaryDirectory(prefix="lineagewatch-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": "384MB",
            "threads": 1,
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


def attach(database: duckdb.DuckDBPyConnection, path: Path, options: str) -> None:
    database.execute(f"ATTACH {literal(path.resolve())} AS snapshot (TYPE duckdb, {options}); USE snapshot")
