"""Tells from a table's first rows what its columns are, so that the table need not be opened to know."""

import re
import zlib
from array import array
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from lineagewatch_emit.matching import Kind
from lineagewatch_emit.matching.columns import (
    has_fields,
    is_bare_id,
    is_number,
    is_text,
    leaf_types,
    spelling,
    words_of,
)
from lineagewatch_emit.matching.keys import MANY_DIGITS, PHONE_HEADING
from lineagewatch_emit.searching.vocabulary import is_common, looks_personal, names_a_key
from lineagewatch_emit.stores.base import Batch
from lineagewatch_emit.tables.rows.survey import Survey
from lineagewatch_emit.values import digest

CONTACTS = (Kind.ADDRESS, Kind.PHONE, Kind.IBAN)
# What most of a column's values look like; its name; and what some values look like if it has that name.
_SIGNS = {
    Kind.ADDRESS: (r"^\s*[^\s@\"{]+@[\w.\x80-\xff-]+\s*$", re.compile("mail"), "@"),
    Kind.PHONE: (r"^\s*\+[1-9][-0-9 ()./]{8,20}$", PHONE_HEADING, MANY_DIGITS),
    Kind.IBAN: (r"^\s*[A-Z]{2}[0-9]{2}( ?[A-Z0-9]){11,30}\s*$", re.compile("iban"), "[0-9]{2}"),
}
_SAMPLE_ROWS = 1000
_PRINTED_ROWS, _PRINTED_COLUMNS, _PRINTED_KEYS = 64, 16, 3


class Prints(Struct, omit_defaults=True):
    """Checksums of some rows' keys, and of their values in other columns, at two bytes each."""

    keys: list[int]
    #: The name of a column of addresses ends in @, so that it is not compared with their hashes.
    columns: dict[str, bytes]

    def shares_addresses(self, other: "Prints") -> bool:
        return any(name.endswith("@") for name in self.columns.keys() & other.columns.keys())

    def agrees_with(self, other: "Prints") -> bool | None:
        """Tell whether two tables have the same rows under the same keys. None if these rows cannot tell."""
        theirs = {key: at for at, key in enumerate(other.keys)}
        rows = [(at, theirs[key]) for at, key in enumerate(self.keys) if key in theirs]
        columns = self.columns.keys() & other.columns.keys()
        differ = bool(rows and columns)
        for name in columns:
            own, others = array("H", self.columns[name]), array("H", other.columns[name])
            same = [own[here] for here, there in rows if own[here] == others[there]]
            if same and len(same) >= 0.6 * len(rows):
                differ = False
                # Any two tables may agree in a column of few values.
                if len(set(same)) > len(same) / 2 and len(set(others)) > len(others) / 2:
                    return True
        return False if differ else None


class Shape(Struct, omit_defaults=True):
    """The columns of one table. A dataset has several if its files differ, or if it is a dump."""

    table: str
    columns: list[str]
    #: Those whose type can hold a number or a word, and those of them that have no value twice.
    plain: list[str] = []
    unique: list[str] = []
    #: Those that hold addresses, phones or IBANs and nothing else, with the kind's name.
    contacts: dict[str, str] = {}
    #: Those of them in which many values come more than once.
    repeating: list[str] = []
    #: For each field of a struct, which counts as a column, the column that it is in.
    within: dict[str, str] = {}
    #: The names of the kinds of key that some column has, or has hashes of.
    shows: list[str] = []
    has_free_text: bool = False
    #: By the column that may be its key.
    prints: dict[str, Prints] = {}


def shape_id(batch: Batch) -> str:
    schema = batch.rows.schema
    return digest(batch.table, schema.names, list(map(str, schema.types)))


