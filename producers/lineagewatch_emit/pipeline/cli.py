"""The commands `pipeline run` and `pipeline register`."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from lineagewatch_emit.sender import log
from lineagewatch_emit.tables.errors import require_libraries
from lineagewatch_emit.values import counted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def add_pipeline_command(command: Callable[..., argparse.ArgumentParser]) -> None:
    """Add `pipeline` through `command(name, act, summary)`."""
    actions = command("pipeline", None, "Run a pipeline descriptor on DuckDB.").add_subparsers(required=True)

    def action(name: str, act: object, summary: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=summary)
        parser.set_defaults(act=act, parser=parser)
        parser.add_argument(
            "--database", type=Path, default="catalog.duckdb", metavar="FILE", help="default: %(default)s"
        )
        return parser

    run = action("run", _run, "Run a descriptor. Exits with 1 if its expectations block or quarantine the rows.")
    run.add_argument("file", type=Path, metavar="FILE", help="the descriptor")
    run.add_argument("--warehouse", type=Path, metavar="DIR", help="for files; default: warehouse, beside the database")
    run.add_argument("--vocabulary", type=Path, metavar="FILE", help="default: the nearest ontology.json above FILE")
    run.add_argument("--namespace", help="of the datasets; default: cordata://DOMAIN")
    run.add_argument("--code-version", metavar="VERSION", help="default: a hash of the pipeline's files")

    register = action("register", _register, "Record a table's columns in the catalog, and print the version to pin.")
    register.add_argument("table", metavar="DATABASE.TABLE", help="a table in that database")


def _run(options: argparse.Namespace) -> None:
    require_libraries("pipeline")
    from lineagewatch_emit.pipeline.descriptor import LoadedPipeline
    from lineagewatch_emit.pipeline.files import PublishBlocked
    from lineagewatch_emit.pipeline.runner import PipelineRunner

    pipeline = LoadedPipeline.read(options.file)
    vocabulary = options.vocabulary or _nearest_vocabulary(options.file)
    warehouse = options.warehouse or options.database.parent / "warehouse"
    with _connect(options.database) as db:
        try:
            outcome = PipelineRunner(db, warehouse, vocabulary, options.namespace).run(pipeline, options.code_version)
        except PublishBlocked as error:
            log.error("%s", error)
            sys.exit(1)
    for result in outcome.failed:
        log.warning("%s", result)
    print(f"{outcome.table}: {counted(outcome.rows, 'row')} {'quarantined' if outcome.quarantined else 'published'}")
    if outcome.quarantined:
        sys.exit(1)


def _register(options: argparse.Namespace) -> None:
    require_libraries("pipeline")
    from lineagewatch_emit.pipeline.catalog import Catalog
    from lineagewatch_emit.pipeline.descriptor import CatalogTable

    database, _, name = options.table.partition(".")
    if not database.strip() or not name.strip():
        raise ValueError(f"{options.table!r} is not DATABASE.TABLE, such as raw.orders")
    with _connect(options.database) as db:
        db.begin()
        version = Catalog(db).register(CatalogTable(database=database, table=name))
        db.commit()
    print(f"{options.table}: schema_version {version}")


def _nearest_vocabulary(descriptor: Path) -> Path:
    for folder in descriptor.resolve().parents:
        if (file := folder / "ontology.json").is_file():
            return file
    raise ValueError(f"no folder above {descriptor} has an ontology.json: give --vocabulary")


def _connect(file: Path) -> "DuckDBPyConnection":
    import duckdb

    if not file.is_file():
        raise ValueError(f"there is no database {file}: give --database")
    try:
        return duckdb.connect(file)
    except duckdb.Error as error:
        raise ValueError(f"cannot open {file}: {error}") from None
