"""Runs a descriptor as one declared run: reads the source, takes the steps, and publishes the target."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from lineagewatch_emit.declaration import Run, declare
from lineagewatch_emit.events import AssertionResult
from lineagewatch_emit.pipeline.catalog import Catalog, CatalogColumn
from lineagewatch_emit.pipeline.descriptor import CatalogTable, LoadedPipeline, PipelineSource, PipelineTarget, SqlStep
from lineagewatch_emit.pipeline.files import PipelineError, PublishBlocked, SchemaDrift, touching_rows
from lineagewatch_emit.pipeline.sql import column_types, first_row
from lineagewatch_emit.provenance import fingerprint
from lineagewatch_emit.stores.base import quoted
from lineagewatch_emit.values import Name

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


def _require_no_former_files(catalog: Catalog, target: PipelineTarget, folder: Path | None) -> None:
    """Refuse to publish elsewhere while the old files are there: the table would count as replaced, with rows left."""
    if (former := catalog.folder(target)) is None or former == folder:
        return
    if left := [str(one) for one in (former, *_spares(former)) if any(one.rglob("*.parquet"))]:
        raise PipelineError(f"{target} was published to {' and '.join(left)}, which no run replaces: delete that first")


def _spares(folder: Path) -> tuple[Path, Path]:
    """Return where the new and the old files lie while they are swapped."""
    return folder.with_name(f".{folder.name}.new"), folder.with_name(f".{folder.name}.old")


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
        catalog.place(target, folder)
        catalog.retag(target, {"domain": domain, **target.contract.lf_tags})
        with _new_files(db, folder, target.partition_by) if folder else nullcontext():
            db.commit()


@contextmanager
def _new_files(db: DuckDBPyConnection, folder: Path, partition_by: list[str]) -> Iterator[None]:
    """Put a folder with the frame's rows in place, and put the old one back if the block fails."""
    new, old = _spares(folder)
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


@dataclass(frozen=True)
class PipelineOutcome:
    """Where the rows went, and the expectations that they failed."""

    table: CatalogTable
    rows: int
    failed: list[AssertionResult]
    quarantined: bool


@dataclass(frozen=True)
class PipelineRunner:
    """What a deployment decides for all of its descriptors."""

    db: DuckDBPyConnection
    warehouse: Path
    vocabulary: Path
    #: Of the datasets. Without it, each is named after the domain that owns it.
    namespace: str | None = None
    job_prefix: str = "cordata."

    def run(self, pipeline: LoadedPipeline, code_version: str | None = None) -> PipelineOutcome:
        descriptor = pipeline.descriptor
        about, processing = descriptor.metadata, descriptor.processing
        models = {step.params["model_version"] for step in descriptor.steps if "model_version" in step.params}
        source = self._dataset(descriptor.source, Catalog(self.db).domain_of(descriptor.source) or about.domain)
        # No output is declared yet: only the expectations decide whether the target or its quarantine is written.
        declaration = declare(
            (self.job_prefix + about.domain, about.name),
            purpose=processing.purpose if processing else None,
            legal_basis=processing.legal_basis if processing else None,
            reads=[source],
            owner=about.owner,
            code_version=code_version or pipeline.digest,
            model_version=", ".join(sorted(models)),
        )
        # Closing the cursor drops the frame, and rolls back what was not committed.
        with declaration as run, self.db.cursor() as db:
            db.begin()
            self._make_frame(db, pipeline, run, source)
            return self._deliver(db, pipeline, run)

    def _make_frame(self, db: DuckDBPyConnection, pipeline: LoadedPipeline, run: Run, source: Name) -> None:
        descriptor = pipeline.descriptor
        pipeline.check_tags(self.vocabulary)
        columns = Catalog(db).pinned_columns(descriptor.source)
        rehearse(pipeline, columns)
        present = read_source(db, descriptor.source, columns, self.warehouse)
        run.reads(source, columns=present, version=frame_version(db))
        for step, query in zip(descriptor.steps, pipeline.queries, strict=True):
            with touching_rows(f"step {step.id}"):
                run_step(db, step, query)

    def _deliver(self, db: DuckDBPyConnection, pipeline: LoadedPipeline, run: Run) -> PipelineOutcome:
        descriptor, results = pipeline.descriptor, []
        for expectation in pipeline.expectations:
            with touching_rows(expectation.type):
                results.append(expectation.evaluate(db))
        failed = [result for result in results if not result.success]
        reaction = descriptor.expectations.on_failure if failed else None
        target = descriptor.target.quarantine() if reaction == "quarantine" else descriptor.target
        folder, output = folder_of(target, self.warehouse), self._dataset(target, descriptor.metadata.domain)
        _require_no_former_files(Catalog(db), target, folder)
        run.writes(output, tags=target.contract.tags)
        run._checked(output, results)
        if reaction == "block_publish":
            raise PublishBlocked(f"{target} is unchanged: {'; '.join(map(str, failed))}")
        columns, version = column_types(db, "frame"), frame_version(db)
        (rows,) = first_row(db, "SELECT count(*) FROM frame")
        publish(db, target, folder, descriptor.metadata.domain)
        run.writes(output, mode="replace", columns=columns, version=version)
        return PipelineOutcome(target, rows, failed, quarantined=reaction == "quarantine")

    def _dataset(self, table: CatalogTable, domain: str) -> Name:
        return Name(self.namespace or f"cordata://{domain}", str(table))
