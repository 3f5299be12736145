"""Reads what an Iceberg snapshot says of itself."""

from collections.abc import Iterator, Mapping

from pyiceberg.table.snapshots import Operation, Snapshot


def operation_of(snapshot: Snapshot) -> Operation | None:
    return snapshot.summary.operation if snapshot.summary is not None else None


def figure(snapshot: Snapshot, key: str) -> int | None:
    """Give a number from the snapshot's summary. Writers leave out an `added-` figure that is 0."""
    value = snapshot.summary[key] if snapshot.summary is not None else None
    return None if value is None else int(value)


def ancestry(snapshot: Snapshot | None, snapshots: Mapping[int, Snapshot]) -> Iterator[Snapshot]:
    """Give the snapshot, its parent and so on, as far as they have not expired."""
    for _ in snapshots:  # a bound, in case damaged metadata makes a loop
        if snapshot is None:
            return
        yield snapshot
        snapshot = snapshots.get(snapshot.parent_snapshot_id or -1)
