"""Snapshots of a few events, and the command line without a process of its own."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from typer.testing import CliRunner

from lineagewatch.cli.main import app
from lineagewatch.events.records import write_facts
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.snapshot.write import Trail, write_snapshot
from lineagewatch.reports.words import Language
from tests.support.events import facts_of, viewed

SAMPLES = Path(__file__).with_name("samples")


@contextmanager
def snapshot_of(events, policy=None, now=120, commands=(), with_facts=False):
    with TemporaryDirectory() as folder:
        path, trail = Path(folder, "test.duckdb"), Trail(facts=Path(folder, "facts") if with_facts else None)
        if trail.facts:
            with trail.facts.open("wb") as file:
                write_facts([*facts_of(events), *commands], file)
        write_snapshot(viewed(events, policy, now, commands), path, trail)
        with open_snapshot(path) as snapshot:
            yield snapshot


def report(name, snapshot, subject=None, language="en"):
    return build_report(ReportName(name), snapshot, Language(language), subject)


def data(name, snapshot, subject=None):
    return report(name, snapshot, subject).data.model_dump(mode="json")


def text(*arguments):
    return " ".join(render(report(*arguments), ReportFormat.TEXT).decode().split())


def opening(snapshot, request_id="R", language="en"):
    notes = report("erasure", snapshot, request_id, language).sections[0].blocks
    return [(note.tone, note.text) for note in notes]


def brief(said):
    """Stated values as `value/origin`."""
    if isinstance(said, list):
        return [brief(one) for one in said]
    return said and f"{said['value']}/{said['origin']}"


def reasons(document):
    return {reason["code"]: reason["subjects"] or reason["count"] for reason in document["scope"]["reasons"]}


def rows(path, query):
    """As anybody would read a snapshot: with DuckDB alone."""
    with duckdb.connect(path, read_only=True) as database:
        return database.execute(query).fetchall()


def command(*arguments, code=0):
    """A UserError is raised as it is."""
    result = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
