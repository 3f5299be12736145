"""Watches what a column's values look like, so that a search which could not have succeeded gives no zero."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineagewatch_emit.matching import Kind, Match, Matcher
from lineagewatch_emit.matching.columns import (
    LEAST_PHONE,
    can_hold,
    exact_below,
    fields_within,
    is_bytes,
    is_number,
    is_text,
    names_a_person,
)
from lineagewatch_emit.matching.keys import MANY_DIGITS
from lineagewatch_emit.tables.errors import TableError

_FREE_TEXT_NAME = re.compile(
    r"note|body|text|comment|message|subject|descr|remark|content|payload|profile|json|xml|data|detail|url", re.I
)
_HASH_NAME = re.compile(r"hash|md5|sha[-_]?[12]|digest", re.I)
# Four words, a document or a URL: any distinctive key may be within such a value.
_FREE_TEXT = r"\S\s+\S+\s+\S+\s+\S|[{\[<]|://"
_HASH = r"[[:xdigit:]]{32}"
_UUID = r"[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}"
_APART = r"""\s,;|\[\]{}()"'=:<>"""
_A_NUMBER = rf"(^|[{_APART}])[-+]?[0-9]+(\.0*)?($|[{_APART}])"
# Unlike a date.
_DIALLED = rf"\+{MANY_DIGITS}|(^|[^-.:/0-9])(0[0-9]([-\s()/]*[0-9]){{7}}|[0-9]{{3}}[-) .]*[0-9]{{3}}[- .]?[0-9]{{4}})"
_LOOKS = {
    Kind.ADDRESS: rf"{_HASH}|@|%40|\\u0040",
    Kind.PHONE: f"{_HASH}|{_DIALLED}",
    Kind.IBAN: rf"{_HASH}|[A-Za-z]{{2}}[0-9]{{2}}( ?[[:alnum:]]){{11}}",
    Kind.UUID: _UUID,
    Kind.ID: rf"{_HASH}|[A-Za-z][-_.:/|]*[0-9]{{2}}|[0-9][A-Za-z]+[0-9]|[a-z]_[[:alnum:]]{{12}}",
    Kind.LONG_NUMBER: f"{_HASH}|{_DIALLED}",
    Kind.NUMBER: _A_NUMBER,
    Kind.WORD: r"^[^@]*[^@0-9\s][^@]*$|\s\S+\s",
}
# In a column that is known to be the key's, less will do.
_LOOKS_IF_TIED = {
    Kind.PHONE: f"{_HASH}|{MANY_DIGITS}",
    Kind.ID: f"{_LOOKS[Kind.ID]}|[A-Za-z].*[0-9]|[0-9].*[A-Za-z]",
    Kind.LONG_NUMBER: f"{_HASH}|{MANY_DIGITS}|{_A_NUMBER}",
}
_PLURALS = {
    Kind.ADDRESS: "e-mail addresses",
    Kind.PHONE: "phone numbers",
    Kind.IBAN: "IBANs",
    Kind.UUID: "UUIDs",
    Kind.ID: "ids with letters and digits",
    Kind.LONG_NUMBER: "numbers",
    Kind.NUMBER: "numbers",
    Kind.WORD: "words",
}
_SHAPES = {"numbers": r"^\s*-?[0-9]+\s*$", "UUIDs": f"^{_UUID}$", "e-mail addresses": "@"}
_EXPONENT = r"^\s*-?[0-9]([.,][0-9]+)?[eE]\+[0-9]+\s*$"
_GROUPED = r"^\s*-?[0-9]{1,3}([.,' ][0-9]{3})+([.,]0+)?\s*$"
# gzip, zstd, zip, bzip2 and PDF. A raw hash may begin so by chance, and is shorter.
_PACKED = r"(?s)^(\x1f\x8b\x08|\x28\xb5\x2f\xfd|PK\x03\x04|BZh[1-9]1AY|%PDF-).{30}"
_GLANCE = 256
_LOOKS_LIKE_DATA = re.compile(r"\S(@|%40)\S|[0-9]([-() ./]*[0-9]){8}|[0-9a-f]{32}", re.IGNORECASE)
_HEADING = re.compile(r"(?i)name|mail|phone|address|city|country|date|_|\bid\b")


def _is_a_heading(name: str) -> bool:
    return bool(_HEADING.search(name) or _FREE_TEXT_NAME.search(name)) or names_a_person(name)


def column_labels(names: Sequence[str], matcher: Matcher) -> tuple[dict[str, str], list[Match]]:
    """Give what each column may be called in a report, and the keys in their names.

    A name may be data, as in a table that was pivoted by person. Such a column is called by its position.
    """
    in_names = matcher.match(pa.record_batch({"": pa.array(names, pa.string())}))
    hidden = {place for match in in_names for place in match.rows}
    if 2 * sum(map(str.istitle, names)) > len(names) and not any(map(_is_a_heading, names)):
        hidden.update(range(len(names)))  # They may be the first row of a file without a header.
    labels = {
        name: f"#{place + 1}" if place in hidden or _LOOKS_LIKE_DATA.search(name) else name
        for place, name in enumerate(names)
    }
    return labels, in_names


