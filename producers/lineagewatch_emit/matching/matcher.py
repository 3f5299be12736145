"""Finds the keys of many people in one pass over Arrow batches of any types, or over the bytes of a text."""

import codecs
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from lineagewatch_emit.matching.cells import Cells
from lineagewatch_emit.matching.columns import (
    LEAST_PHONE,
    exact_below,
    has_fields,
    is_bare_id,
    is_bytes,
    is_number,
    is_text,
    is_tied,
    names_a_time,
)
from lineagewatch_emit.matching.keys import FEWEST_DIGITS, Key, Kind, digits_of
from lineagewatch_emit.matching.seekers import (
    Addresses,
    Digests,
    GroupedDigits,
    Hits,
    Ids,
    LabelledNumbers,
    Seeker,
    Sign,
    TiedValues,
)

_NUMBERS = (Kind.NUMBER, Kind.LONG_NUMBER)
_PROSE_BYTES = 40
_PIECE_BYTES = 2**20
_OVERLAP_BYTES = 4096
_BETWEEN_TOKENS = re.compile(rb"""[\s"<>{}|,]""")


@dataclass(slots=True)
class Match:
    """The rows of one column in which one key is, in one form, such as "SHA-256 of an address"."""

    key: Key
    column: str
    rows: list[int]
    form: str

    @property
    def request(self) -> str:
        return self.key.request


