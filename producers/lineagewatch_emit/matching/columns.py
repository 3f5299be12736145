"""Tells in which columns a key could be: by their types, and by their names."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import types

from lineagewatch_emit.matching.keys import Kind

_TEXT = (types.is_string, types.is_large_string, types.is_string_view)
_BYTES = (types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary)
ID_WORDS = {"id", "ids", "key", "no", "nr", "num", "number", "ref", "fk", "pk"}
_TIME_WORDS = {"at", "created", "date", "epoch", "exp", "iat", "modified", "time", "timestamp", "ts", "updated"}
_PERSON = re.compile(
    rf".*(client|contact|customer|employee|kunden|member|patient|person|subscriber|user)(uuid|{'|'.join(ID_WORDS)})"
)
_EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}

LEAST_PHONE = 10**8
"""A smaller number is too common to be taken for a phone without its country code."""
_LEAST_NUMBER = {Kind.NUMBER: 0, Kind.PHONE: LEAST_PHONE, Kind.LONG_NUMBER: LEAST_PHONE}


def is_bytes(data_type: Any) -> bool:
    return any(test(data_type) for test in _BYTES)


def is_text(data_type: Any) -> bool:
    """Tell whether values of this type are searched as text, which bytes are too."""
    return any(test(data_type) for test in _TEXT) or is_bytes(data_type)


def is_number(data_type: Any) -> bool:
    return bool(types.is_integer(data_type) or types.is_floating(data_type) or types.is_decimal(data_type))


def exact_below(data_type: Any) -> int:
    """Give the least whole number that this type cannot hold, or cannot tell from the next."""
    if types.is_floating(data_type):
        return _EXACT_BELOW[data_type.bit_width]
    if types.is_decimal(data_type):
        return int(10 ** (data_type.precision - data_type.scale))
    return int(2 ** (data_type.bit_width - types.is_signed_integer(data_type)))


def can_hold(data_type: Any, kind: Kind) -> bool:
    """Tell whether a key of this kind, or its hash, could be in a value of this type, however deep."""
    least = _LEAST_NUMBER.get(kind)
    return any(
        is_text(leaf) or (least is not None and is_number(leaf) and exact_below(leaf) > least)
        for leaf in leaf_types(data_type)
    )


def has_fields(data_type: Any) -> bool:
    """Tell whether a value of this type has named parts, however deep."""
    return any(types.is_struct(inner) for _, inner in fields_within(data_type))


def leaf_types(data_type: Any) -> Iterator[Any]:
    return (inner for _, inner in fields_within(data_type) if not types.is_nested(inner))


def fields_within(data_type: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Give a type and all that are nested in it, each without its encoding, and with its name in a struct."""
    if isinstance(data_type, pa.BaseExtensionType):
        yield from fields_within(data_type.storage_type, name)
    elif types.is_dictionary(data_type) or types.is_run_end_encoded(data_type):
        yield from fields_within(data_type.value_type, name)
    else:
        yield name, data_type
        for field in map(data_type.field, range(data_type.num_fields)):
            yield from fields_within(field.type, field.name if types.is_struct(data_type) else "")


def names_a_time(name: str) -> bool:
    """Tell whether numbers under this name are times. As seconds since 1970, those look like German mobile numbers."""
    return not _TIME_WORDS.isdisjoint(words_of(name)[-1:])


def names_a_person(column: str) -> bool:
    """Tell whether a column's name says that it holds people's numbers, as `customer_id` and `UserNo` do."""
    return bool(_PERSON.fullmatch("".join(words_of(column))))


def is_tied(name: str, column: str, table: str = "") -> bool:
    """Tell whether a column's name says that it holds the key of this name.

    `customer_id` ties `CustomerNo`, `referring_customer_id` and, in a table `customers`, `id`. `id` ties nothing.
    """
    subject, words = _subject(name), _subject(column)
    if not subject:
        return False
    if not words:
        return bool(words_of(column)) and _ends_with(_subject(table), subject)
    return _ends_with(words, subject)


def is_bare_id(name: str) -> bool:
    """Tell whether a name says that it is a key and not whose, as `id` does."""
    return bool(words := words_of(name)) and ID_WORDS.issuperset(words)


def spelling(column: str) -> str:
    """Spell a header so that `Request ID` and `request_id` are the same."""
    return re.sub(r"[\s_-]+", "", column).casefold()


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _subject(name: str) -> list[str]:
    """Give the words that say whose number it is."""
    return [word.removesuffix("s") for word in words_of(name) if word not in ID_WORDS and not word.isdigit()]


def _ends_with(words: list[str], subject: list[str]) -> bool:
    wanted = "".join(subject)
    endings = ("".join(words[start:]) for start in range(len(words)))
    return any(wanted in (ending, ending.removesuffix("id")) or wanted == f"{ending}id" for ending in endings)
