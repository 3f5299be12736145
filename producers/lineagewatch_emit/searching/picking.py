"""Picks the rows in which a whole cell is one of some keys, and reads no more columns than learning needs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineagewatch_emit.matching import Key, Kind, keys_in
from lineagewatch_emit.matching.cells import decoded
from lineagewatch_emit.matching.keys import FEWEST_DIGITS, key_of
from lineagewatch_emit.searching.keyring import Held
from lineagewatch_emit.searching.shapes import as_bytes
from lineagewatch_emit.searching.ties import Columns

Row = dict[Columns, list[Key]]
"""The keys in each filled cell. The columns of a composite key are one cell."""

_UUID_BYTES = 16


class Probe:
    """Finds the cells that may be one of some keys. `kind` is that of a column of contacts, and None for numbers."""

    def __init__(self, keys: Sequence[Held], kind: Kind | None) -> None:
        self._kind = kind
        texts = [text for held in keys for text in {held.normal, held.text}]
        self._texts = self._reduced(pa.array([text.encode() for text in texts], pa.large_binary())).unique()
        whole = (int(held.normal) for held in keys if not kind and re.fullmatch(r"-?[0-9]{1,18}", held.normal))
        self._numbers = pa.array(whole, pa.int64())
        if raw := [bytes.fromhex(held.normal) for held in keys if held.kind == Kind.UUID.name]:
            self._texts = pa.concat_arrays([self._texts, self._reduced(pa.array(raw, pa.large_binary()))])

    def rows(self, values: Any) -> Any:
        if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
            return pc.list_parent_indices(values).take(self.rows(values.flatten())).cast(pa.uint64())
        if pa.types.is_signed_integer(values.type) and not self._kind:
            return pc.indices_nonzero(pc.is_in(values, value_set=self._numbers))
        if (texts := as_bytes(values)) is None:
            return pa.array([], pa.uint64())
        return pc.indices_nonzero(pc.is_in(self._reduced(texts), value_set=self._texts))

    def _reduced(self, texts: Any) -> Any:
        """Drop what differs between the spellings of one key."""
        strings = texts.view(pa.large_string())
        if self._kind is Kind.ADDRESS:
            return pc.ascii_lower(pc.ascii_trim_whitespace(strings)).view(pa.large_binary())
        data = texts.buffers()[2].to_pybytes() if texts.buffers()[2] else b""
        if self._kind:
            for sign in (sign for sign in " -./()" if sign.encode() in data):
                strings = pc.replace_substring(strings, sign, "")
            strings = pc.binary_slice(strings.view(pa.large_binary()), -FEWEST_DIGITS).view(pa.large_string())
        else:
            if b"." in data or b"," in data:  # pandas writes 7.0 in a column that has an empty cell
                strings = pc.replace_substring_regex(texts, r"[.,]0*\s*$", "").view(pa.large_string())
            strings = pc.replace_substring(pc.ascii_ltrim(pc.ascii_trim_whitespace(strings), "+0"), "-", "")
        return pc.ascii_lower(strings).view(pa.large_binary())


def picked(
    batches: Iterable[Any], probes: Mapping[Columns, Probe], cells: Mapping[Columns, Kind | None], most: int
) -> Iterator[Row]:
    """Give these `cells` of each row that a probe finds, for at `most` so many rows with the same value."""
    taken: Counter[object] = Counter()
    for batch in batches:
        columns = {own: values for own in cells if (values := column_of(batch, own)) is not None}
        chosen: dict[int, None] = {}
        for own in probes.keys() & columns.keys():
            rows = probes[own].rows(columns[own])
            for row, value in zip(rows.to_pylist(), _values(columns[own].take(rows)), strict=True):
                taken[counted := (own, str(value))] += 1
                if taken[counted] <= most:
                    chosen[row] = None
        if chosen:
            rows = pa.array(list(chosen), pa.int64())
            yield from keys_at(rows, columns, cells)


def keys_at(rows: Any, columns: Mapping[Columns, Any], kinds: Mapping[Columns, Kind | None]) -> Iterator[Row]:
    """Read the keys that these columns have in some rows."""
    read = {own: [_keys(value, kinds[own]) for value in _values(values.take(rows))] for own, values in columns.items()}
    return ({own: keys[at] for own, keys in read.items() if keys[at]} for at in range(len(rows)))


def column_of(batch: Any, columns: Columns) -> Any:
    """Give a column, or several as one text such as `3~7`. None if the batch lacks one."""
    names = batch.schema.names
    if not all(name in names for name in columns):
        return None
    found = [batch.column(names.index(name)) for name in columns]
    if len(found) == 1:
        return found[0]
    texts = list(map(as_bytes, found))
    if any(own is None for own in texts):
        return None
    return pc.binary_join_element_wise(*texts, pa.scalar(b"~", pa.large_binary()))


def _values(values: Any) -> list[object]:
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    return list((values.cast(pa.large_binary()) if is_text else values).to_pylist())


def _keys(value: object, kind: Kind | None) -> list[Key]:
    if isinstance(value, list):
        return [key for item in value for key in _keys(item, kind)]
    if isinstance(value, bytes):
        is_raw = not kind and len(value) == _UUID_BYTES and not (value.isascii() and value.decode().isprintable())
        value = value.hex() if is_raw else decoded(value)
    return _read(text, kind) if value is not None and (text := str(value).strip()) else []


@lru_cache(4096)
def _read(text: str, kind: Kind | None) -> list[Key]:
    if not kind:
        return [key_of(text, "")]
    with suppress(ValueError):
        keys = keys_in(text, "", kind.name, exact=True)
        # A sentence that has an address is not that address, and 0000000 is nobody's phone.
        if kind is not Kind.ADDRESS or len(text.split()) <= len(keys):
            return [key for key in keys if key.kind is kind and len(set(key.normal)) > 1]
    return []
