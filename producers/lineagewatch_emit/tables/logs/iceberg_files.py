"""Finds the oldest rows that left an Iceberg table's main branch and may still be in a file."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from pyiceberg.manifest import DataFileContent, ManifestEntryStatus, read_manifest_list
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.findings import LONG_AGO, Retained, from_millis
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.logs.iceberg_deletes import DeleteFiles, IcebergFile
from lineagewatch_emit.tables.logs.iceberg_snapshots import ancestry, figure, operation_of
from lineagewatch_emit.tables.logs.iceberg_table import IcebergTable
from lineagewatch_emit.tables.storage import Listing

_DATA_FOLDERS = ("write.data.path", "write.folder-storage.path", "write.object-storage.path")
_SPARE_SNAPSHOTS = 1000


def oldest_retained(table: IcebergTable, listing: Listing) -> Retained | None:
    """Date every file that is not wholly in the current snapshot, and give the earliest."""
    return _IcebergFiles(table, listing).oldest_retained()


class _IcebergFiles:
    """No row leaves a file before it is written, so a file's own time serves wherever the snapshots tell no better."""

    def __init__(self, table: IcebergTable, listing: Listing) -> None:
        self._table, self._io = table, table.storage.io
        self._snapshots = {snapshot.snapshot_id: snapshot for snapshot in table.metadata.snapshots}
        self._main = list(ancestry(table.metadata.current_snapshot(), self._snapshots))[::-1]
        self._deleting = [
            snapshot for snapshot in self._main if figure(snapshot, "added-delete-files") or not snapshot.summary
        ]
        self._folders = [table.location]
        self._present = {table.location / path: time for path, time in listing.data_files().items()}
        for key in _DATA_FOLDERS:
            if (url := table.metadata.properties.get(key)) and not self._is_listed(folder := Location.parse(url)):
                self._folders.append(folder)
                self._present |= {folder / p: time for p, time in table.storage.listing(folder).data_files().items()}
        self._undated = dict(self._present)
        self._live_elsewhere: set[str] = set()
        self._oldest: Retained | None = None

    def oldest_retained(self) -> Retained | None:
        self._date_live_files()
        if self._undated:
            for time in self._forks():
                self._note(time, "another branch")
        self._date_removed_files()
        self._date_files_elsewhere()
        if self._undated:
            self._note(min(self._undated.values()), "files outside the main branch's history")
        return self._oldest

    def _date_live_files(self) -> None:
        data, deletes = [], DeleteFiles()
        for file in map(IcebergFile.of, self._table.live_entries()):
            if self._undated.pop(Location.parse(file.url), None) is None:
                self._live_elsewhere.add(file.url)
            if file.content == DataFileContent.DATA:
                data.append(file)
            else:
                deletes.add(file)
            if file.content == DataFileContent.EQUALITY_DELETES:  # it holds the keys that it deletes
                self._note(self._written_at(file) or LONG_AGO, "delete files")
        for file in data:
            if any(deletes.applying_to(file)):
                self._note(self._hidden_since(file), "files with deleted rows")

    def _date_removed_files(self) -> None:
        """Read the removals, oldest first, until no later one could give an earlier time."""
        by_age = sorted(self._undated, key=self._undated.__getitem__, reverse=True)
        spare = _SPARE_SNAPSHOTS
        for snapshot in self._main:
            if operation_of(snapshot) == Operation.APPEND:
                continue
            while by_age and by_age[-1] not in self._undated:
                by_age.pop()
            time = from_millis(snapshot.timestamp_ms)
            if not self._matters(time):
                # Reading on only spares old files from counting by their own, earlier times.
                spare -= 1
                if spare < 0 or not by_age or not self._matters(self._undated[by_age[-1]]):
                    return
            parent = self._snapshots.get(snapshot.parent_snapshot_id or -1)
            had_deletes = parent is None or figure(parent, "total-delete-files") != 0
            for file in self._removed_by(snapshot):
                if file.url in self._live_elsewhere:
                    continue
                location = Location.parse(file.url)
                if self._undated.pop(location, None) or (not self._is_listed(location) and self._written_at(file)):
                    self._note(min(time, self._hidden_since(file)) if had_deletes else time, "removed files")

    def _date_files_elsewhere(self) -> None:
        """Look for files outside the listed folders, as `add_files` leaves them, in the snapshots off the main line."""
        seen = set()
        for snapshot_id in self._snapshots.keys() - {snapshot.snapshot_id for snapshot in self._main}:
            snapshot = self._snapshots[snapshot_id]
            if not self._matters(from_millis(snapshot.timestamp_ms)):
                continue
            for manifest in snapshot.manifests(self._io):
                if manifest.manifest_path in seen:
                    continue
                seen.add(manifest.manifest_path)
                for file in map(IcebergFile.of, manifest.fetch_manifest_entry(self._io)):
                    elsewhere = file.url not in self._live_elsewhere and not self._is_listed(Location.parse(file.url))
                    if elsewhere and (time := self._written_at(file)):
                        self._note(time, "files outside the main branch's history")

    def _forks(self) -> Iterator[datetime]:
        """Give the times at which main moved on from other branches, whose newer files may hold its older rows."""
        metadata = self._table.metadata
        log = metadata.snapshot_log
        left_at = {before.snapshot_id: after.timestamp_ms for before, after in reversed(list(pairwise(log)))}
        on_main = {entry.snapshot_id for entry in log} | {snapshot.snapshot_id for snapshot in self._main}
        heads = {ref.snapshot_id for ref in metadata.refs.values() if ref.snapshot_ref_type == SnapshotRefType.BRANCH}
        # What is older than the log may have been on main, as a tagged snapshot was.
        start = log[0].timestamp_ms if log else 0
        off_main = {
            snapshot_id
            for snapshot_id, snapshot in self._snapshots.items()
            if snapshot_id not in on_main and (snapshot_id in heads or snapshot.timestamp_ms >= start)
        }
        for snapshot_id in off_main:
            parent = self._snapshots[snapshot_id].parent_snapshot_id
            if parent in left_at:
                yield from_millis(left_at[parent])
            elif parent not in off_main and parent != metadata.current_snapshot_id:
                yield LONG_AGO

    def _removed_by(self, snapshot: Snapshot) -> Iterator[IcebergFile]:
        for manifest in read_manifest_list(self._io.new_input(snapshot.manifest_list)):
            if manifest.added_snapshot_id == snapshot.snapshot_id and manifest.deleted_files_count != 0:
                for entry in manifest.fetch_manifest_entry(self._io, discard_deleted=False):
                    if entry.status == ManifestEntryStatus.DELETED:
                        yield IcebergFile.of(entry)

    def _hidden_since(self, file: IcebergFile) -> datetime:
        """Give the first commit that can have hidden rows of `file`. Its delete files may replace older ones."""
        if file.sequence >= (self._main[0].sequence_number or 0):
            index = bisect_left(self._deleting, file.sequence, key=lambda snapshot: snapshot.sequence_number or 0)
            if index < len(self._deleting):
                return from_millis(self._deleting[index].timestamp_ms)
        return self._written_at(file) or LONG_AGO

    def _written_at(self, file: IcebergFile) -> datetime | None:
        try:
            location = Location.parse(file.url)
            return self._present.get(location) or self._table.storage.written_at(location)
        except (TableError, OSError):
            return LONG_AGO

    def _is_listed(self, location: Location) -> bool:
        return any(location.within(folder) for folder in self._folders)

    def _matters(self, time: datetime) -> bool:
        return self._oldest is None or time < self._oldest.since

    def _note(self, time: datetime, where: str) -> None:
        if self._matters(time):
            self._oldest = Retained(time, where)
