"""Fingerprints of rows, and rows that carry their own provenance."""

import base64
import copy
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from lineagewatch_emit.values import Moment, moment_of, rfc3339, text_of

_STAMP = ("_source", "_source_version", "_stamped_at", "_row_hash")


def fingerprint(rows: Iterable[Any], *, ordered: bool = False) -> str:
    """SHA-256, in hex, of the rows as one canonical JSON array. A row is a mapping, sequence or dataclass.

    Row order counts only with `ordered=True`. Repeated rows always count.
    """
    texts: Iterable[bytes] = (_canonical_row(row, number) for number, row in enumerate(rows))
    digest = hashlib.sha256(b"[")
    for number, text in enumerate(texts if ordered else sorted(texts)):
        digest.update(b"," + text if number else text)
    digest.update(b"]")
    return digest.hexdigest()


def stamp(rows: Iterable[Mapping[str, Any]], source: str, version: str, at: Moment) -> list[dict[str, Any]]:
    """Deep copies of the rows, with `_source`, `_source_version`, `_stamped_at` and `_row_hash`.

    The hash covers the row's own content and no stamp, so stamping again leaves it the same.
    """
    if not (text_of(source, "source") and text_of(version, "version")):
        raise ValueError("a stamp needs a source and a version")
    stamped_at = rfc3339(moment_of(at, "at"))
    stamped = []
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number} is a {type(row).__name__}, but a stamp needs named columns")
        content = {key: value for key, value in row.items() if key not in _STAMP}
        row_hash = hashlib.sha256(_canonical_row(content, number)).hexdigest()
        marks = zip(_STAMP, (source, version, stamped_at, row_hash), strict=True)
        stamped.append(copy.deepcopy(content) | dict(marks))
    return stamped


def _canonical_row(row: object, number: int) -> bytes:
    # Iterating over a DataFrame or a single dict gives column names, and their hash would hide any change.
    if isinstance(row, str | bytes) or not (isinstance(row, Mapping | Sequence) or _is_record(row)):
        raise TypeError(f"row {number} is a {type(row).__name__}, not a mapping, a sequence or a dataclass")
    try:
        return _canonical(row)
    except TypeError as error:
        raise TypeError(f"row {number} has no canonical JSON: {error}") from None


def _canonical(value: object) -> bytes:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_plain)
    return text.encode(errors="surrogatepass")


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _plain(value: Any) -> object:
    """Give a value that JSON lacks one fixed spelling. `repr` will not do: it can differ from run to run."""
    match value:
        case datetime() if value.tzinfo:
            return rfc3339(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal():
            digits = format(value, "f")  # `normalize` would round to the context's precision
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case UUID():
            return str(value)
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
        case Mapping():
            return dict(value)
        case Set():
            return sorted(value, key=_canonical)
        case Sequence():
            return list(value)
    if _is_record(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
