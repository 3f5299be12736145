"""Decodes the facts of a record so that events which repeat their inputs or outputs share those objects.

A job says the same in run after run. Building, hashing and freeing it each time would be a third of a rebuild.
"""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from lineagewatch.common.cache import BoundedCache
from lineagewatch.events.facts import Fact, JobFact, Mention, OtherFact

_CACHE_BYTES = 4 * 1024 * 1024  # of JSON; the objects take about five times as much
_NONE = Raw(b"[]")


class _JobFactWithRawMentions(JobFact, frozen=True, tag="job"):
    inputs: Raw = _NONE  # type: ignore[assignment]
    outputs: Raw = _NONE  # type: ignore[assignment]


class _Record(Struct):
    facts: list[_JobFactWithRawMentions | OtherFact]


_decode_record = msgspec.json.Decoder(_Record).decode
_decode_mentions = msgspec.json.Decoder(tuple[Mention, ...]).decode
_INPUTS, _OUTPUTS = (JobFact.__struct_fields__.index(name) for name in ("inputs", "outputs"))


class _KnownMentions(BoundedCache[bytes, tuple[Mention, ...]]):
    def __missing__(self, text: bytes) -> tuple[Mention, ...]:
        mentions = _decode_mentions(text)
        self.keep(text, mentions, len(text))
        return mentions


_known = _KnownMentions(_CACHE_BYTES)


def decode_facts(record: bytes) -> list[Fact]:
    """Return the facts of a record as they were written. Raises msgspec.DecodeError."""
    return [_whole(fact) if type(fact) is _JobFactWithRawMentions else fact for fact in _decode_record(record).facts]


def _whole(fact: _JobFactWithRawMentions) -> JobFact:
    fields = list(astuple(fact))
    fields[_INPUTS], fields[_OUTPUTS] = _known[bytes(fact.inputs)], _known[bytes(fact.outputs)]
    return JobFact(*fields)
