"""Parses the outer form of an OpenLineage event. Facets stay raw here, so that one bad facet spoils nothing else."""

import json
import re
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw, Struct

from lineagewatch.common.times import DAY, format_time, parse_time
from lineagewatch.events.names import dataset_name, is_path

MAX_EVENT_BYTES = 32 * 1024 * 1024
MAX_NESTING = 500
# Each of these takes far more memory than the few bytes that spell it.
MAX_OBJECTS_AND_LISTS = 2_000_000
MAX_DATASETS = 50_000
MAX_NAME_LENGTH = 4096

#: The key by which the rejected topic's copy of an event says that it lacks evidence.
CLEANED = "lineagewatch_cleaned"

ABSENT = Raw()

# One short word, or digits with the signs, months, days and zones of a time.
_LIKE_A_TIME = re.compile(
    r"[a-z]{0,10}|(?:[\d\s:.,/+\[\]-]|[tz]|[ap]m|utc|gmt|[a-z]{1,2}[sde]t\b|(?:europe|america|asia|africa)/[a-z_]++"
    r"|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}+)*+",
    re.IGNORECASE | re.ASCII,
)

# Confluent's wire format: 0 and a schema's number, or 1 and its GUID. No JSON starts with either byte.
_FRAME_BYTES = {b"\0": 5, b"\1": 17}
_JSON_OBJECT = re.compile(rb"[ \t\r\n]*\{")


class Rejected(Exception):
    """The event cannot be used. `field` is the path of the value at fault, or "" for the whole.

    `names_more` says that lineage was lost beside what the event's own bytes show.
    """

    def __init__(self, reason: str, field: str = "", names_more: bool = False) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.reason = reason
        self.field = field
        self.names_more = names_more


class SkippedFacet(Rejected):
    """The event counts, and is a hole all the same, for `field` is a facet that could not be read."""


class DatasetFacets(Struct, gc=False, omit_defaults=True):
    tags: Raw = ABSENT
    ownership: Raw = ABSENT
    datasetType: Raw = ABSENT
    symlinks: Raw = ABSENT
    schema: Raw = ABSENT
    dataQualityAssertions: Raw = ABSENT
    version: Raw = ABSENT
    lifecycleStateChange: Raw = ABSENT
    dbt_model: Raw = ABSENT
    columnLineage: Raw = ABSENT
    subset: Raw = ABSENT
    lineagewatch_erasure: Raw = ABSENT
    lineagewatch_write: Raw = ABSENT
    lineage: Raw = ABSENT
    storage: Raw = ABSENT
    catalog: Raw = ABSENT
    icebergCommitReport: Raw = ABSENT
    icebergScanReport: Raw = ABSENT
    lineagewatch_inspection: Raw = ABSENT
    lineagewatch_probe: Raw = ABSENT
    lineagewatch_purge: Raw = ABSENT
    lineagewatch_roster: Raw = ABSENT
    lineagewatch_search: Raw = ABSENT
    lineagewatch_sweep: Raw = ABSENT


class JobFacets(Struct, gc=False, omit_defaults=True):
    processing: Raw = ABSENT
    tags: Raw = ABSENT
    ownership: Raw = ABSENT
    jobType: Raw = ABSENT
    lineage: Raw = ABSENT
    sourceCodeLocation: Raw = ABSENT
    sql: Raw = ABSENT


class RunFacets(Struct, gc=False, omit_defaults=True):
    parent: Raw = ABSENT
    tags: Raw = ABSENT
    dbt_run: Raw = ABSENT
    cordata_provenance: Raw = ABSENT
    extractionError: Raw = ABSENT
    environment: Raw = msgspec.field(default=ABSENT, name="environment-properties")


class RawDataset(Struct, gc=False, omit_defaults=True):
    namespace: Any = None
    name: Any = None
    facets: DatasetFacets | None = None
    inputFacets: DatasetFacets | None = None
    outputFacets: DatasetFacets | None = None


class RawJob(Struct, gc=False, omit_defaults=True):
    namespace: Any = None
    name: Any = None
    facets: JobFacets | None = None


class RawRun(Struct, gc=False, omit_defaults=True):
    runId: Any = None
    facets: RunFacets | None = None


class Envelope(Struct, gc=False, omit_defaults=True):
    eventTime: Any = None
    eventType: Any = None
    producer: Any = None
    run: RawRun | None = None
    job: RawJob | None = None
    dataset: RawDataset | None = None
    inputs: list[RawDataset | None] | None = None
    outputs: list[RawDataset | None] | None = None
    lineagewatch_unsent: Raw = ABSENT
    lineagewatch_cleaned: Raw = ABSENT


NO_DATASET_FACETS = DatasetFacets()
NO_JOB_FACETS = JobFacets()
NO_RUN_FACETS = RunFacets()

read_event = msgspec.json.Decoder(Envelope).decode

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_SURROGATE = re.compile("[\ud800-\udfff]")


