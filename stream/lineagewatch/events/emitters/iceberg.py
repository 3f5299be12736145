"""Knows what the Spark listener sends about Iceberg tables: branches and tags, and reports of scans and commits."""

import re

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.edits import marked
from lineagewatch.events.envelope import Envelope, RawDataset
from lineagewatch.events.facets.base import facet
from lineagewatch.events.facts import JobFact, Mention, Symlink
from lineagewatch.events.names import dataset_name
from lineagewatch.events.sql.words import TableName

_MAIN = "branch_main"
# Maintenance reads these. They describe the table, and are no second one at its location.
_METADATA_TABLES = (
    "(?:all_)?(?:manifests|entries|(?:data_|delete_)?files)|history|snapshots|refs|partitions|metadata_log_entries"
)
# `db.table.branch_audit` is another state of `db.table`. Glue's names have slashes for the dots.
_REF = re.compile(
    r"(?P<whole>.+[./](?P<table>[^./]+))[./]"
    rf"(?P<suffix>(?:branch|tag|snapshot_id|at_timestamp)_[^./]+|changes|(?P<metadata>{_METADATA_TABLES}))"
)


class _CommitMetrics(Struct):
    addedRecords: float | None = None
    totalRecords: float | None = None


class _CommitReport(Struct):
    commitMetrics: _CommitMetrics | None = None


@facet("icebergCommitReport", _CommitReport)
def _kept_rows(form: _CommitReport) -> bool:
    metrics = form.commitMetrics or _CommitMetrics()
    return (metrics.totalRecords or 0) > (metrics.addedRecords or 0)


class _ScanReport(Struct):
    snapshotId: float | None = None  # It is sent as a float, without its last digits.


@facet("icebergScanReport", _ScanReport)
def _scanned_snapshot(form: _ScanReport) -> float | None:
    return form.snapshotId


def with_reports(fact: JobFact, event: Envelope, skipped: list[str]) -> JobFact:
    """Mark a commit that left older rows as partial, and flag a scan of a snapshot that is not the current one."""
    partial = {
        _name(dataset)
        for dataset in event.outputs or ()
        if dataset and dataset.outputFacets and _kept_rows(dataset.outputFacets.icebergCommitReport, skipped)
    }
    if partial:
        outputs = (marked(output, marks.PARTIAL) if output.name in partial else output for output in fact.outputs)
        fact = replace(fact, outputs=tuple(outputs))
    scans = {
        (_name(dataset), snapshot)
        for dataset in event.inputs or ()
        if dataset and dataset.inputFacets
        if (snapshot := _scanned_snapshot(dataset.inputFacets.icebergScanReport, skipped))
    }
    if not scans:
        return fact
    # `version` is always the current snapshot, which for a table that the run writes is the run's own.
    written = {output.name for output in fact.outputs}
    current = {read.name: float(read.version) for read in fact.inputs if read.version.isdecimal()}
    past = {name for name, snapshot in scans if current.get(name, snapshot) != snapshot} - written
    inputs = (replace(read, reads_past=True) if read.name in past else read for read in fact.inputs)
    return replace(fact, inputs=tuple(inputs))


def input_without_ref(mention: Mention) -> Mention:
    """Name an input by its table. Reading a branch, a tag or the changes may give rows that the table has lost."""
    mention, elsewhere = _without_refs(mention)
    return replace(mention, reads_past=True) if elsewhere else mention


def output_without_ref(mention: Mention) -> Mention:
    """Name an output by its table. Writing a branch leaves the table's own rows."""
    mention, elsewhere = _without_refs(mention)
    return marked(mention, marks.PARTIAL) if elsewhere else mention


def writes_branch(table: TableName, output: Mention) -> bool:
    """Tell whether a statement's target is a branch of the output, and not a table that is named `branch_...`."""
    last = table[-1]
    if len(table) < 2 or not last.startswith("branch_") or last == _MAIN:
        return False
    names = [output.name, *(link.name for link in _without_refs(output)[0].links)]
    return not any(name.lower().endswith((f"/{last}", f".{last}")) for name in names)


def _name(dataset: RawDataset) -> str:
    return dataset_name(dataset.namespace, dataset.name)[0]


def _without_refs(mention: Mention) -> tuple[Mention, bool]:
    """Cut branches and tags off the links, and tell whether any of them was not the main branch."""
    if not mention.links:
        return mention, False
    links, refs = set(), set()
    for link in mention.links:
        if link.kind == "TABLE" and (ref := _REF.fullmatch(link.name)) and _is_ref(ref, mention):
            link = Symlink(name=ref["whole"], kind=link.kind)
            refs.add(_MAIN if ref["metadata"] else ref["suffix"])
        links.add(link)
    if not refs:
        return mention, False
    return replace(mention, links=tuple(sorted(links)), table_format="iceberg"), refs != {_MAIN}


def _is_ref(ref: re.Match[str], mention: Mention) -> bool:
    """Tell a suffix from a table that is really named `branch_offices`, by what its folder is named after."""
    folder = mention.name.rpartition("/")[2].lower()
    if folder.startswith(ref["suffix"].lower()):
        return False
    if folder.startswith(ref["table"].lower()):
        return True
    # The folder has a name of its own, so only a third part after `db.table` tells.
    return mention.table_format == "iceberg" and "." in ref["whole"].rpartition("/")[2]
