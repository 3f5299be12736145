"""Fills the temporary table `frame` from the source, and takes it through the steps."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from lineagewatch_emit.pipeline.catalog import Catalog, CatalogColumn
from lineagewatch_emit.pipeline.descriptor import LoadedPipeline, PipelineSource, SqlStep
from lineagewatch_emit.pipeline.errors import PipelineError, SchemaDrift, touching_rows
from lineagewatch_emit.pipeline.sql import column_types, first_row, quoted
from lineagewatch_emit.provenance import fingerprint

_REPLACE_FRAME = "CREATE OR REPLACE TEMP TABLE frame AS"


def rehearse(pipeline: LoadedPipeline, columns: list[CatalogColumn]) -> None:
    """Run the steps and the expectations on an empty frame, in a database that holds nothing else.

    This proves that they read only the source that the events name. With no rows, DuckDB's errors can be shown.
    """
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as db:
        db.execute(f"CREATE TEMP TABLE frame ({', '.join(f'{quoted(c.name)} {c.type}' for c in columns)})")
        for step, query in zip(pipeline.descriptor.steps, pipeline.queries, strict=True):
            with _explained(f"step {step.id} ({step.query_file}), which can read only `frame`"):
                run_step(db, step, query)
        for expectation in pipeline.expectations:
            with _explained(expectation.type):
                expectation.evaluate(db)
        target, made = pipeline.descriptor.target, column_types(db, "frame")
        if missing := [name for name in (*target.partition_by, *target.contract.column_tags) if name not in made]:
            raise PipelineError(f"the target names columns that the last step does not give: {', '.join(missing)}")


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise PipelineError(f"{place}: {error}") from None


def run_step(db: DuckDBPyConnection, step: SqlStep, query: str) -> None:
    statements = db.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise PipelineError(f"step {step.id}: {step.query_file} must hold exactly one SELECT")
    used = {name: value for name, value in step.params.items() if name in statements[0].named_parameters}
    db.execute(f"{_REPLACE_FRAME} {query}", used)


def read_source(
    db: DuckDBPyConnection, source: PipelineSource, columns: list[CatalogColumn], warehouse: Path
) -> dict[str, str]:
    """Copy the pinned columns into `frame`, and return all the columns that the source has."""
    projection = ", ".join(f"{quoted(column.name)}::{column.type} AS {quoted(column.name)}" for column in columns)
    with touching_rows(f"reading {source}"):
        if source.kind == "dms_landing":
            present = _read_changes(db, source, columns, projection, warehouse)
        else:
            catalog = Catalog(db)
            present = catalog.present_columns(source)
            _require(source, [str(column) for column in columns if present.get(column.name) != column.type])
            db.execute(f"{_REPLACE_FRAME} SELECT {projection} FROM {catalog.address(source)}")
        for column in columns:
            if not column.nullable and first_row(db, f"SELECT count(*) - count({quoted(column.name)}) FROM frame")[0]:
                raise SchemaDrift(f"{source} has nulls in {column.name}, which its schema forbids")
    return present


def _read_changes(
    db: DuckDBPyConnection, source: PipelineSource, columns: list[CatalogColumn], projection: str, warehouse: Path
) -> dict[str, str]:
    """Read a change log: the last change of each key counts, and a delete leaves no row."""
    folder = warehouse / "landing" / source.database / source.table
    files = [glob.escape(str(file)) for file in sorted(folder.glob("*.parquet"))]
    keys = ", ".join(quoted(column.name) for column in columns if column.primary_key)
    if not files:
        raise PipelineError(f"{folder} holds no Parquet files of {source}")
    if not keys:
        raise PipelineError(f"the catalog gives {source} no primary key, which a change log needs")
    db.execute(f"{_REPLACE_FRAME} FROM read_parquet(?, union_by_name = true, hive_partitioning = false)", [files])
    present = column_types(db, "frame")
    _require(source, [name for name in ("Op", "_dms_seq", *(c.name for c in columns)) if name not in present])
    db.execute(f"""
        {_REPLACE_FRAME} SELECT {projection} FROM frame
        QUALIFY row_number() OVER (PARTITION BY {keys} ORDER BY _dms_seq DESC) = 1 AND "Op" IS DISTINCT FROM 'D'""")
    return present


def _require(source: PipelineSource, missing: list[str]) -> None:
    if missing:
        raise SchemaDrift(f"{source} differs from version {source.contract.schema_version}: no {', '.join(missing)}")


def frame_version(db: DuckDBPyConnection) -> str:
    """Return the `fingerprint` of the frame's rows."""
    with touching_rows("taking the fingerprint of the rows"):
        return fingerprint(iter(db.execute("FROM frame").fetchone, None))