def check_limits(raw: bytes) -> None:
    if len(raw) > MAX_EVENT_BYTES:
        raise Rejected(f"the event has {len(raw):,} bytes, and the limit is {MAX_EVENT_BYTES:,}")
    # `replace` finds sparse bytes several times as fast as `count` does.
    if len(raw) - len(raw.replace(b"{", b"").replace(b"[", b"")) > MAX_NESTING:
        brackets = _STRING.sub(b"", raw).translate(None, _NOT_BRACKETS)
        if (count := len(brackets) // 2) > MAX_OBJECTS_AND_LISTS:
            raise Rejected(f"the event has {count:,} objects and lists, and the limit is {MAX_OBJECTS_AND_LISTS:,}")
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            raise Rejected(f"the JSON is nested more than {MAX_NESTING} levels deep")


def repair(raw: bytes, skipped: list[str]) -> bytes:
    """Rewrite the event so that the strict parser takes it, or raise Rejected with the field at fault.

    Stray bytes and lone surrogates are spelled out, NaN becomes null, and facet lists of the wrong type go.
    """
    event = parse_leniently(raw)
    if not isinstance(event, dict):
        raise Rejected("not a JSON object")
    for key in ("run", "job", "dataset"):
        _repair_holder(event.get(key), key, skipped)
    for key in ("inputs", "outputs"):
        datasets = event.get(key)
        if not isinstance(datasets, list | None):
            raise Rejected("not a list", key)
        for index, dataset in enumerate(datasets or ()):
            _repair_holder(dataset, f"{key}[{index}]", skipped)
    text = json.dumps(event, ensure_ascii=False)
    return _SURROGATE.sub(lambda match: f"\\\\u{ord(match[0]):04x}", text).encode()


def parse_leniently(raw: bytes) -> Any:
    """Parse JSON that may hold stray bytes, control characters and NaN, or raise Rejected."""
    try:
        text = raw.decode("utf-8-sig", "surrogateescape")
        return json.loads(text, strict=False, parse_constant=lambda _: None, parse_int=_number, parse_float=_number)
    except json.JSONDecodeError as error:
        raise Rejected(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None


def _number(digits: str) -> int | str:
    """Keep a long or fractional number as text, which has no range to overflow."""
    return int(digits) if len(digits) < 18 and digits.lstrip("-").isdigit() else digits


def _repair_holder(holder: object, path: str, skipped: list[str]) -> None:
    if holder is None:
        return
    if not isinstance(holder, dict):
        raise Rejected("not a JSON object", path)
    for key in ("facets", "inputFacets", "outputFacets"):
        if not isinstance(holder.get(key), dict | None):
            del holder[key]
            skipped.append(key)


def identity_of(holder: RawJob | RawDataset, path: str, index: int | None = None) -> tuple[str, str]:
    """Return the namespace and name of the job or dataset at this place in the event, or raise Rejected."""
    namespace, name = holder.namespace, holder.name
    if type(namespace) is not str or not namespace.strip():
        field, reason = "namespace", "missing, empty or not text"
    elif type(name) is not str or not (name.strip() or _is_bucket_root(holder)):
        field, reason = "name", "missing, empty or not text"
    elif len(namespace) + len(name) > MAX_NAME_LENGTH:
        field, reason = "name", f"with its namespace, longer than {MAX_NAME_LENGTH:,} characters"
    else:
        return namespace, name
    raise Rejected(reason, f"{path}.{field}" if index is None else f"{path}[{index}].{field}")


def _is_bucket_root(holder: RawJob | RawDataset) -> bool:
    if not isinstance(holder, RawDataset) or holder.name or len(holder.namespace) > MAX_NAME_LENGTH:
        return False
    return is_path(dataset_name(holder.namespace, "")[0])


def time_of(event: Envelope, wall_clock: int) -> int:
    """Return the event's time, or raise Rejected."""
    if not isinstance(event.eventTime, str):
        raise Rejected("missing or not text", "eventTime")
    try:
        time = parse_time(event.eventTime)
    except ValueError as error:
        reason = str(error) if is_quotable_time(event.eventTime) else "not a time such as 2026-03-02T10:00:00Z"
        raise Rejected(reason, "eventTime") from None
    if time > wall_clock + DAY:
        raise Rejected(f"{format_time(time)} is more than 24 hours ahead of the clock", "eventTime")
    return time


def is_quotable_time(text: str) -> bool:
    """Tell whether a text was meant as a time. Anything else in a time's place may be SQL or a secret."""
    return len(text) <= 60 and bool(_LIKE_A_TIME.fullmatch(text))


def is_framed(value: bytes) -> bool:
    return value[:1] in _FRAME_BYTES


def unframed(value: bytes) -> bytes:
    """Return the JSON in a framed value, and any other value as it is. Raises Rejected if a frame holds no JSON.

    The frame is what a Schema Registry's serializer puts before a value. The registry is never asked.
    """
    if (size := _FRAME_BYTES.get(value[:1])) is None:
        return value
    if not _JSON_OBJECT.match(value, size):
        raise Rejected(
            "the value starts like a Schema Registry frame, and no JSON object follows: Avro and Protobuf "
            "are not read, so publish with the JSON Schema serializer, or as plain JSON in UTF-8"
        )
    return value[size:]