def shape_of(batch: Batch, primary_key: tuple[str, ...], earlier: Shape | None = None) -> Shape:
    """Look at a batch. What `earlier` rows of the table showed still holds, so that nothing changes by the night."""
    rows, within = flattened(batch.rows)
    shape = Shape(batch.table, rows.schema.names, within=within)
    shows, keys = set(earlier.shows if earlier else ()), list[str]()
    for name, column in zip(shape.columns, rows.columns, strict=True):
        values = (column.drop_null() if column.null_count else column)[:_SAMPLE_ROWS]
        if any(map(is_text, leaf_types(values.type))):
            survey = Survey(name, values.type, CONTACTS, ())
            survey.see(values)
            shows.update(kind.name for kind in CONTACTS if survey.shows(kind))
            shape.has_free_text |= survey.is_free_text and not looks_personal(name)
        if has_fields(values.type) or not any(is_text(leaf) or is_number(leaf) for leaf in leaf_types(values.type)):
            continue
        shape.plain.append(name)
        if pa.types.is_nested(values.type) or (texts := as_bytes(values)) is None:
            continue
        if kind := _contact_kind(name, texts.filter(pc.not_equal(texts, b""))):
            shape.contacts[name] = kind.name
            counts = texts.value_counts().field("counts")
            shape.repeating += [name] * (pc.greater(counts, 1).true_count > max(len(counts) / 5, 3))
        if len(texts.unique()) == len(texts):
            shape.unique.append(name)
        if not kind and len(keys) < _PRINTED_KEYS and ((name,) == primary_key or is_bare_id(name) or names_a_key(name)):
            keys.append(name)
    shape.prints = {name: prints for name in keys if (prints := _prints(rows, name, shape))}
    if earlier:
        shape.contacts |= earlier.contacts
        shape.has_free_text |= earlier.has_free_text
    shape.shows = sorted(shows | set(shape.contacts.values()))
    return shape


def flattened(rows: Any) -> tuple[Any, dict[str, str]]:
    """Make columns such as `contact.email` of the fields of structs, and say which column each was in."""
    if not any(map(pa.types.is_struct, rows.schema.types)):
        return rows, {}
    columns, within = {}, dict[str, str]()
    waiting = [(name, name, values) for name, values in zip(rows.schema.names, rows.columns, strict=True)]
    for top, name, values in waiting:
        if pa.types.is_struct(values.type):
            waiting += (
                (top, f"{name}.{own.name}", inner) for own, inner in zip(values.type, values.flatten(), strict=True)
            )
        else:
            columns[name] = values
            within |= {name: top} if name != top else {}
    return pa.record_batch(columns), within


def as_bytes(values: Any) -> Any:
    """Spell the values of a column as bytes. None if they have no spelling."""
    try:
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
            values = values.cast(pa.int64(), safe=False)
        return (values if is_text(values.type) else values.cast(pa.large_string())).cast(pa.large_binary())
    except pa.ArrowException:
        return None


def _contact_kind(name: str, texts: Any) -> Kind | None:
    words = " ".join(words_of(name))
    for kind, (usual, heading, possible) in _SIGNS.items():
        if pc.match_substring_regex(texts[:100], usual).true_count * 2 > len(texts[:100]):
            return kind
        if heading.search(words) and (not len(texts) or pc.match_substring_regex(texts, possible).true_count):
            return kind
    return None


def _prints(rows: Any, key: str, shape: Shape) -> Prints | None:
    """Take the rows with the least keys, which a copy in another order has too."""
    if (texts := as_bytes(rows.column(shape.columns.index(key)))) is None or texts.null_count == len(texts):
        return None
    order = pa.record_batch({"length": pc.binary_length(texts), "text": texts})
    least = pc.select_k_unstable(order, _PRINTED_ROWS, [("length", "ascending"), ("text", "ascending")])
    least = least.filter(texts.take(least).is_valid())
    prints = Prints([zlib.crc32(text) for text in texts.take(least).to_pylist()], {})
    for name, values in zip(rows.schema.names, rows.columns, strict=True):
        if name == key or is_common(name) or pa.types.is_nested(values.type) or len(prints.columns) >= _PRINTED_COLUMNS:
            continue
        if (spelled := as_bytes(values)) is not None and (spelled := spelled.take(least)).null_count < len(least):
            sums = (zlib.crc32((text or b"").strip().lower()) & 0xFFFF for text in spelled.to_pylist())
            prints.columns[spelling(name) + "@" * (shape.contacts.get(name) == Kind.ADDRESS.name)] = array(
                "H", sums
            ).tobytes()
    return prints
