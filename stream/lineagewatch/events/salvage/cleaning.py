"""Makes the copy of a rejected event that may be kept: no SQL, no credentials, and nothing that is not read.

Only what the shapes below list is kept, so whatever they do not know stays out."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lineagewatch.common.text import printable
from lineagewatch.events.envelope import CLEANED, MAX_NAME_LENGTH, DatasetFacets, JobFacets, RunFacets, is_quotable_time
from lineagewatch.events.names import dataset_name, split_namespace
from lineagewatch.events.salvage.remains import FACET_LISTS, Json, Remains

#: In `leftOut`: the copy was made of a part of the record, so it cannot be laid over it.
UNPARSED = "what could not be parsed"

_MOST_CHARACTERS = 100_000
_DEEPEST = 24
# As in a URL, also with a slash or an @ in the password, and as Oracle writes it.
_LOGIN = re.compile(r"(?<=://)[^/@:\s]*+:[^\s@]{0,300}+(?:@[^/@\s]*+(?=@))*+@|(?<=:)[^\s:/@]++/[^\s/@]++@")
_SECRET = re.compile(r"(?i)((?:password|passwd|pwd|secret|token|key|sig|signature|credential)=)[^;&]*")
_PARTITION_VALUE = re.compile(r"=[^/]*")

_ABSENT = object()


def _text(value: str) -> str:
    return _SECRET.sub(r"\1", _LOGIN.sub("", value))


def _namespace(value: str) -> str:
    return "/".join(filter(None, split_namespace(_text(value))))


def _time(value: str) -> str | None:
    return value if is_quotable_time(value) else None


def _word(value: str) -> str | None:
    return value if re.fullmatch(r"[\w.-]{0,40}", value) else None


def _url(value: str) -> str:
    return _text(value).partition("?")[0]


# An object lists its members, where "*" is any other. A list has one shape for its items. A function cleans a scalar.
Shape = dict[str, "Shape"] | list["Shape"] | Callable[[str], str | None]


def _texts(keys: str, **others: Shape) -> dict[str, Shape]:
    return {**dict.fromkeys(keys.split(), _text), **others}


_NAMED = _texts("name", namespace=_namespace)
_TYPED = _texts("type", **_NAMED)
_SOURCE = _texts("field", transformations=[_texts("type masking")], **_NAMED)
_ENTRY: dict[str, Shape] = {**_TYPED, "inputs": [_TYPED], "fields": {"*": {"inputs": [_TYPED]}}}
_COLUMN = _texts("name type")
_COLUMN["fields"] = [_COLUMN]
_REQUEST = _texts("requestId", requestedAt=_time)
# Each must list every member that its reader uses, or a copy would lack that and not say so.
_FACETS: dict[str, Shape] = {
    "tags": _texts("_deleted", tags=[_texts("key value field source")]),
    "ownership": {"owners": [_texts("name")]},
    "datasetType": _texts("datasetType subType"),
    "symlinks": {"identifiers": [_TYPED]},
    "schema": {"fields": [_COLUMN]},
    "dataQualityAssertions": {"assertions": [_texts("assertion column success")]},
    "version": _texts("datasetVersion"),
    "lifecycleStateChange": {"lifecycleStateChange": _word, "previousIdentifier": _NAMED},
    "columnLineage": {"fields": {"*": _texts("transformationType", inputFields=[_SOURCE])}, "dataset": [_SOURCE]},
    "lineage": {**_ENTRY, "entries": [_ENTRY]},
    "storage": _texts("storageLayer fileFormat"),
    "catalog": _texts("framework type"),
    "processing": _texts("purpose legal_basis"),
    "jobType": _texts("processingType integration jobType"),
    "parent": {"run": _texts("runId"), "job": _texts("namespace name")},
    "dbt_run": _texts("full_refresh"),
    "lineagewatch_erasure": _texts("declared", requests=[_REQUEST], **_REQUEST),
    "lineagewatch_write": {"mode": _word},
    "lineagewatch_purge": {"before": _time},
}
_READ_FACETS = frozenset(
    name for facets in (DatasetFacets, JobFacets, RunFacets) for name in facets.__struct_encode_fields__
)
#: The facets that are read, and of which a copy keeps nothing.
WITHHELD_FACETS = _READ_FACETS.difference(_FACETS)


def _event_shape(facets: dict[str, Shape]) -> dict[str, Shape]:
    dataset: Shape = {**_NAMED, **dict.fromkeys(FACET_LISTS, facets)}
    return {
        "eventTime": _time,
        "eventType": _word,
        "producer": _url,
        "schemaURL": _url,
        "run": _texts("runId", facets=facets),
        "job": _texts("namespace name", facets=facets),
        "dataset": dataset,
        "inputs": [dataset],
        "outputs": [dataset],
    }


_WITH_FACETS, _WITHOUT_FACETS = _event_shape(_FACETS), _event_shape({})
_WITHOUT_DATASETS = {key: shape for key, shape in _WITHOUT_FACETS.items() if key not in ("inputs", "outputs")}


def cleaned(remains: Remains, of: str) -> tuple[bytes, bool]:
    """Return the copy, and whether it lacks anything that is read. Junk has no copy.

    A copy that does says so itself, with `of` as the record that it stands for. The decoder refuses it.
    """
    if not remains.events:
        return b"", True
    for shape in (_WITH_FACETS, _WITHOUT_FACETS, _WITHOUT_DATASETS):
        cleaner = _Cleaner()
        with suppress(_TooLarge):
            copy = cleaner.clean(remains.events[0], shape, "", 0)
            left_out = cleaner.left_out | ({"inputs", "outputs"} - shape.keys())
            if not remains.whole:
                left_out.add(UNPARSED)
            if left_out:
                copy[CLEANED] = {"of": of, "leftOut": sorted(left_out)}
            return json.dumps(copy).encode(), bool(left_out)
    return b"", True


class _TooLarge(Exception):
    pass


class _Cleaner:
    """Copies what a shape lists, and notes the keys under which something that is read was dropped or changed."""

    def __init__(self) -> None:
        self.left_out: set[str] = set()
        self._room = _MOST_CHARACTERS

    def clean(self, value: Any, shape: Shape, key: str, depth: int) -> Any:
        self._room -= len(key) + 8 + (min(len(value), MAX_NAME_LENGTH) if isinstance(value, str) else 0)
        if self._room < 0:
            raise _TooLarge
        kept: Any = None
        if isinstance(value, dict) and isinstance(shape, dict) and depth < _DEEPEST:
            return self._object(value, shape, key, depth + 1)
        if isinstance(value, list) and isinstance(shape, list):
            return [self.clean(item, shape[0], key, depth) for item in value]
        if callable(shape) and isinstance(value, bool | int):
            return value
        if callable(shape) and isinstance(value, str) and len(value) <= MAX_NAME_LENGTH:
            kept = shape(printable(value))
        if kept != value:
            self.left_out.add(key)
        return kept

    def _object(self, value: Json, shape: dict[str, Shape], key: str, depth: int) -> Json:
        kept = {}
        for name, member in value.items():
            if name in shape:
                kept[name] = self.clean(member, shape[name], name, depth)
            elif "*" in shape and _text(name) == name and len(name) <= MAX_NAME_LENGTH:
                self._room -= len(name)
                kept[name] = self.clean(member, shape["*"], key, depth)
            elif "*" in shape:
                self.left_out.add(key)
            elif key in FACET_LISTS and name in _READ_FACETS:
                self.left_out.add(name)
        if shape.get("namespace") is _namespace and (name := _without_partition_values(kept)) != kept.get("name"):
            kept["name"] = name
            self.left_out.add("name")
        return kept


def _without_partition_values(dataset: Json) -> Any:
    """Return the dataset's name without the values that select a part of it, which can be a person's key."""
    namespace, name = dataset.get("namespace"), dataset.get("name")
    if not isinstance(name, str) or "=" not in name:
        return name
    is_part = not isinstance(namespace, str) or dataset_name(namespace, name)[1]
    return _PARTITION_VALUE.sub("=", name) if is_part else name


def mended(original: Any, copy: Any, edited: Any) -> Any:
    """Return the original with what differs between the copy and the edited copy. What the copy lacks stays.

    Raises ValueError where it is not clear which part of the original a change belongs to.
    """
    if edited == copy:
        return original
    if all(isinstance(value, dict) for value in (original, copy, edited)):
        kept = {key: value for key, value in original.items() if key in edited or key not in copy}
        changed = {key: mended(original.get(key), copy.get(key, _ABSENT), value) for key, value in edited.items()}
        return {key: value for key, value in (kept | changed).items() if key != CLEANED}
    if all(isinstance(value, list) for value in (original, copy, edited)):
        return _mended_list(original, copy, edited)
    if original and (isinstance(original, dict | list) or isinstance(edited, dict | list)):
        raise ValueError("it replaces a part of the event that the copy does not show whole")
    return edited


def _mended_list(original: list[Any], copy: list[Any], edited: list[Any]) -> list[Any]:
    """Pair the items that were not touched, wherever they stand now, and then the others in their order."""
    places: dict[str, list[int]] = {}
    for place, item in reversed(list(enumerate(copy))):
        places.setdefault(_key(item), []).append(place)
    found = [same.pop() if (same := places.get(_key(item))) else None for item in edited]
    others = sorted((place for same in places.values() for place in same), reverse=True)
    if others and found.count(None) not in (0, len(others)):
        raise ValueError("it both changes items of a list and adds or removes some")
    items = []
    for item, known in zip(edited, found, strict=True):
        source = others.pop() if known is None and others else known
        items.append(item if source is None else mended(original[source], copy[source], item))
    return items


def _key(item: Any) -> str:
    return json.dumps(item, sort_keys=True)
