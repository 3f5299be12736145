"""Tells what each of an Iceberg table's snapshots did to its main branch."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot

from lineagewatch_emit.tables.findings import Findings, LoggedKind, TableCommit, from_millis
from lineagewatch_emit.tables.logs.iceberg_files import oldest_retained
from lineagewatch_emit.tables.logs.iceberg_snapshots import ancestry, figure, operation_of
from lineagewatch_emit.tables.logs.iceberg_table import IcebergTable
from lineagewatch_emit.tables.storage import Listing


def inspect_iceberg(table: IcebergTable, listing: Listing) -> Findings:
    """Read the table, whose folder's files are in `listing`."""
    snapshots = {snapshot.snapshot_id: snapshot for snapshot in table.metadata.snapshots}
    commits = list(_commits(table.metadata, snapshots))
    return Findings("iceberg", commits, _complete_since(table.metadata, snapshots), oldest_retained(table, listing))


def _commits(metadata: TableMetadata, snapshots: Mapping[int, Snapshot]) -> Iterator[TableCommit]:
    """Yield the commits, each dated by when its snapshot became current, which may be long after its writing."""
    logged: set[int] = set()
    written_on_main: set[int] = set()
    previous = None
    for entry in metadata.snapshot_log:
        time, version = from_millis(entry.timestamp_ms), str(entry.snapshot_id)
        snapshot = snapshots.get(entry.snapshot_id)
        if snapshot is None or entry.snapshot_id == previous:
            pass
        elif entry.snapshot_id in logged:
            as_of = from_millis(snapshot.timestamp_ms) if entry.snapshot_id in written_on_main else None
            yield TableCommit(time, "restored", version, as_of)
        elif entry.timestamp_ms == snapshot.timestamp_ms:
            written_on_main.add(entry.snapshot_id)
            if kind := _kind(snapshot):
                yield TableCommit(time, kind, version)
        elif previous and any(older.parent_snapshot_id == previous for older in ancestry(snapshot, snapshots)):
            yield TableCommit(time, "added", version)  # a branch was published
        else:
            yield TableCommit(time, "restored", version)
        logged.add(entry.snapshot_id)
        previous = entry.snapshot_id
    for snapshot in snapshots.values():
        if snapshot.snapshot_id not in written_on_main:
            yield TableCommit(from_millis(snapshot.timestamp_ms), "added", str(snapshot.snapshot_id))


def _kind(snapshot: Snapshot) -> LoggedKind | None:
    """Return what the snapshot did to the rows, or None if it touched none."""
    operation = operation_of(snapshot)
    total, added = figure(snapshot, "total-records"), figure(snapshot, "added-records") or 0
    if operation == Operation.REPLACE:
        moved_files = ("added-data-files", "deleted-data-files", "added-delete-files", "removed-delete-files")
        return "rewrote" if total is None or any(figure(snapshot, key) for key in moved_files) else None
    if total == added and figure(snapshot, "total-data-files") == (figure(snapshot, "added-data-files") or 0):
        return "refilled"
    if operation == Operation.APPEND:
        return "added" if added or total is None else None
    if operation == Operation.OVERWRITE and added and total and not figure(snapshot, "added-delete-files"):
        return "added"
    return "rewrote"


def _complete_since(metadata: TableMetadata, snapshots: Mapping[int, Snapshot]) -> datetime | None:
    """Give the time after which no snapshot has expired, or None if none ever has."""
    log = metadata.snapshot_log
    numbered = {snapshot.sequence_number: snapshot for snapshot in snapshots.values()}
    if metadata.format_version == 1 or 0 in numbered:
        # Without sequence numbers, only an unbroken line of parents shows that nothing is missing.
        start = log[0].timestamp_ms if log else metadata.last_updated_ms
        for before, entry in pairwise(log):
            snapshot = snapshots.get(entry.snapshot_id)
            if not snapshot or before.snapshot_id not in snapshots or snapshot.parent_snapshot_id != before.snapshot_id:
                start = entry.timestamp_ms
        return from_millis(start)
    number = metadata.last_sequence_number
    while number in numbered:
        number -= 1
    if number == 0:
        return None
    if not log:
        return from_millis(metadata.last_updated_ms)
    after_gap = numbered.get(number + 1) or log[-1]
    return from_millis(max(after_gap.timestamp_ms, log[0].timestamp_ms))
