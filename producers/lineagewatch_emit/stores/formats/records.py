"""Reads JSON, JSON lines and Avro as rows. A nested field is a column such as `order.customer_id`."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from lineagewatch_emit.stores.base import NO_COLUMN, Batch, Content
from lineagewatch_emit.stores.formats.source import CHUNK_BYTES, Source, Window, bytes_of, column_of, suffixes_of

_DATA_AS_KEY = re.compile(r"@|%40|^\d+$|\d{3}|\d\D+\d.*\d|.{80}|[\ud800-\udfff]")
_OBJECT = re.compile(r'\{\s*"')
_BETWEEN = re.compile(r"[\s,\[\]]*")
_PAIR = re.compile(r'"([\w -]{1,40})"\s*:\s*"?(-?\d{1,18})\b')
_LONGEST_VALUE = 8 * 2**20
_SAMPLE = 32_768
_MOST_COLUMNS = 400
_BATCH_ROWS = 8192
_BATCH_WEIGHT = 8 * 2**20


class _Pairs(list[tuple[str, Any]]):
    """An object, in which a key that comes twice keeps both values."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Pairs, strict=False)


def is_json(source: Source) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', source.head)) or "json" in suffixes_of(source.name)


def has_json(source: Source) -> bool:
    """Tell a log whose lines end in an object."""
    is_table = re.search(r"\.[ct]sv", suffixes_of(source.name))
    return not is_table and bool(re.search(rb'(?m)[ \t]\{"[\w@.-]+": ?.*\}\r?$', source.head))


def avro_rows(source: Source) -> Iterator[Content]:
    from fastavro import reader

    records = reader(source.stream())
    schema: Any = records.writer_schema
    if first := list(islice(records, 1)):
        yield from rows_of(chain(first, records))
    elif isinstance(schema, dict):
        yield Batch(pa.record_batch({field["name"]: pa.nulls(0) for field in schema.get("fields", ())}))


def json_rows(source: Source) -> Iterator[Content]:
    """Let Arrow parse each block of regular lines, and Python the others."""
    window, rows, is_first = Window(source), _Rows(), True
    while window:
        end = len(window.text) if window.is_whole else window.text.rfind("\n") + 1
        if end - window.at > _SAMPLE and (regular := _by_arrow(window.text[window.at : end])):
            window.at, is_first = end, False
            yield from map(Batch, regular)
            continue
        taken = 0
        while taken < CHUNK_BYTES and window:
            records, size = _next_records(window, is_first)
            taken, is_first = taken + size, False
            for record in records:
                if rows.add(record):
                    yield rows.take()
    if rows.count:
        yield rows.take()


def _next_records(window: Window, is_first: bool) -> tuple[Iterable[Any], int]:
    """Parse one object, or take the text before the next. What is too large or is broken falls into its objects."""
    start = window.at
    window.at = _BETWEEN.match(window.text, start).end()  # type: ignore[union-attr]
    size = window.at - start
    while window.text.startswith("{", window.at):
        try:
            record, end = _DECODER.raw_decode(window.text, window.at)
        except (ValueError, RecursionError) as error:
            is_cut = "Unterminated" in str(error) or getattr(error, "pos", 0) > len(window.text) - 10
            if is_cut and window.reach(_LONGEST_VALUE):
                continue
            window.text, window.at = window.text[window.at :], 0  # An error counts the lines before it.
            break
        size, window.at = size + end - window.at, end
        is_alone = is_first and window.is_whole and not window.text[end:].strip()
        return _unwrapped(record) if is_alone else [record], size
    text = window.take_before(_OBJECT) if window.at < len(window.text) else ""
    numbers = [(name, int(number)) for name, number in _PAIR.findall(text)]
    return [_Pairs([(NO_COLUMN, text), *numbers])] if re.search(r"\w", text) else [], size + len(text)


