"""Finds keys in a table's columns, however either side spells them, and refuses a search that could not succeed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.rows.requests import Keys

_EMAILS = "e-mail addresses"
# What a value looks like once it is respelled.
_SHAPES = {"numbers": r"^-?[0-9]+$", "UUIDs": r"^uuid:", _EMAILS: "@"}
_UUID = r"^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_RESPELLINGS = (
    (r"[\s\pZ\p{Cf}\x00]+", ""),
    # As mail programs wrap an address, and spreadsheets a number with leading zeros.
    (r"^(?:.*<(.+@.+)>|mailto:(.+)|'([0-9]+)|=\"([0-9]+)\")$", r"\1\2\3\4"),
    (_UUID, r"uuid:\1\2\3\4\5"),
    (r"^(?:\+|(-))?0*([0-9]+)(?:\.0*)?$", r"\1\2"),
)
_FORMATTED = r"^-?([0-9]{1,3}([.,'][0-9]{3})+([.,]0+)?|[0-9]([.,][0-9]+)?e\+[0-9]+)$"
_EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}
_COMPARABLE = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_null,
)
_BINARY = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)


class KeyColumn:
    """One column of a table, the keys that are sought in it, and what its values have looked like so far."""

    def __init__(self, name: str, keys: Keys) -> None:
        self.name = name
        self.request_ids = list(keys)
        self._owners = [request_id for request_id, own in keys.items() for _ in own]
        self._keys = _respelled(pa.array([key for own in keys.values() for key in own], pa.string()))
        self._requests_of: dict[str, set[str]] = defaultdict(set)
        for request_id, key in zip(self._owners, self._keys.to_pylist(), strict=True):
            if not key:
                raise ValueError(f"the key of {request_id} is blank")
            self._requests_of[key].add(request_id)
        self._seeks_numbers = bool(pc.match_substring_regex(self._keys, _SHAPES["numbers"]).true_count)
        self._rows = self._filled = 0
        self._shapes: Counter[str] = Counter()

    def matches(self, values: Any) -> Iterable[tuple[int, set[str]]]:
        """Give the position of each value that is a key, with the requests whose key it is."""
        texts = _respelled(self._as_text(values))
        if self._seeks_numbers and pc.match_substring_regex(texts, _FORMATTED).true_count:
            raise TableError(f"its column {self.name} holds numbers that are rounded or grouped, like 1.2E+11 or 1,234")
        self._rows += len(texts)
        self._filled += pc.not_equal(texts, "").true_count
        for shape, pattern in _SHAPES.items():
            self._shapes[shape] += pc.match_substring_regex(texts, pattern).true_count
        positions = pc.indices_nonzero(pc.is_in(texts, value_set=self._keys))
        found = (self._requests_of[key] for key in texts.take(positions).to_pylist())
        return zip(positions.to_pylist(), found, strict=True)

    def check(self) -> None:
        """Refuse the count if the values show that a key could never have been among them."""
        if not self._rows:
            return
        if not self._filled:
            raise TableError(f"its column {self.name} is empty in every row")
        for shape, pattern in _SHAPES.items():
            fits = pc.match_substring_regex(self._keys, pattern).to_pylist()
            if self._shapes[shape] == self._filled and not all(fits):
                request_id = self._owners[fits.index(False)]
                raise TableError(f"its column {self.name} holds only {shape}, and the key of {request_id} is none")
            if shape == _EMAILS and not self._shapes[shape] and any(fits):
                request_id = self._owners[fits.index(True)]
                raise TableError(f"its column {self.name} holds no {shape}, and the key of {request_id} is one")

    def _as_text(self, values: Any) -> Any:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if any(is_binary(values.type) for is_binary in _BINARY):
            return pa.array([self._decoded(value) for value in values.to_pylist()], pa.string())
        if pa.types.is_floating(values.type):
            values = self._whole_numbers(values)
        if not any(is_comparable(values.type) for is_comparable in _COMPARABLE):
            raise TableError(f"its column {self.name} is of the type {_kind(values.type)}, which no key can match")
        return values.cast(pa.string())

    def _decoded(self, value: bytes | None) -> str | None:
        if value is None:
            return None
        try:
            text = value.decode()
        except UnicodeDecodeError:
            text = None
        if len(value) == 16 and (text is None or f"uuid:{value.hex()}" in self._requests_of or not text.isprintable()):
            return value.hex()
        if text is None:
            raise TableError(f"its column {self.name} holds bytes that are neither text nor a UUID")
        return text

    def _whole_numbers(self, values: Any) -> Any:
        """pandas turns a column of integers into floats if one of them is missing."""
        limit = _EXACT_BELOW[values.type.bit_width]
        values = values.cast(pa.float64())
        values = pc.if_else(pc.is_nan(values), None, values)
        if pc.or_(pc.not_equal(pc.floor(values), values), pc.greater_equal(pc.abs(values), limit)).true_count:
            raise TableError(f"its column {self.name} holds fractions or rounded numbers, which no key can match")
        return values.cast(pa.int64())


def count_rows(columns: Sequence[KeyColumn], batches: Iterable[Sequence[Any]]) -> dict[str, int]:
    """Count each request's rows. A batch has an array for each of `columns`, and a row counts once."""
    counts = {request_id: 0 for column in columns for request_id in column.request_ids}
    for batch in batches:
        found: dict[int, set[str]] = defaultdict(set)
        for column, values in zip(columns, batch, strict=True):
            for position, request_ids in column.matches(values):
                found[position] |= request_ids
        for request_ids in found.values():
            for request_id in request_ids:
                counts[request_id] += 1
    for column in columns:
        column.check()
    return counts


def column_named(wanted: str, names: Sequence[str]) -> str:
    """Find a column, in any letter case unless that is ambiguous."""
    found = [name for name in names if name == wanted] or [name for name in names if name.lower() == wanted.lower()]
    if len(found) != 1:
        raise TableError(f"it has {'several columns' if found else 'no column'} {wanted} (it has {', '.join(names)})")
    return found[0]


def _respelled(texts: Any) -> Any:
    """Drop letter case, blanks, leading zeros and a UUID's hyphens. Too many matches are safer than too few."""
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.utf8_lower(texts)
    for pattern, replacement in _RESPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _kind(data_type: Any) -> str:
    return str(data_type).partition("<")[0].partition("[")[0]
