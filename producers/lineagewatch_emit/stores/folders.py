"""A folder or a bucket as a store: its Delta and Iceberg tables, its folders of like files, and its loose files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from lineagewatch_emit.stores import paths
from lineagewatch_emit.stores.base import (
    Batch,
    Content,
    Dataset,
    Format,
    Part,
    Store,
    StoreOptions,
    guarded,
    unread_part,
)
from lineagewatch_emit.stores.delta import DeltaFiles
from lineagewatch_emit.stores.files import StoredFile, files_in, files_on_disk, printable, with_constants
from lineagewatch_emit.stores.formats import contents
from lineagewatch_emit.stores.formats.records import rows_of
from lineagewatch_emit.stores.formats.source import Source
from lineagewatch_emit.stores.iceberg import IcebergData
from lineagewatch_emit.stores.lake import statistics_part
from lineagewatch_emit.tables.buckets import Bucket, open_bucket
from lineagewatch_emit.tables.errors import TableError, cause_of
from lineagewatch_emit.tables.finder import StoredTable, TableFinder
from lineagewatch_emit.tables.locations import Location, is_location
from lineagewatch_emit.tables.logs.iceberg_table import METADATA, CopiedTableError
from lineagewatch_emit.tables.storage import BOOKKEEPING, Listing
from lineagewatch_emit.values import Name, digest, name_of

Parts = Callable[[], Iterator[Part]]

# Checksums and deletion vectors hold no values. Delta's own .crc files are JSON, and are not hidden.
_NO_VALUES = re.compile(r"(^|/)(\.[^/]*\.crc|\.DS_Store|deletion_vector_[0-9a-f-]+\.bin)$")


class FolderStore(Store):
    """Names its datasets by their paths, as Spark does."""

    def __init__(self, given: str, options: StoreOptions) -> None:
        self._root = Location.parse(given)
        self._catalog = options.catalog
        self._bucket: Bucket | None = None
        called = options.name or str(self._root)
        if is_location(called):
            namespace, path = Location.parse(called).name
        else:
            namespace, path = name_of(f"{called.rstrip('/')}/.")
        self.name = Name(namespace, path if namespace == "file" else path.removesuffix(".").strip("/"))

    def datasets(self) -> list[Dataset]:
        if self._root.bucket:
            self._bucket = self._bucket or open_bucket(self._root.bucket)
        listed = files_in(self._bucket, self._root) if self._bucket else files_on_disk(self._root.path)
        relative = [file.location.within(self._root) or "" for file in listed]
        tables = paths.table_roots(relative)
        homes = paths.homes_of(dict.fromkeys(relative), tables)
        groups = defaultdict(list)
        for path, file in zip(relative, listed, strict=True):
            if file.problem or file.open or path != f"{homes[path]}/".lstrip("/"):  # not just an empty folder
                groups[homes[path]].append(file)

        finder = TableFinder(self._catalog)
        found: dict[str, list[tuple[Format, Name | None, Parts]]] = defaultdict(list)
        for home, files in sorted(groups.items()):
            root = self._root / home if home else self._root
            is_own = home not in tables or paths.may_name_a_table(home)
            owner = home if is_own else paths.plain_part_of(home)
            kind, link, parts = _table(finder, root, files) if home in tables else _plain(root, files)
            found[owner].append(("files", None, parts) if not is_own else (kind, link, parts))
            found[owner].append(("files", None, partial(_names, self._root / owner if owner else self._root, files)))
        if self._bucket and (reason := self._bucket.versions_hidden):
            hidden = unread_part("old versions of its objects", reason, "object_versions")
            for owner in {"", *found}:  # A dataset may be left in versions alone.
                found[owner].append(("files", None, lambda: iter([hidden])))
        return [self._dataset(home, own) for home, own in found.items()]

    def close(self) -> None:
        if self._bucket:
            self._bucket.close()

    def _dataset(self, home: str, groups: list[tuple[Format, Name | None, Parts]]) -> Dataset:
        def parts() -> Iterator[Part]:
            return iter(sorted(chain.from_iterable(own() for *_, own in groups), key=lambda part: part.place != "rows"))

        name = posixpath.join(self.name.name, printable(home)).rstrip("/") or "/"
        kind, link, _ = groups[0]
        return Dataset(Name(self.name.namespace, name), kind, paths.table_in(name), parts, link)


def current_parts(table: StoredTable) -> Iterator[Part]:
    """Give the current rows of a table or a folder that a user named. A table's first part has only its columns."""
    listing = table.listing
    files = [StoredFile.named(table.storage, listing.locate(path)) for path in listing.files]
    if lake := _lake(table, files):
        return lake.current()
    if paths.table_roots(listing.files):
        raise TableError("it holds other tables: name each of them")
    return (part for part in _plain_parts(listing.root, files) if part.place == "rows")


def _lake(table: StoredTable, files: Sequence[StoredFile]) -> DeltaFiles | IcebergData | None:
    own = [file for file in files if _may_hold_values(file)]
    if table.iceberg:
        return IcebergData(table.iceberg, table.listing, own)
    return DeltaFiles(table.storage, table.listing, own) if table.listing.format == "delta" else None


def _table(finder: TableFinder, root: Location, files: list[StoredFile]) -> tuple[Format, Name | None, Parts]:
    """Without its log, a table's files are still searched. What it keeps elsewhere is then unknown."""
    current = [file for file in files if file.open and not file.old_version]
    listing = Listing(root, {file.location.within(root) or "": file.written for file in current})

    def without_log(error: Exception) -> Iterator[Part]:
        if not isinstance(error, CopiedTableError) and not listing.has_hudi_log:
            yield unread_part("its log", cause_of(error))
        yield from _plain_parts(root, files)

    try:
        table = finder.at(listing)
        lake = _lake(table, files)
    except Exception as error:
        return "files", None, partial(without_log, error)
    if not lake:
        return _plain(root, files)

    def parts() -> Iterator[Part]:
        try:
            return iter([*lake.current(), *lake.others()])
        except Exception as error:
            return without_log(error)

    return "iceberg" if table.iceberg else "delta", table.link, parts


def _plain(root: Location, files: list[StoredFile]) -> tuple[Format, Name | None, Parts]:
    return "files", None, partial(_plain_parts, root, files)


def _plain_parts(root: Location, files: Sequence[StoredFile]) -> Iterator[Part]:
    for file in filter(_may_hold_values, files):
        path = file.location.within(root) or ""
        if BOOKKEEPING.search(path) or ("metadata/" in path and METADATA.search(path)):
            yield statistics_part(file)
        else:
            yield file.part("rows", partial(_file_rows, file, path))


def _file_rows(file: StoredFile, path: str, source: Source) -> Iterator[Content]:
    table, partition = paths.table_in(path), file.partition
    for content in contents(source):
        if isinstance(content, Batch) and not content.table:
            content = content._replace(table=table)
        yield with_constants(content, partition)


def _may_hold_values(file: StoredFile) -> bool:
    return bool(file.problem or (file.open and not _NO_VALUES.search(file.location.path)))


def _names(root: Location, files: Sequence[StoredFile]) -> Iterator[Part]:
    """Give the names of files, of empty folders and of deleted objects, with the values of their partitions."""
    named = {file.location.within(root.parent) or "": file for file in files}

    def read(_: Sequence[str] | None) -> Iterator[Content]:
        records = (
            {"file name": paths.spellings_of(printable(path))} | paths.numbers_in(path) | file.partition
            for path, file in named.items()
        )
        return guarded("the names of its files", rows_of(records))

    yield Part("names", f"names {files[0].location.parent}", digest(*named), 0, read)
