"""Packs facts into the values of the facts topic, and unpacks those of every format."""

import re
from collections.abc import Generator, Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from lineagewatch.common.cache import cached_by_size
from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import FACTS_VERSION, Blob, Fact, JobFact, Mention, OtherFact, Piece
from lineagewatch.events.upgrade import upgrade_all

_CACHE_BYTES = 4 * 1024 * 1024  # of JSON; the objects take about five times as much
_NONE = Raw(b"[]")

# Well below the 1 MiB that a broker takes by default.
MAX_RECORD_BYTES = 900_000
_encode = msgspec.json.Encoder().encode
_OPENING = b'{"version":%d,"facts":[' % FACTS_VERSION
_FRAME_BYTES = 200


class Record(msgspec.Struct):
    version: int
    facts: list[Fact]


class _Versioned(msgspec.Struct):
    version: int


class UnreadableRecord(UserError):
    """A value of the facts topic that this release cannot read."""


def pack(facts: Iterable[Fact], limit: int = MAX_RECORD_BYTES) -> Iterator[bytes]:
    """Yield values of at most `limit` bytes, to be sent in order. Each blob is written once."""
    parts: list[bytes] = []
    size = _FRAME_BYTES
    for part in _encoded(facts, limit):
        if size + len(part) >= limit and parts:
            yield _record(parts)
            parts, size = [], _FRAME_BYTES
        parts.append(part)
        size += len(part) + 1
    if parts:
        yield _record(parts)


def pack_with_last(facts: Iterable[Fact], limit: int) -> tuple[list[bytes], bytes]:
    """Return the values but the last, and the last. There is one even without facts, so that it can carry a header."""
    *values, last = list(pack(facts, limit)) or [_record([])]
    return values, last


def _record(parts: list[bytes]) -> bytes:
    return _OPENING + b",".join(parts) + b"]}"


def _encoded(facts: Iterable[Fact], limit: int) -> Iterator[bytes]:
    blobs: set[str] = set()
    for fact in facts:
        if type(fact) is Blob:
            if fact.id in blobs:
                continue
            blobs.add(fact.id)
        part = _encode(fact)
        if len(part) + _FRAME_BYTES < limit:
            yield part
            continue
        whole = _record([part])
        name = blake2b(whole, digest_size=16).hexdigest()
        step = (limit - 2 * _FRAME_BYTES) * 3 // 4  # base64 makes four bytes of three
        starts = range(0, len(whole), step)
        for index, start in enumerate(starts):
            yield _encode(Piece(name, index, len(starts), whole[start : start + step]))


class _JobFactWithRawLists(JobFact, frozen=True, tag="job"):
    inputs: Raw = _NONE  # type: ignore[assignment]
    outputs: Raw = _NONE  # type: ignore[assignment]
    notes: Raw = _NONE  # type: ignore[assignment]


class _Record(Struct):
    facts: list[_JobFactWithRawLists | OtherFact]


_decode_record = msgspec.json.Decoder(_Record).decode
# A job says the same in run after run. Building, hashing and freeing that each time would be a third of a rebuild.
_known_mentions = cached_by_size(msgspec.json.Decoder(tuple[Mention, ...]).decode, _CACHE_BYTES)
_notes = cached_by_size(msgspec.json.Decoder(tuple[tuple[str, str], ...]).decode, _CACHE_BYTES)
_VERSION = re.compile(rb',"version":"([^"\\]+)"')  # A text has its quotes escaped, so this is in none.
_LEFT_OUT = "\x01"  # No real version has a control character.
_VERSION_LEFT_OUT = b',"version":' + _encode(_LEFT_OUT)
_INPUTS, _OUTPUTS, _NOTES = map(JobFact.__struct_fields__.index, ("inputs", "outputs", "notes"))


def _decode_facts(record: bytes) -> list[Fact]:
    """Return the facts of a record as they were written. Raises msgspec.DecodeError."""
    return [_whole(fact) if type(fact) is _JobFactWithRawLists else fact for fact in _decode_record(record).facts]


def _whole(fact: _JobFactWithRawLists) -> JobFact:
    fields = list(astuple(fact))
    fields[_INPUTS] = () if fact.inputs is _NONE else _mentions(bytes(fact.inputs))
    fields[_OUTPUTS] = () if fact.outputs is _NONE else _mentions(bytes(fact.outputs))
    fields[_NOTES] = () if fact.notes is _NONE else _notes(bytes(fact.notes))
    return JobFact(*fields)


def _mentions(raw: bytes) -> tuple[Mention, ...]:
    """Decode a list of mentions. They are looked up without their versions, which are new in each run."""
    if len(parts := _VERSION.split(raw)) == 1:
        return _known_mentions(raw)
    known, versions = _known_mentions(_VERSION_LEFT_OUT.join(parts[::2])), iter(parts[1::2])
    return tuple([replace(one, version=next(versions).decode()) if one.version == _LEFT_OUT else one for one in known])


def unpack(value: bytes) -> list[Fact]:
    """Return the facts of one value in today's format. Pieces stay pieces: the store joins them."""
    try:
        version = FACTS_VERSION if value.startswith(_OPENING) else msgspec.json.decode(value, type=_Versioned).version
        if not 1 <= version <= FACTS_VERSION:
            raise UnreadableRecord(
                f"the record has facts format {version}, and this release reads formats 1 to {FACTS_VERSION}: "
                "upgrade Lineagewatch"
            )
        facts = _decode_facts(value)
        return facts if version == FACTS_VERSION else upgrade_all(facts, version)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableRecord(f"the record holds no facts that this release can read: {error}") from None


def is_ours(value: bytes) -> bool:
    """Tell whether a value is a record of facts, of any format. Readers skip what others put into the topic."""
    return value.startswith(b'{"version":')


def write_facts(facts: Iterable[Fact], file: IO[bytes]) -> None:
    file.writelines(value + b"\n" for value in pack(facts))


def read_facts(path: Path) -> Generator[Fact, None, None]:
    """Yield the facts that `write_facts` wrote."""
    with path.open("rb") as lines:
        for line in lines:
            yield from unpack(line)