class Matcher:
    """Seeks distinctive keys in every cell, and the others only in tied columns. Threads may share one."""

    def __init__(
        self, keys: Iterable[Key], named: Callable[[str], Collection[str]] | None = None, labels: Collection[str] = ()
    ) -> None:
        """`named` gives the headings that a nested field's name ties. Without it, headings are names themselves.

        With `labels`, such as `customer`, plain numbers are also sought in texts such as `customer_id=7`.
        """
        of_kind: dict[Kind, list[Key]] = defaultdict(list)
        tied: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            of_kind[key.kind].append(key)
            if key.kind in (*_NUMBERS, Kind.WORD, Kind.ID):
                tied[key.heading].append(key)
        self._named = lru_cache(4096)(named or (lambda name: [own for own in tied if is_tied(own, name)]))
        dialled = of_kind[Kind.PHONE] + of_kind[Kind.LONG_NUMBER]
        lettered = [key for key in of_kind[Kind.IBAN] if len(digits_of(key.normal)) < FEWEST_DIGITS]  # no token
        distinctive = [key for kind, own in of_kind.items() if kind.is_distinctive for key in own]
        ids = of_kind[Kind.ID] + lettered

        self._digests = Digests(distinctive)
        self._seekers: list[Seeker] = [self._digests] if distinctive else []
        for seeker, own in (
            (Addresses, of_kind[Kind.ADDRESS]),
            (GroupedDigits, dialled + of_kind[Kind.IBAN]),
            (Ids, ids),
        ):
            if own:
                self._seekers.append(seeker(own))
        if labels and of_kind[Kind.NUMBER]:
            self._seekers.append(LabelledNumbers(of_kind[Kind.NUMBER], self._named, labels))
        self._needs_anchor = all(digits_of(key.normal) for key in ids)
        spellings = ((int(spelling), key) for key in dialled for spelling in key.digit_spellings())
        self._long_numbers = _Numbers((number, key) for number, key in spellings if number >= LEAST_PHONE)
        self._tied_texts = {heading: TiedValues(own) for heading, own in tied.items()}
        for key in of_kind[Kind.PHONE]:
            tied[key.heading].append(key)
        self._tied_numbers = {
            heading: _Numbers((int(key.normal), key) for key in own if key.kind in (*_NUMBERS, Kind.PHONE))
            for heading, own in tied.items()
        }

    def match(self, batch: Any, ties: Mapping[str, Collection[str]] | None = None) -> list[Match]:
        """Search a record batch. `ties` gives, for a column, the headings of the keys that it is known to hold.

        A field within a column is tied by its own name, as `customer_id` is in a list of orders.
        """
        return [
            match
            for name, array in zip(batch.schema.names, batch.columns, strict=True)
            for match in _matches(name, self._seek_field(name, array, set((ties or {}).get(name, ()))))
        ]

    def match_text(self, chunks: Iterable[bytes]) -> Iterator[Match]:
        """Search a text that comes in chunks of any size. The rows are its lines, from 0.

        Its encoding is any that extends ASCII, or UTF-16 with its mark.
        """
        reported: set[tuple[int, Sign]] = set()
        for first, piece in _pieces(_extending_ascii(iter(chunks))):
            lines = pc.split_pattern(pa.array([piece], pa.large_binary()), "\n").flatten()
            hits = {(first + line, sign) for line, sign in self._seek(lines, set())}
            # A long line is in several pieces.
            yield from _matches("", iter(hits - reported))
            reported = {hit for hit in hits | reported if hit[0] == first + len(lines) - 1}

    def _seek_field(self, name: str, array: Any, headings: set[str]) -> Hits:
        if headings or not (is_number(array.type) and names_a_time(name)):
            yield from self._seek(array, headings, name)

    def _seek(self, array: Any, headings: set[str], name: str = "") -> Hits:
        kind = array.type
        if isinstance(array, pa.ExtensionArray):
            yield from self._seek(array.storage, headings, name)
        elif is_text(kind):
            for cells in Cells.slices(array):
                yield from self._seek_texts(cells, headings, is_bytes(kind))
        elif is_number(kind):
            for numbers in (self._long_numbers, *map(self._tied_numbers.get, headings)):
                yield from numbers.seek(array) if numbers else ()
        elif types.is_dictionary(kind):
            yield from _through(array.indices, self._seek(array.dictionary, headings))
        elif types.is_run_end_encoded(kind):
            yield from self._seek(pc.run_end_decode(array), headings)
        elif types.is_struct(kind):
            for field, values in zip(kind, array.flatten(), strict=True):
                # The `id` in a `customer` is a customer's number, and the `age` beside it is none.
                label = f"{name} {field.name}" if is_bare_id(field.name) else field.name
                named = () if has_fields(field.type) else self._named(label)
                yield from self._seek_field(field.name, values, headings.union(named))
        elif types.is_union(kind):
            for index, code in enumerate(kind.type_codes):
                yield from self._seek(_union_member(array, index, code), headings)
        elif types.is_map(kind):
            lists = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
            yield from _in_lists(lists, self._seek_entries(lists.flatten(), headings))
        elif types.is_nested(kind):
            yield from _in_lists(array, self._seek(array.flatten(), headings, name))

    def _seek_entries(self, entries: Any, headings: set[str]) -> Hits:
        """Search a map's entries. Each value is tied by its name."""
        names, values = entries.flatten()
        yield from self._seek(names, headings)
        yield from self._seek(values, headings)
        if self._tied_texts and is_text(names.type) and not is_bytes(names.type) and not has_fields(values.type):
            names = names.cast(pa.large_string())
            labels = names.unique()
            for label in labels.filter(pc.match_substring_regex(labels, "^[^0-9]*$")).to_pylist():
                if named := set(self._named(label)):
                    own = pc.indices_nonzero(pc.equal(names, label))
                    yield from ((own[at].as_py(), sign) for at, sign in self._seek(values.take(own), named))

    def _seek_texts(self, cells: Cells, headings: set[str], raw: bool) -> Hits:
        for heading in headings & self._tied_texts.keys():
            yield from self._tied_texts[heading].seek(cells)
        if not self._seekers:
            return
        if raw:
            yield from self._digests.seek_raw(cells)
        if self._needs_anchor and cells.texts.nbytes > _PROSE_BYTES * len(cells):
            cells = cells.beyond_prose()  # most prose has nothing that a key could be
        for reading in cells.readings():
            for seeker in self._seekers:
                yield from seeker.seek(reading)


