"""Checks what callers say, and spells values for the wire and for messages."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, get_args

Named: TypeAlias = str | tuple[str, str] | os.PathLike[str]
"""`"namespace/name"`, `(namespace, name)`, or the path of a local file."""

Tags: TypeAlias = Mapping[str, object]
"""A value is a string, a boolean or a list of strings. A nested mapping holds the tags of that field."""

Mode: TypeAlias = Literal["replace", "append", "view"]
Moment: TypeAlias = datetime | date | str

MODES: tuple[Mode, ...] = get_args(Mode)
LEGAL_BASES = (
    "consent",
    "contract",
    "legal-obligation",
    "vital-interests",
    "public-task",
    "legitimate-interest",
)
"""Those of GDPR Art. 6(1), from (a) to (f)."""
_BY_SINGULAR = {basis.removesuffix("s"): basis for basis in LEGAL_BASES}
PLACES = {
    "rows": "current rows",
    "old_files": "old files",
    "deleted_rows": "deleted rows",
    "dropped_columns": "dropped columns",
    "statistics": "statistics",
    "object_versions": "object versions",
    "old_records": "old records",
    "names": "names of files",
}
"""What reports call each kind of place in which a search finds somebody."""


class Name(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name.lstrip('/')}"


class StatedTag(NamedTuple):
    key: str
    value: str
    field: str | None


def name_of(named: Named) -> Name:
    """Split at the first slash, or in a URL at the first one after the host."""
    if isinstance(named, os.PathLike):
        return Name("file", os.path.abspath(named))
    parts: Sequence[object] = named if isinstance(named, tuple) else ()
    if isinstance(named, str):
        if named.startswith("file:///"):
            parts = ("file", named.removeprefix("file://"))
        elif match := re.fullmatch(r"([^/]+://[^/]+|[^/]+(?=/[^/]))/(.+)", named):
            parts = match.groups()
    match parts:
        case (str(namespace), str(name)) if namespace.strip() and name.strip("/ "):
            return Name(namespace, name)
    raise ValueError(
        f"{named!r} is not NAMESPACE/NAME, such as 'warehouse/crm.customers', 's3://lake/events' "
        "or 'file:///srv/export.csv'"
    )


def names_of(datasets: Named | Iterable[Named]) -> list[Name]:
    """Return the names of one dataset or of many. A `(namespace, name)` pair has to be inside a list."""
    if isinstance(datasets, str | os.PathLike):
        return [name_of(datasets)]
    return [name_of(dataset) for dataset in datasets]


def text_of(value: object, what: str) -> str | None:
    """Return the string stripped, or None if it is blank."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {type(value).__name__}")
    return (value or "").strip() or None


@lru_cache(maxsize=256)
def valid_basis(spelling: str | None) -> str | None:
    """Return the basis of Art. 6(1) that is meant, in its one spelling."""
    return _BY_SINGULAR.get(re.sub(r"[-_\s]+", "-", (spelling or "").strip().lower()).removesuffix("s"))


def legal_basis_of(value: str | None) -> str | None:
    if text_of(value, "legal_basis") and not valid_basis(value):
        raise ValueError(f"{value!r} is not a legal basis of GDPR Art. 6(1): use one of {', '.join(LEGAL_BASES)}")
    return valid_basis(value)


def mode_of(mode: Mode | None) -> Mode | None:
    if mode is not None and mode not in MODES:
        raise ValueError(f"{mode!r} is not a write mode: use one of {', '.join(MODES)}")
    return mode


def tags_of(tags: Tags, field: str | None = None) -> list[StatedTag]:
    if not isinstance(tags, Mapping):
        raise TypeError(f"tags must be a mapping, such as {{'subject_type': 'customer'}}, not {tags!r}")
    found = []
    for key, given in tags.items():
        if not text_of(key, "a tag's key"):
            raise ValueError("a tag's key is blank")
        if isinstance(given, Mapping) and field is None:
            found += tags_of(given, field=key)
            continue
        for value in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(value, str | int) or not str(value).strip():
                raise ValueError(f"the tag {key!r} needs a string or a boolean as its value, not {value!r}")
            found.append(StatedTag(key, str(value).lower() if isinstance(value, bool) else str(value), field))
    return found


def moment_of(value: Moment, what: str) -> datetime:
    """Return the moment in UTC. No zone means UTC, and a date means its midnight."""
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be a time such as 2026-03-01T09:30:00Z, not {value!r}") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def seconds_of(interval: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd])", interval)
    if not found or not float(found[1]):
        raise ValueError(f"{interval!r} is not an interval such as 30s, 5m or 1h")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]]


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def digest(*values: object) -> str:
    """Return a short hash of the values, by which a change in them shows. Their `repr` must be the same in each run."""
    return hashlib.blake2b(repr(values).encode(), digest_size=10).hexdigest()
