"""Lists all that a folder or a bucket keeps, and makes a part of each file."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lineagewatch_emit.stores.base import Batch, Content, Part, Place, guarded, stamp_of, unread_part
from lineagewatch_emit.stores.formats import contents
from lineagewatch_emit.stores.formats.source import Source, Wanted, described
from lineagewatch_emit.tables.buckets import CHANGED, SOFT_DELETED, Bucket
from lineagewatch_emit.tables.errors import TableError, cause_of
from lineagewatch_emit.tables.findings import LONG_AGO
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.storage import Storage

Reader = Callable[[Source], Iterator[Content]]

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True)
class StoredFile:
    """A file, an old version of an object, or a name without contents. An empty folder's path ends in a slash."""

    location: Location = field(repr=False)
    size: int = 0
    written: datetime = LONG_AGO
    #: Changes whenever its contents do.
    stamp: str | None = None
    #: The id of an object's version that is no longer current.
    old_version: str | None = None
    #: Why it cannot be looked into.
    problem: str | None = None
    open: Callable[[], Any] | None = None

    @classmethod
    def named(cls, storage: Storage, location: Location, stamp: str | None = None) -> "StoredFile":
        """Give a file that was not listed here, such as one that a table's log names."""
        return cls(location, stamp=stamp, open=partial(storage.open, location))

    @property
    def partition(self) -> dict[str, str | None]:
        """The COLUMN=VALUE folders above it, as Hive and Spark write them."""
        folders = (folder.partition("=") for folder in self.location.path.split("/")[:-1])
        return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, is_, value in folders if is_}

    def part(self, place: Place, read: Reader = contents, context: object = "") -> Part:
        """Make its part. `context` is whatever else decides what `read` yields, such as a table's schema."""
        name = posixpath.basename(self.location.path)
        place = "object_versions" if self.old_version else place
        if self.problem:
            return unread_part(described(name) if name else "a folder", self.problem, place)

        def read_all(columns: Sequence[str] | None) -> Iterator[Content]:
            if self.open:
                with self.open() as file:
                    path = None if self.location.bucket else self.location.path
                    for content in read(Source.of(file, name, Wanted(columns), path)):
                        if columns is not None and not columns and isinstance(content, Batch):
                            content = content._replace(rows=content.rows.slice(0, 0))
                        yield content

        # The table of contents of pg_dump's directory format is read with the files beside it.
        version = f"{self.stamp} {place} {context}" if self.stamp and name != "toc.dat" else None
        key = f"{self.location}?{self.old_version}" if self.old_version else str(self.location)
        return Part(place, key, version, self.size, lambda columns: guarded(described(name), read_all(columns)))


def blob_contents(opener: Callable[[], Any]) -> Iterator[Content]:
    """Read a file that a database keeps, and that has no name."""
    return StoredFile(Location("none", "/"), open=opener).part("rows").read(None)


def with_constants(content: Content, values: dict[str, Any]) -> Content:
    """Add a file's partition values to its rows, unless it has such columns of its own."""
    if not values or not isinstance(content, Batch):
        return content
    rows = content.rows
    first = pa.repeat(pa.scalar(0, pa.int32()), rows.num_rows)
    for name, value in values.items():
        if name not in rows.schema.names:
            # As a dictionary, the value is searched once and not in every row.
            column = (
                pa.nulls(len(first)) if value is None else pa.DictionaryArray.from_arrays(first, [printable(value)])
            )
            rows = rows.append_column(printable(name), column)
    return content._replace(rows=rows)


def printable(name: str) -> str:
    """Replace the bytes of a file's name that are not UTF-8."""
    return name.encode(errors="replace").decode()


def files_on_disk(root: str) -> list[StoredFile]:
    """List a folder with its hidden files, and follow its links."""
    try:
        return list(_walk(root, (), {str(folder) for folder in Path(root).resolve().parents}))
    except OSError as error:
        raise TableError(f"it cannot be listed: {os.strerror(error.errno or 0)}") from None


def _walk(path: str, above: tuple[tuple[int, int], ...], outer: set[str]) -> Iterator[StoredFile]:
    found = os.stat(path)
    if not stat.S_ISDIR(found.st_mode):
        opener = partial(_opened, path) if stat.S_ISREG(found.st_mode) and found.st_size else None
        written = datetime.fromtimestamp(found.st_mtime, UTC)
        yield StoredFile(Location(None, path), found.st_size, written, stamp_of(found), open=opener)
        return
    if os.path.islink(path) and os.path.realpath(path) in outer:
        yield StoredFile(Location(None, f"{path}/"), problem="it is a link to a folder above the store: search that")
        return
    is_loop = (found.st_dev, found.st_ino) in above
    names = [] if is_loop else sorted(os.listdir(path))
    if not names:
        yield StoredFile(Location(None, os.path.join(path, "")))
    for below in (os.path.join(path, name) for name in names):
        try:
            yield from _walk(below, (*above, (found.st_dev, found.st_ino)), outer)
        except OSError as error:
            # What vanished may have been renamed into a folder that is already listed.
            missing = "it is a link to nothing: mend or remove it" if os.path.islink(below) else CHANGED
            problem = missing if isinstance(error, FileNotFoundError) else cause_of(error)
            yield StoredFile(Location(None, below + "/" * os.path.isdir(below)), problem=problem)


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """Open a file. It may grow meanwhile, as a log does, but any other change may have moved rows past the reader."""
    try:
        file = pa.OSFile(os.fsencode(path))
    except FileNotFoundError:
        raise TableError(CHANGED) from None
    with file:
        before = os.fstat(file.fileno())
        yield file
        after = os.fstat(file.fileno())
        if after.st_mtime_ns != before.st_mtime_ns and after.st_size <= before.st_size:
            raise TableError(CHANGED)


def files_in(bucket: Bucket, root: Location) -> list[StoredFile]:
    """List the objects with their old versions. What is soft-deleted is unread even if empty: it may be a folder."""
    return [
        StoredFile(
            Location(root.bucket, f"/{own.key}"),
            own.size,
            own.written,
            f"{own.size}:{own.stamp}",
            own.old_version,
            None if own.fetch else SOFT_DELETED,
            partial(bucket.open, own) if own.size and own.fetch else None,
        )
        for own in bucket.objects(root, with_old=True)
    ]
