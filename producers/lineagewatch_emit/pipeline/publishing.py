"""Replaces the target's table, its entry in the catalog and its files: all of them, or none."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from duckdb import DuckDBPyConnection

from lineagewatch_emit.pipeline.catalog import Catalog
from lineagewatch_emit.pipeline.descriptor import PipelineTarget
from lineagewatch_emit.pipeline.errors import PipelineError, touching_rows
from lineagewatch_emit.pipeline.sql import first_row, quoted


def folder_of(target: PipelineTarget, warehouse: Path) -> Path | None:
    """Return the folder for the target's files. It is replaced whole, so it may hold nothing else."""
    if not target.location:
        return None
    warehouse = warehouse.resolve()
    folder = (warehouse / target.location.split("://", 1)[-1]).resolve()
    if target.location.startswith(("/", "file:")):
        raise PipelineError(f"the location {target.location} must be BUCKET/PATH or s3://BUCKET/PATH")
    if warehouse not in folder.parents or folder.is_relative_to(warehouse / "landing"):
        raise PipelineError(f"the location {target.location} must lie below {warehouse}, and outside landing/")
    if folder.is_file() or not all(map(_is_table_part, folder.rglob("*"))):
        raise PipelineError(f"{folder} holds more than one table's Parquet files, so it is not replaced")
    return folder


def _is_table_part(path: Path) -> bool:
    if path.is_symlink():  # removing the link would leave the rows
        return False
    return "=" in path.name if path.is_dir() else path.suffix == ".parquet"


def publish(db: DuckDBPyConnection, target: PipelineTarget, folder: Path | None, domain: str) -> None:
    """Publish `frame` and commit. If this raises, the caller's transaction is still to be rolled back."""
    catalog = Catalog(db)
    with touching_rows(f"publishing {target}"):
        db.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(target.database)}")
        db.execute(f"CREATE OR REPLACE TABLE {catalog.address(target)} AS FROM frame")
        catalog.register(target)
        catalog.retag(target, {"domain": domain, **target.contract.lf_tags})
        with _new_files(db, folder, target.partition_by) if folder else nullcontext():
            db.commit()


@contextmanager
def _new_files(db: DuckDBPyConnection, folder: Path, partition_by: list[str]) -> Iterator[None]:
    """Put a folder with the frame's rows in place, and put the old one back if the block fails."""
    new, old = (folder.with_name(f".{folder.name}.{age}") for age in ("new", "old"))
    # A killed run may have left either. DuckDB's lock on its file shows that it is no longer running.
    if old.exists() and not folder.exists():
        old.rename(folder)
    _remove(old, new)
    new.mkdir(parents=True)
    swapped = False
    try:
        _write_parquet(db, new, partition_by)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        swapped = True
        yield
    except BaseException:
        if swapped:
            folder.rename(new)
        if old.exists():
            old.rename(folder)
        _remove(new)
        raise
    try:
        _remove(old)
    except OSError as error:
        raise PipelineError(f"the new rows are published, but the old ones remain in {old}: {error.strerror}") from None


def _write_parquet(db: DuckDBPyConnection, folder: Path, partition_by: list[str]) -> None:
    # With no rows there are no partitions, and readers still need a file that tells the columns.
    if partition_by and first_row(db, "SELECT count(*) FROM frame")[0]:
        place, options = folder, f", PARTITION_BY ({', '.join(map(quoted, partition_by))})"
    else:
        place, options = folder / "data_0.parquet", ""
    literal = str(place).replace("'", "''")
    db.execute(f"COPY frame TO '{literal}' (FORMAT parquet{options})")


def _remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)
