"""Replays a Delta log, to tell what each commit did and which removed rows are still in a file."""

import re
from collections.abc import Iterator
from datetime import datetime

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.findings import LONG_AGO, Findings, LoggedKind, Retained, TableCommit
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.logs.delta_log import DeltaActions, DeltaLog, is_outside
from lineagewatch_emit.tables.storage import Listing, Storage
from lineagewatch_emit.values import Name

# The operations whose new files hold only what the writer brought. Any other may carry old rows over.
_WRITES = re.compile(r"WRITE|STREAMING UPDATE|COPY INTO|(CREATE|REPLACE|CREATE OR REPLACE) TABLE( AS SELECT)?")


def inspect_delta(storage: Storage, listing: Listing) -> Findings:
    """Read the Delta table at the listing's root."""
    log = DeltaLog(storage, listing)
    files = _DeltaFiles(storage, listing)
    checkpoint = log.checkpoint()
    if checkpoint:
        files.start_from(checkpoint.added)
    commits = []
    times: dict[int, datetime] = {}
    for actions in log.commits(checkpoint.version if checkpoint else 0):
        if checkpoint and actions.version == checkpoint.version:
            files.undo(actions)
        times[actions.version] = actions.time
        if kind := _kind(actions, files.live):
            as_of, source = None, None
            if kind == "restored":
                as_of = _restored_time(actions, times)
            elif kind == "cloned":
                source, as_of = _cloned_from(actions, storage)
            commits.append(TableCommit(actions.time, kind, str(actions.version), as_of, source))
        files.apply(actions)
    since = next(iter(times.values()), checkpoint.time) if checkpoint else None
    return Findings("delta", commits, since, min(files.retained(), default=None))


class _DeltaFiles:
    """The table's files as the replay goes on."""

    def __init__(self, storage: Storage, listing: Listing) -> None:
        self._storage, self._listing = storage, listing
        self.live: set[str] = set()
        # For each file, when the first of its rows left the current version.
        self._left: dict[str, datetime] = {}
        self._change_data: dict[str, datetime] = {}

    def start_from(self, files: dict[str, bool]) -> None:
        """Take files whose past is unknown: a deletion vector may be as old as its file."""
        self.live.update(files)
        self._left.update({path: self._written_at(path) for path, has_vector in files.items() if has_vector})

    def undo(self, actions: DeltaActions) -> None:
        """Step back from a checkpoint to before its own commit, so that this too can be told."""
        self.live.difference_update(actions.added)
        self.start_from(actions.removed)

    def apply(self, actions: DeltaActions) -> None:
        for path, has_vector in actions.added.items():
            if not has_vector:
                self._left.pop(path, None)
            elif path not in self._left:
                self._left[path] = actions.time if path in self.live else min(actions.time, self._written_at(path))
        for path in actions.removed.keys() - actions.added.keys():
            self._left.setdefault(path, actions.time)
            self.live.discard(path)
        self.live.update(actions.added)
        self._change_data.update(dict.fromkeys(actions.change_data, actions.time))

    def retained(self) -> Iterator[Retained]:
        for path, written_at in self._listing.data_files().items():
            if path in self._change_data:
                yield Retained(self._change_data[path], "change data")
            elif path not in self.live and path not in self._left:
                yield Retained(written_at, "files that the log does not name")
        # Oldest first, since each file outside the table costs a request.
        for path in sorted(self._left, key=self._left.__getitem__):
            if path in self.live:
                yield Retained(self._left[path], "files with deletion vectors")
                return
            if path in self._listing.files or (is_outside(path) and self._may_exist(path)):
                yield Retained(self._left[path], "removed files")
                return

    def _written_at(self, path: str) -> datetime:
        return self._listing.files.get(path, LONG_AGO)

    def _may_exist(self, url: str) -> bool:
        try:
            return self._storage.written_at(Location.parse(url)) is not None
        except (TableError, OSError):
            return True


def _kind(actions: DeltaActions, live: set[str]) -> LoggedKind | None:
    """Tell what a commit does to a table whose files are `live`. None means that it touches no rows."""
    if not actions.removed and not actions.changes_data and actions.added.keys() <= live:
        return "replaced" if actions.version == 0 else None
    if actions.operation == "RESTORE":
        return "restored"
    if actions.operation == "CLONE":
        return "cloned"
    keeps_files = len(live) > len(actions.removed) or any(
        path in actions.added or path not in actions.removed for path in live
    )
    if not keeps_files and not actions.added:
        return "replaced"
    if not actions.changes_data:
        return "rewrote"
    if _WRITES.fullmatch(actions.operation):
        return "added" if keeps_files or _may_copy_rows(actions) else "replaced"
    return "rewrote" if actions.operation or actions.removed else "added"


def _may_copy_rows(actions: DeltaActions) -> bool:
    """Tell whether old rows may be in its new files, as after an overwrite with a predicate."""
    copied = actions.metrics.get("numCopiedRows", actions.metrics.get("num_copied_rows"))
    if copied is not None:
        return str(copied) != "0"
    limits = (actions.parameters.get(key) for key in ("predicate", "replaceWhere", "replaceOn", "replaceUsing"))
    return bool(actions.removed) and any(limit not in (None, "", "[]") for limit in limits)


def _restored_time(actions: DeltaActions, times: dict[int, datetime]) -> datetime | None:
    """Return when the restored version was committed. A restore to a timestamp names no zone, and gives None."""
    version = str(actions.parameters.get("version"))
    return times.get(int(version)) if version.isdecimal() else None


def _cloned_from(actions: DeltaActions, storage: Storage) -> tuple[Name | None, datetime | None]:
    """Find a clone's source, and the time of the version that it took."""
    named, version = str(actions.parameters.get("source")), str(actions.parameters.get("sourceVersion"))
    try:
        if by_path := re.fullmatch(r"\w+\.`(.*/.*)`", named):
            source = Location.parse(by_path[1])
        elif holder := _table_holding(actions, storage):
            source = holder
            # The files of a clone's clone lie in the first table, whose versions are not the ones meant.
            if source.path.rpartition("/")[2].lower() != named.rpartition(".")[2].strip("`").lower():
                return source.name, None
        else:
            return None, None
    except (TableError, OSError):
        return None, None
    try:
        log = Listing(source, {f"_delta_log/{p}": t for p, t in storage.listing(source / "_delta_log").files.items()})
        time = DeltaLog(storage, log).time_of(int(version))
    except (TableError, OSError, ValueError):
        return source.name, None
    # A later time belongs to another table that was since made in the same place.
    return source.name, time if time and time <= actions.time else None


def _table_holding(actions: DeltaActions, storage: Storage) -> Location | None:
    """Find the one Delta table in which all the commit's files lie."""
    if not actions.added or not all(map(is_outside, actions.added)):
        return None
    files = [Location.parse(path) for path in actions.added]
    folder = files[0].parent
    while not storage.written_at(folder / "_delta_log"):
        if folder == folder.parent:
            return None
        folder = folder.parent
    return folder if all(file.within(folder) for file in files) else None
