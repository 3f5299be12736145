"""Whether a reader of one column type can go on with another."""

import re
from typing import NamedTuple

_SYNONYMS = {
    "int": ("integer", "int4", "int32"),
    "bigint": ("long", "int8", "int64"),
    "smallint": ("short", "int2", "int16"),
    "float": ("real", "float4", "float32"),
    "double": ("double precision", "float8", "float64"),
    "decimal": ("numeric", "number"),
    "varchar": ("string", "text", "character varying", "varchar2"),
    "boolean": ("bool",),
    "timestamp": ("timestamp without time zone",),
    "timestamptz": ("timestamp with time zone",),
}
_NAMES = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
_NARROW_TO_WIDE = (("tinyint", "smallint", "int", "bigint"), ("float", "double"))


class _Size(NamedTuple):
    precision: int  # or the length of a text
    scale: int


def _parsed(spelling: str) -> tuple[str, _Size | None]:
    text = " ".join(spelling.lower().split())
    if sized := re.fullmatch(r"([\w ]+?) ?\( ?(\d{1,12})(?: ?, ?(\d{1,12}))? ?\)", text):
        return _NAMES.get(sized[1], sized[1]), _Size(int(sized[2]), int(sized[3] or 0))
    return _NAMES.get(text, text.replace(" ", "")), None


def same_type(old: str, new: str) -> bool:
    return _parsed(old) == _parsed(new)


def widens(old: str, new: str) -> bool:
    """Tell whether every old value fits the new type.

    Emitters often leave sizes out, so those count only where both types have one.
    """
    (old_name, old_size), (new_name, new_size) = _parsed(old), _parsed(new)
    if old_name != new_name:
        return any(old_name in types and new_name in types[types.index(old_name) :] for types in _NARROW_TO_WIDE)
    if not old_size or not new_size:
        return True
    return (
        new_size.scale >= old_size.scale and new_size.precision - new_size.scale >= old_size.precision - old_size.scale
    )