def _unwrapped(document: _Pairs) -> Iterator[Any]:
    """Make rows of a document such as `{"customers": [...]}`, so that its people are not taken for one."""
    rest = _Pairs()
    for name, value in document:
        if type(value) is list and value and all(isinstance(item, _Pairs) for item in value):
            yield from (_Pairs([(name, item)]) for item in value)
        else:
            rest.append((name, value))
    yield from [rest] if rest else []


def _by_arrow(block: str) -> list[Any]:
    """Hold the block to the fields of its first lines, since keys that are data would each become a column."""
    if not block.startswith("{") or not (cut := block.rfind("}\n", 0, _SAMPLE) + 1):
        return []
    content = bytes_of(block)
    with suppress(pa.ArrowException):
        schema = arrow_json.read_json(pa.BufferReader(bytes_of(block[:cut]))).schema
        table = arrow_json.read_json(
            pa.BufferReader(content),
            arrow_json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        names = table.column_names
        keys = (key for name in names for key in name.split("."))
        is_plain = len(set(names)) == len(names) <= _MOST_COLUMNS and not any(map(_DATA_AS_KEY.search, keys))
        if is_plain and all(map(_is_exact, table.columns)):
            return list(table.to_batches())
    return []


def _is_exact(values: Any) -> bool:
    """Tell whether Python would give the same. Arrow rounds large numbers, and keeps the objects in a list whole."""
    while pa.types.is_list(values.type):
        values = pc.list_flatten(values)
    if pa.types.is_floating(values.type):
        return bool((pc.max(pc.abs(values)).as_py() or 0) < 2**53)
    return not pa.types.is_struct(values.type)


def rows_of(records: Iterable[Any]) -> Iterator[Content]:
    """Give one row for each record."""
    rows = _Rows()
    for record in records:
        if rows.add(record):
            yield rows.take()
    if rows.count:
        yield rows.take()


class _Rows:
    """Gathers records into columns. A field that has several values in one record makes a column of lists."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[list[int], list[Any]]] = {}
        self._paths: dict[tuple[str, str], str] = {}
        self.count = self._weight = 0

    def add(self, record: Any) -> bool:
        """Tell whether a batch is full."""
        self._walk("", record)
        self.count += 1
        return self.count >= _BATCH_ROWS or self._weight > _BATCH_WEIGHT

    def take(self) -> Batch:
        arrays = {}
        for name, (rows, values) in (self._columns or {NO_COLUMN: ([], [])}).items():
            column = column_of(values)
            if len(set(rows)) < len(rows):
                starts = [bisect_left(rows, row) for row in range(self.count + 1)]
                column = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), column)
            elif len(rows) < self.count:
                places = dict(zip(rows, range(len(rows)), strict=True))
                column = column.take(pa.array(list(map(places.get, range(self.count))), pa.int32()))
            arrays[name] = column
        self._columns, self._paths, self.count, self._weight = {}, {}, 0, 0
        return Batch(pa.record_batch(arrays))

    def _walk(self, path: str, value: Any) -> None:
        kind = type(value)
        if kind is _Pairs or kind is dict:
            for key, inner in value if kind is _Pairs else value.items():
                if (below := self._paths.get((path, key))) is None:
                    if _DATA_AS_KEY.search(key) or len(self._paths) >= _MOST_COLUMNS * 5:
                        # Under `customers`, the key 7 is a customer's number.
                        self._walk(f"{path}.id".lstrip(".") if key.isdecimal() else NO_COLUMN, key)
                        below = path if type(inner) in (_Pairs, dict) else f"{path}.value".lstrip(".")
                    else:
                        below = self._paths[path, key] = f"{path}.{key}" if path else key
                self._walk(below, inner)
        elif kind is list or kind is tuple:
            for inner in value:
                self._walk(path, inner)
        elif value is not None:
            rows, values = self._columns.get(path or NO_COLUMN) or self._columns.setdefault(path or NO_COLUMN, ([], []))
            rows.append(self.count)
            values.append(value)
            self._weight += 40 + (len(value) if kind is str or kind is bytes else 0)
