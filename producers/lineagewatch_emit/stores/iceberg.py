"""The parts of an Iceberg table. Its files are read one by one, since no engine shows what its deletes hide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestEntry
from pyiceberg.schema import index_by_id, index_name_by_id
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyroaring import BitMap64

from lineagewatch_emit.stores.base import Batch, Content, Part, Place, Unread
from lineagewatch_emit.stores.files import StoredFile, with_constants
from lineagewatch_emit.stores.formats.source import Source, no_rows
from lineagewatch_emit.stores.lake import Column, at_positions, statistics_part, table_rows
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.logs.iceberg_files import IcebergFiles, IcebergFolders, dropped_ids
from lineagewatch_emit.tables.logs.iceberg_snapshots import DeleteFiles, IcebergFile, Snapshots
from lineagewatch_emit.tables.logs.iceberg_table import METADATA, IcebergTable
from lineagewatch_emit.tables.storage import Listing
from lineagewatch_emit.values import digest

_NO_IDS = "it has Avro data files, in which a renamed column keeps its old name"


class IcebergData:
    """Makes parts of `files`, which lie in the table's folder, and of those that its metadata names elsewhere."""

    def __init__(self, table: IcebergTable, listing: Listing, files: Sequence[StoredFile]) -> None:
        self._table, self._listing, self._files = table, listing, files
        self._listed = {file.location: file for file in files if not file.old_version}
        metadata = table.metadata
        schemas = [*metadata.schemas, metadata.schema()]  # the current one last
        self._fields = {number: own for schema in schemas for number, own in index_by_id(schema).items()}
        self._paths = {number: path for schema in schemas for number, path in index_name_by_id(schema).items()}
        # An imported file has no ids.
        self._ids = {own.name.lower(): own.field_id for schema in schemas for own in schema.fields}
        self._ids |= {name.lower(): own.field_id or 0 for own in metadata.name_mapping() or () for name in own.names}
        self._dropped = dropped_ids(table)
        self._context = digest(self._paths, self._ids, sorted(self._dropped))
        self._positions, self._values = lru_cache(16)(self._read_positions), lru_cache(256)(self._read_values)

    def current(self) -> Iterator[Part]:
        columns = no_rows(self._table.metadata.schema().as_arrow())
        yield Part("rows", "schema", self._context, 0, lambda _: iter([columns]))
        deletes = DeleteFiles()
        for entry in self._delete_entries:
            deletes.add(IcebergFile.of(entry))
        for file in self._live:
            urls = sorted({delete.url for delete in deletes.applying_to(file)})
            stored = self._file(Location.parse(file.url))
            yield stored.part("rows", partial(self._rows, stored, file.url, urls), (self._context, digest(urls)))

    def others(self) -> Iterator[Part]:
        """Give the metadata, the delete files, and all files of other snapshots or of none, wherever they lie."""
        table, folders = self._table, IcebergFolders(self._table, self._listing)
        known = IcebergFiles(table, Snapshots(table), folders).named | folders.present | set(folders.metadata())
        elsewhere = (own for own in known if not own.within(table.location) and table.storage.may_exist(str(own)))
        live = {self._here(Location.parse(file.url)) for file in self._live}
        deletes = {self._here(Location.parse(url)) for url in self._deletes}
        for file in [*self._files, *map(self._file, sorted(elsewhere, key=str))]:
            if file.location in live and not file.old_version:
                continue
            if METADATA.search(file.location.path):
                yield statistics_part(file, self._bounds, self._context)
            else:
                place: Place = "deleted_rows" if file.location in deletes else "old_files"
                yield file.part(place, partial(self._old_rows, file), self._context)

    @cached_property
    def _live(self) -> list[IcebergFile]:
        return [IcebergFile.of(entry) for entry in self._table.live_entries(ManifestContent.DATA)]

    @cached_property
    def _delete_entries(self) -> list[ManifestEntry]:
        return list(self._table.live_entries(ManifestContent.DELETES))

    @cached_property
    def _deletes(self) -> dict[str, DataFile]:
        return {entry.data_file.file_path: entry.data_file for entry in self._delete_entries}

    def _here(self, location: Location) -> Location:
        """Spell a file's place as the listing does, which may have come to the table through a link."""
        path = location.within(self._table.location)
        return self._listing.locate(path) if path else location

    def _file(self, location: Location) -> StoredFile:
        return self._listed.get(self._here(location)) or StoredFile.named(self._table.storage, location)

    def _column(self, stored: Any, above: tuple[str, ...]) -> Column:
        notes = stored.metadata or {}
        given = notes.get(b"PARQUET:field_id") or notes.get(b"iceberg.id")
        number = int(given) if given else None if above else self._ids.get(stored.name.lower())
        own = self._fields.get(number or -1)
        return Column(own.name if own else stored.name, number in self._dropped)

    def _with_partition(self, content: Content, file: StoredFile) -> Content:
        """An imported file may lack the columns that its folders name."""
        values = {name: value for name, value in file.partition.items() if name.lower() in self._ids}
        return content if isinstance(content, Batch) and content.place else with_constants(content, values)

    def _old_rows(self, file: StoredFile, source: Source) -> Iterator[Content]:
        return (self._with_partition(content, file) for content in table_rows(source, self._column, False))

    def _rows(self, file: StoredFile, url: str, deletes: list[str], source: Source) -> Iterator[Content]:
        by_value = [own for own in deletes if self._deletes[own].content == DataFileContent.EQUALITY_DELETES]
        positions = BitMap64()
        for delete in set(deletes).difference(by_value):
            positions |= self._positions(delete).get(url, BitMap64())
        if source.wanted.columns:
            compared = [name for delete in by_value for name in self._values(delete)[0]]
            source = replace(source, wanted=source.wanted._replace(columns=[*source.wanted.columns, *compared]))

        def deleted(rows: Any, start: int) -> Any:
            hidden = at_positions(positions, start, rows.num_rows)
            for names, values in map(self._values, by_value):
                hidden = pc.or_(hidden, pa.array([own in values for own in _tuples(rows, names)], pa.bool_()))
            return hidden

        for content in table_rows(source, self._column, True, deleted if deletes else None):
            if isinstance(content, Batch) and source.head.startswith(b"Obj"):
                content = content._replace(flaw=_NO_IDS)
            yield self._with_partition(content, file)

    def _delete_batches(self, url: str) -> Iterator[Any]:
        file = self._file(Location.parse(url))
        for content in file.part("deleted_rows", partial(table_rows, naming=self._column, is_live=False)).read(None):
            if not isinstance(content, Batch):
                raise TableError(content.reason if isinstance(content, Unread) else "a delete file is damaged")
            yield content.rows

    def _read_positions(self, url: str) -> dict[str, BitMap64]:
        positions: dict[str, BitMap64] = defaultdict(BitMap64)
        if self._deletes[url].file_format == FileFormat.PUFFIN:
            for vector in deletion_vectors_from_puffin_file(PuffinFile(self._table.storage.read(Location.parse(url)))):
                positions[vector.referenced_data_file].update(vector.to_vector().to_pylist())
        else:
            for rows in self._delete_batches(url):
                for target, position in zip(rows["file_path"].to_pylist(), rows["pos"].to_pylist(), strict=True):
                    positions[target].add(position)
        return positions

    def _read_values(self, url: str) -> tuple[list[str], set[tuple[object, ...]]]:
        """Give the columns by which a file deletes rows, and their values."""
        names = [self._paths.get(number, "") for number in self._deletes[url].equality_ids or ()]
        values: set[tuple[object, ...]] = set()
        for rows in self._delete_batches(url):
            if not names or not set(names) <= set(rows.schema.names):
                raise TableError("it has equality deletes on a nested or long dropped column: compact it first")
            values.update(_tuples(rows, names))
        return names, values

    def _bounds(self, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Give the numbers among a manifest entry's partition values and bounds."""
        prefix = "data_file.partition."
        values = [(name.removeprefix(prefix), value) for name, value in entry.items() if name.startswith(prefix)]
        for side in ("lower", "upper"):
            numbers, bounds = (_as_list(entry.get(f"data_file.{side}_bounds.{part}")) for part in ("key", "value"))
            for number, bound in zip(numbers, bounds, strict=False):
                own = self._fields.get(number)
                if own and str(own.field_type).startswith(("int", "long", "decimal", "string")):
                    with suppress(ValueError):
                        values.append((self._paths[number], _value(own.field_type, bound)))
        return ({name: str(value)} for name, value in values if str(value).isdigit() and len(str(value)) < 10)


def _value(kind: Any, bound: bytes) -> object:
    """A bound keeps its width when its column grows from int to long."""
    return int.from_bytes(bound, "little", signed=True) if str(kind) in ("int", "long") else from_bytes(kind, bound)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _tuples(rows: Any, names: Sequence[str]) -> Iterator[tuple[object, ...]]:
    """A file that is older than a column has nulls in it."""
    columns = (rows[name].to_pylist() if name in rows.schema.names else [None] * rows.num_rows for name in names)
    return zip(*columns, strict=True)
