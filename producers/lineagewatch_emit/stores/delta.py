"""The parts of a Delta table. Its files are read one by one, since no engine shows what its log hides in them."""

import base64
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyroaring import BitMap64

from lineagewatch_emit.stores.base import Batch, Content, Part, Place
from lineagewatch_emit.stores.files import StoredFile, with_constants
from lineagewatch_emit.stores.formats.source import Source, no_rows
from lineagewatch_emit.stores.lake import Column, at_positions, statistics_part, table_rows
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.logs.delta import fields_of
from lineagewatch_emit.tables.logs.delta_log import DeltaLog, is_outside
from lineagewatch_emit.tables.logs.iceberg_table import METADATA
from lineagewatch_emit.tables.storage import BOOKKEEPING, Listing, Storage
from lineagewatch_emit.values import digest

# Those that leave the rows in Parquet files, where the log's add actions and deletion vectors say which are current.
_KNOWN_FEATURES = re.compile(
    r"(columnMapping|deletionVectors|timestampNtz|typeWidening|v2Checkpoint|vacuumProtocolCheck|variant(Type|Shredding))"
    r"(-preview)?"
)
_TYPES = {
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "boolean": pa.bool_(),
    "float": pa.float32(),
    "double": pa.float64(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "void": pa.null(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "variant": pa.struct({"metadata": pa.binary(), "value": pa.binary()}),
}
_Z85_TO_BASE85 = str.maketrans(
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)
_VECTOR_MAGIC = (1681511377).to_bytes(4, "little")


@dataclass
class _State:
    """What a log says after its last commit."""

    schema: dict[str, Any] = field(default_factory=dict)
    #: The name that each field had last, by the names that lead to it in the files, in lower case.
    names: dict[tuple[str, ...], str] = field(default_factory=dict)
    #: Each live file's deletion vector.
    live: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    partitions: dict[str, dict[str, str | None]] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    features: list[str] = field(default_factory=list)


class DeltaFiles:
    """Makes parts of `files`, which lie in the table's folder, and of those that its log names elsewhere."""

    def __init__(self, storage: Storage, listing: Listing, files: Sequence[StoredFile]) -> None:
        self._storage, self._listing, self._files = storage, listing, files

    def current(self) -> Iterator[Part]:
        state = self._state
        if unknown := [feature for feature in state.features if not _KNOWN_FEATURES.fullmatch(feature)]:
            raise TableError(f"its table feature {unknown[0]} is unknown, and may keep rows elsewhere: attest it")
        columns = no_rows(pa.schema(_arrow_type(state.schema)))
        yield Part("rows", "schema", self._context, 0, lambda _: iter([columns]))
        listed = {file.location: file for file in self._files if not file.old_version}
        for path in state.live:
            file = listed.get(location := self._locate(path)) or StoredFile.named(self._storage, location)
            yield self._part(file, path, "rows")

    def others(self) -> Iterator[Part]:
        """Give the log, change data, and the files that were removed or never committed."""
        for file in self._files:
            path = file.location.within(self._listing.root) or ""
            if path in self._state.live and not file.old_version:
                continue
            if BOOKKEEPING.search(path) or METADATA.search(path):  # UniForm writes Iceberg's beside its own
                yield statistics_part(file, self._bounds, self._context)
            else:
                yield self._part(file, path, "old_files")
        for path in self._state.removed.difference(self._state.live):  # A clone's old versions lie in its source.
            if is_outside(path) and self._storage.may_exist(path):
                yield self._part(StoredFile.named(self._storage, self._locate(path)), path, "old_files")

    @cached_property
    def _state(self) -> _State:
        state, log = _State(), DeltaLog(self._storage, self._listing)
        checkpoint = log.checkpoint()
        for actions in chain([checkpoint], log.commits(checkpoint.version + 1)) if checkpoint else log.commits(0):
            for path in actions.removed:
                state.live.pop(path, None)
            state.removed.update(actions.removed)
            state.live |= {path: actions.vectors.get(path) for path in actions.added}
            state.partitions |= actions.partitions
            if actions.reader_features is not None:
                state.features = actions.reader_features
            if actions.schema:
                state.schema = actions.schema
                state.names |= {column: own["name"] for column, own in fields_of(actions.schema)}
        return state

    @cached_property
    def _current(self) -> set[tuple[str, ...]]:
        return {column for column, _ in fields_of(self._state.schema)}

    @cached_property
    def _structs(self) -> set[tuple[str, ...]]:
        """The columns whose fields the schema lists. A variant, too, is stored as a struct."""
        return {column[:-1] for column in self._current}

    @cached_property
    def _context(self) -> str:
        return digest(self._state.schema, self._state.names)

    def _locate(self, path: str) -> Location:
        return Location.parse(path) if is_outside(path) else self._listing.locate(path)

    def _column(self, stored: Any, above: tuple[str, ...]) -> Column:
        path = tuple(name.lower() for name in (*above, stored.name))
        name = self._state.names.get(path, stored.name)
        return Column(name, path not in self._current and path[:-1] in self._structs, name.startswith("col-"))

    def _part(self, file: StoredFile, path: str, place: Place) -> Part:
        vector = self._state.live[path] if place == "rows" else None
        return file.part(place, partial(self._rows, file, path, place, vector), (self._context, vector))

    def _rows(self, file: StoredFile, path: str, place: Place, vector: Any, source: Source) -> Iterator[Content]:
        values = self._state.partitions.get(path, {} if place == "rows" else file.partition)
        partition = {self._state.names.get((name.lower(),), name): value for name, value in values.items()}
        positions = self._deleted(vector) if vector else None
        deleted = (lambda rows, start: at_positions(positions, start, rows.num_rows)) if positions else None
        for content in table_rows(source, self._column, place == "rows", deleted):
            is_dropped = isinstance(content, Batch) and content.place == "dropped_columns"
            yield content if is_dropped else with_constants(content, partition)

    def _deleted(self, vector: dict[str, Any]) -> BitMap64:
        """Read a deletion vector: inline, at a path, or in a file that is named by a prefix and a UUID."""
        kind, where, size = vector["storageType"], vector["pathOrInlineDv"], vector["sizeInBytes"]
        if kind == "i":
            stored = base64.b85decode(where.translate(_Z85_TO_BASE85))[:size]
        else:
            if kind == "u":
                name = uuid.UUID(bytes=base64.b85decode(where[-20:].translate(_Z85_TO_BASE85)))
                where = f"{where[:-20]}/deletion_vector_{name}.bin".lstrip("/")
            with self._storage.open(self._locate(unquote(where) if kind == "p" else where)) as file:
                stored = file.read_at(size, (vector.get("offset") or 0) + 4)  # after its length
        positions = BitMap64.deserialize(stored[4:]) if stored.startswith(_VECTOR_MAGIC) else None
        if positions is None or len(positions) != vector["cardinality"]:
            raise TableError("one of its deletion vectors is damaged")
        return positions

    def _bounds(self, action: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for file in filter(None, map(action.get, ("add", "remove", "cdc"))):
            stats = json.loads(file.get("stats") or "null") or file.get("stats_parsed") or {}
            for values in (stats.get("minValues"), stats.get("maxValues"), file.get("partitionValues")):
                yield dict(self._numbers(dict(values or {}), (), ""))

    def _numbers(self, values: dict[str, Any], above: tuple[str, ...], prefix: str) -> Iterator[tuple[str, str]]:
        for stored, value in values.items():
            name = prefix + self._state.names.get(path := (*above, stored.lower()), stored)
            if isinstance(value, dict):
                yield from self._numbers(value, path, f"{name}.")
            elif re.fullmatch(r"-?\d{1,9}(\.0*)?", str(value)):  # a longer one is found in the text
                yield name, str(value)


def _arrow_type(kind: Any) -> Any:
    if isinstance(kind, str):
        digits = re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind)
        return pa.decimal128(int(digits[1]), int(digits[2])) if digits else _TYPES.get(kind, pa.string())
    if "fields" in kind:
        return pa.struct([(own["name"], _arrow_type(own["type"])) for own in kind["fields"]])
    if "elementType" in kind:
        return pa.list_(_arrow_type(kind["elementType"]))
    return pa.map_(_arrow_type(kind["keyType"]), _arrow_type(kind["valueType"]))
