"""Reads the facts topic, and keeps track of which events it accounts for."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.facts import Correction, Fact, Gap
from lineagewatch.events.records import UnreadableRecord, is_ours, unpack
from lineagewatch.events.redaction.keys import use_keys
from lineagewatch.events.redaction.redactor import Redactor
from lineagewatch.kafka.archive import WholeLogReader
from lineagewatch.kafka.port import Log, LogRecord, PartitionEnd

SOURCE_HEADER = "lineagewatch-source-1"

_BATCH_BYTES = 8_000_000
_BATCH_RECORDS = 2000


class Span(Struct, frozen=True, array_like=True):
    """Every event of the partition from `start` to before `end` is in the log."""

    partition: int
    start: int
    end: int
    resumed: bool  # An earlier span should exist.


class EventRange(Struct, frozen=True):
    topic: str
    topic_id: str
    spans: list[Span]


read_source = msgspec.json.Decoder(EventRange).decode


class Ledger(Struct):
    """Knows which events the facts log accounts for.

    Ingest says in a header which offsets of the lineage topic each record stands for. Whoever reads the log can thus
    tell how far it reaches and where it has holes, with no trust in a consumer group's offsets.
    """

    #: By topic id and partition, the offset after the last event accounted for.
    reached: dict[str, dict[int, int]] = {}

    def enter_headers(self, headers: Iterable[tuple[str, bytes | None]]) -> list[Gap]:
        """Take in a record's headers, and return the holes that they show. Raises msgspec.DecodeError."""
        sources = (read_source(value or b"") for name, value in headers if name == SOURCE_HEADER)
        return [gap for source in sources for gap in self.enter(source)]

    def enter(self, source: EventRange) -> Iterator[Gap]:
        """Take in what a record stands for, and yield the holes that it shows. Entering one again changes nothing."""
        topic, topic_id = source.topic, source.topic_id
        if topic_id not in self.reached:
            if self.reached:
                yield Gap(
                    wall_clock(),
                    f"replaced:{topic_id}",
                    f"the lineage topic was recreated or replaced (now {topic}, id {topic_id}): "
                    "events that the old one still held unread are lost",
                )
            self.reached[topic_id] = {}
        reached = self.reached[topic_id]
        for span in source.spans:
            known = reached.get(span.partition)
            place, name = f"{topic}, partition {span.partition}", f"{topic_id}:{span.partition}:{span.start}"
            if known is not None and span.start > known:
                cause = "expired or were skipped before they were read"
                yield Gap(wall_clock(), name, f"{place}: offsets {known} to {span.start - 1} {cause}")
            elif known is None and span.resumed and span.start:
                cause = "were read once, but the facts topic does not hold them: it was recreated or cut"
                yield Gap(wall_clock(), name, f"{place}: the events before offset {span.start} {cause}")
            reached[span.partition] = max(span.end, known or 0)

    def lag(self, topic_id: str, partitions: dict[int, range]) -> int:
        """Return how many of those offsets are not accounted for."""
        reached = self.reached.get(topic_id, {})
        # Until ingest has spoken of a topic that replaces another, the gap is not on record.
        unannounced = bool(self.reached) and topic_id not in self.reached
        lags = (offsets.stop - reached.get(partition, offsets.start) for partition, offsets in partitions.items())
        return max(sum(lag for lag in lags if lag > 0), unannounced)


def facts_in(
    value: bytes, headers: Iterable[tuple[str, bytes | None]], ledger: Ledger, topic: str, offset: int
) -> list[Fact]:
    """Return a record's facts, and a Gap for each hole that it shows. Raises UserError if it is ours and unreadable."""
    try:
        return [*unpack(value), *ledger.enter_headers(headers)]
    except (UnreadableRecord, msgspec.DecodeError) as error:
        place = f"{topic}, offset {offset}"
        if is_ours(value):
            raise UserError(f"{place}: {error}") from None
        # Somebody else's record. No release will ever read it, so stopping would be for good.
        return [Gap(wall_clock(), f"unreadable:{offset}", f"{place} holds no facts, and was skipped")]


@dataclass
class Batch:
    offset: int  # the next to read
    facts: list[Fact] = field(default_factory=list)
    oldest: float | None = None  # when the first of its events reached Kafka, in seconds since 1970


class FactsReader:
    """Reads the facts log from an offset, keeps the ledger, and adds a Gap for whatever is missing.

    Without the ledger of that offset, it tells only of what the log itself has lost.
    """

    def __init__(self, kafka: Log, offset: int, ledger: Ledger | None) -> None:
        self.offset = offset
        self.ledger, self._keeps_ledger = ledger or Ledger(), ledger is not None
        self._topic = kafka.connection.facts_topic
        self._reader = WholeLogReader(kafka, offset)

    def close(self) -> None:
        self._reader.close()

    def read(self, wait: float, end: float = math.inf, most: int = _BATCH_RECORDS) -> Batch | None:
        """Return what has arrived, up to a few megabytes, or None if nothing did within `wait` seconds."""
        batch, size = Batch(self.offset), 0
        for _ in range(most):
            if size > _BATCH_BYTES or batch.offset >= end or (polled := self._reader.poll(wait)) is None:
                break
            wait = 0
            if isinstance(polled, PartitionEnd):
                batch.offset = max(batch.offset, polled.offset)
            else:
                size += len(polled.value or b"")
                self._take(batch, polled)
        if batch.offset == self.offset:
            return None
        self.offset = batch.offset
        return batch

    def _take(self, batch: Batch, record: LogRecord) -> None:
        offset, headers = record.offset, record.headers if self._keeps_ledger else ()
        if offset < batch.offset:
            raise UserError(f"{self._topic} went back from offset {batch.offset} to {offset}: it has lost records")
        batch.offset = offset + 1
        batch.facts += facts_in(record.value or b"", headers, self.ledger, self._topic, offset)
        if batch.facts:
            batch.oldest = min(record.timestamp, batch.oldest or record.timestamp)


def redactions_in(value: bytes | None) -> list[Correction]:
    """Return the redactions that one value of the facts topic holds."""
    try:
        return [fact for fact in unpack(value or b"") if isinstance(fact, Correction) and fact.removed]
    except UnreadableRecord:
        return []


def read_redactor(kafka: Log) -> Redactor:
    """Return the estate's redactor, with the keys of the settings. Raises Unavailable.

    It only changes while every process is stopped. The topic's first record has it, also once older ones are archived.
    """
    use_keys(kafka.connection)
    topic = kafka.connection.facts_topic
    with closing(kafka.partition_reader(topic, 0)) as reader:
        if (first := reader.poll(kafka.connection.timeouts.patience)) is None:
            raise Unavailable(f"cannot read the first record of {topic}")
        return Redactor(() if isinstance(first, PartitionEnd) else redactions_in(first.value))