class _Numbers:
    """Whole numbers, sought in a column of any numeric type."""

    def __init__(self, numbers: Iterable[tuple[int, Key]]) -> None:
        self._signs: dict[int, list[Sign]] = defaultdict(list)
        for number, key in numbers:
            self._signs[number].append(Sign.plain(key))
        self._typed: dict[Any, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._signs)

    def seek(self, array: Any) -> Hits:
        if not types.is_integer(array.type):
            return self._among(array)
        # Looking up a number's low bits takes a fifth of the time of hashing it, and leaves few.
        low = pc.bit_wise_and(array.cast(pa.int64(), safe=False), len(self._sieve) - 1)
        rows = pc.indices_nonzero(pc.take(self._sieve, low, boundscheck=False))
        found = zip(rows.to_pylist(), array.take(rows).to_pylist(), strict=True)
        return ((row, sign) for row, number in found for sign in self._signs.get(number, ()))

    @cached_property
    def _sieve(self) -> Any:
        bits = bytearray(2 ** min(len(self._signs).bit_length() + 9, 24))
        for number in self._signs:
            bits[number // 8 % len(bits)] |= 1 << number % 8
        return pa.Array.from_buffers(pa.bool_(), len(bits) * 8, [None, pa.py_buffer(bits)])

    def _among(self, array: Any) -> Hits:
        limit = exact_below(array.type)
        if types.is_floating(array.type):
            array = pc.add(array.cast(pa.float64()), 0.0)  # -0.0 becomes 0.0
        elif types.is_decimal(array.type) and array.type.bit_width < 128:
            array = array.cast(pa.decimal128(array.type.precision, array.type.scale))
        if (array.type, limit) not in self._typed:
            fitting = [number for number in self._signs if abs(number) < limit]
            self._typed[array.type, limit] = pa.array(fitting, array.type)
        rows = pc.indices_nonzero(pc.is_in(array, value_set=self._typed[array.type, limit]))
        for row, number in zip(rows.to_pylist(), array.take(rows).to_pylist(), strict=True):
            yield from ((row, sign) for sign in self._signs[int(number)])


def _matches(column: str, hits: Hits) -> list[Match]:
    rows: dict[Sign, set[int]] = defaultdict(set)
    for row, sign in hits:
        rows[sign].add(row)
    return [Match(sign.key, column, sorted(own), sign.form) for sign, own in rows.items()]


def _in_lists(lists: Any, hits: Hits) -> Hits:
    """Turn hits in the items of lists into rows."""
    if found := list(hits):
        ends = list(accumulate(length or 0 for length in pc.list_value_length(lists).to_pylist()))
        yield from ((bisect_right(ends, item), sign) for item, sign in found)


def _through(indices: Any, hits: Hits) -> Hits:
    """Turn hits in a dictionary into the rows that use them."""
    signs: dict[int, set[Sign]] = defaultdict(set)
    for entry, sign in hits:
        signs[entry].add(sign)
    if signs:
        rows = pc.indices_nonzero(pc.is_in(indices, value_set=pa.array(list(signs), indices.type)))
        for row, entry in zip(rows.to_pylist(), indices.take(rows).to_pylist(), strict=True):
            yield from ((row, sign) for sign in signs[entry])


def _union_member(array: Any, index: int, code: int) -> Any:
    """Give a union's values of one type, with null in the other rows."""
    array = pa.concat_arrays([array])  # `type_codes` and `offsets` ignore a slice
    places = array.offsets if array.type.mode == "dense" else pa.array(range(len(array)), pa.int64())
    return array.field(index).take(pc.if_else(pc.equal(array.type_codes, code), places, None))


def _extending_ascii(chunks: Iterator[bytes]) -> Iterator[bytes]:
    start = b""
    while len(start) < len(codecs.BOM_UTF16) and (chunk := next(chunks, None)) is not None:
        start += chunk
    if not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return chain([start], chunks)
    return (text.encode() for text in codecs.iterdecode(chain([start], chunks), "utf-16", "replace"))


def _pieces(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Give pieces of whole lines, each with its first line's number. Pieces of a very long line overlap."""
    line, held = 0, bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= _PIECE_BYTES + _OVERLAP_BYTES:
            end = resume = held.rfind(b"\n", 0, _PIECE_BYTES) + 1
            if not end:
                resume = _boundary(held, _PIECE_BYTES - _OVERLAP_BYTES)
                end = _boundary(held, _PIECE_BYTES)
            yield line, bytes(held[:end])
            line += held.count(b"\n", 0, resume)
            del held[:resume]
    yield line, bytes(held)


def _boundary(text: bytearray, start: int) -> int:
    """Find a place soon after `start` at which a cut makes no token of another's half."""
    found = _BETWEEN_TOKENS.search(text, start, start + _OVERLAP_BYTES // 2)
    return found.start() if found else start