class Survey:
    """One column, in which keys of `kinds` are sought. Those of `tied` are known to belong there."""

    def __init__(self, name: str, data_type: Any, kinds: Collection[Kind], tied: Collection[Kind]) -> None:
        self._name, self._tied = name, set(tied)
        holds_text = can_hold(data_type, Kind.ADDRESS)
        self.is_free_text = holds_text and bool(_FREE_TEXT_NAME.search(name))
        self._unseen = {kind for kind in kinds if not (kind.is_distinctive and holds_text and _HASH_NAME.search(name))}
        self._shapes = set(_SHAPES)
        self._is_filled = False
        self._is_nested = pa.types.is_nested(data_type)
        self.is_packed = any(map(_is_variant, (inner for _, inner in fields_within(data_type))))
        """Whether it has values whose text cannot be seen in their bytes."""

    def see(self, values: Any) -> None:
        """Take note of some values. Raises TableError if a number that is sought may be among them in disguise."""
        kind = values.type
        if values.null_count == len(values):
            return
        if isinstance(values, pa.ExtensionArray):
            self.see(values.storage)
        elif pa.types.is_dictionary(kind):
            self.see(values.dictionary)
        elif is_text(kind):
            self._see_texts(values.cast(pa.large_binary()), is_bytes(kind))
        elif is_number(kind):
            self._see_numbers(values)
        elif pa.types.is_nested(kind):
            self._is_filled = True
            self.is_free_text = self.is_free_text or can_hold(kind, Kind.ADDRESS)
            self._shapes.clear()
            for part in _parts(values):
                self.see(part)

    def shows(self, kind: Kind) -> bool:
        """Tell whether it has anybody's key of this kind, or a hash."""
        return kind not in self._unseen

    def could_show(self, kind: Kind) -> bool:
        return self.shows(kind) or (kind.is_distinctive and self.is_free_text)

    def misfit(self, kind: Kind, request: str) -> str:
        """Say why the column could not show this request's key."""
        if not self._is_filled:
            return f"its column {self._name} is empty in every row"
        for shape in sorted(self._shapes):
            return f"its column {self._name} holds only {shape}, and the key of {request} is none"
        return f"its column {self._name} holds no {_PLURALS[kind]}, and the key of {request} is one"

    def _see_texts(self, texts: Any, raw: bool) -> None:
        if raw:
            self.is_packed = self.is_packed or _any(texts, _PACKED)
            lengths = set(pc.binary_length(texts).unique().to_pylist()) if self._unseen else set()
            if lengths & {20, 32}:  # raw hashes
                self._unseen = {kind for kind in self._unseen if not kind.is_distinctive}
            if 16 in lengths:
                self._unseen.discard(Kind.UUID)
        if self._tied & {Kind.NUMBER, Kind.LONG_NUMBER, Kind.PHONE} and _any(
            texts, f"{_EXPONENT}|{_GROUPED}" if Kind.NUMBER in self._tied else _EXPONENT
        ):
            raise TableError(
                f"its column {self._name} holds numbers that are rounded or grouped, like 1.2E+11 or 1,234: "
                "export it again with that column as text"
            )
        for part in (texts[:_GLANCE], texts):  # the first few values usually settle it
            self._unseen = {kind for kind in self._unseen if not _any(part, self._looks(kind))}
            self.is_free_text = self.is_free_text or (bool(self._unseen) and _any(part, _FREE_TEXT))
        if self._unseen and self._shapes and len(filled := texts.filter(pc.match_substring_regex(texts, r"\S"))):
            self._is_filled = True
            self._shapes = {
                shape for shape in self._shapes if not pc.match_substring_regex(filled, _SHAPES[shape]).false_count
            }

    def _looks(self, kind: Kind) -> str:
        return _LOOKS_IF_TIED.get(kind, _LOOKS[kind]) if kind in self._tied else _LOOKS[kind]

    def _see_numbers(self, values: Any) -> None:
        if pa.types.is_floating(values.type) and self._tied & {Kind.NUMBER, Kind.LONG_NUMBER} and not self._is_nested:
            self._check_whole(values)
        self._is_filled = True
        self._shapes &= {"numbers"}
        self._unseen -= {Kind.NUMBER} | (self._tied & {Kind.PHONE, Kind.LONG_NUMBER})
        if self._unseen and pc.max(values.cast(pa.float64(), safe=False)).as_py() >= LEAST_PHONE:
            self._unseen -= {Kind.PHONE, Kind.LONG_NUMBER}

    def _check_whole(self, values: Any) -> None:
        """pandas turns a column of integers into floats if one of them is missing."""
        limit = float(exact_below(values.type))
        values = values.cast(pa.float64())
        if pc.or_(pc.less(pc.floor(values), values), pc.greater_equal(pc.abs(values), limit)).true_count:
            raise TableError(f"its column {self._name} holds fractions or rounded numbers, which no key can match")


def _any(texts: Any, pattern: str) -> bool:
    return bool(pc.match_substring_regex(texts, pattern).true_count)


def _parts(values: Any) -> list[Any]:
    if pa.types.is_struct(values.type):
        return list(values.flatten())
    if pa.types.is_map(values.type):
        return [values.keys, values.items]
    if pa.types.is_union(values.type):
        return [values.field(index) for index in range(values.type.num_fields)]
    return [values.values]


def _is_variant(data_type: Any) -> bool:
    """Parquet's variant puts no boundary between its strings."""
    fields = {field.name: field.type for field in data_type} if pa.types.is_struct(data_type) else {}
    return all(name in fields and is_bytes(fields[name]) for name in ("metadata", "value"))
