"""Reads facts from the facts topic."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from lineagewatch.common.clock import Clock
from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import Fact, Gap
from lineagewatch.events.records import UnreadableRecord, unpack
from lineagewatch.kafka.ledger import SOURCE_HEADER, Ledger, read_source
from lineagewatch.kafka.port import Header, Log, LogRecord, PartitionEnd

_BATCH_BYTES = 8_000_000
_BATCH_RECORDS = 2000


@dataclass
class Batch:
    offset: int  # the next to read
    facts: list[Fact] = field(default_factory=list)
    oldest: float | None = None  # when the first of its events reached Kafka, in seconds since 1970


class FactsReader:
    """Reads the facts topic from an offset, keeps the ledger, and adds a Gap for whatever is missing."""

    def __init__(self, kafka: Log, clock: Clock, offset: int, ledger: Ledger) -> None:
        self.offset = offset
        self.ledger = ledger
        self._clock = clock
        self._topic = kafka.connection.facts_topic
        self._reader = kafka.partition_reader(self._topic, offset)

    def close(self) -> None:
        self._reader.close()

    def read(self, wait: float) -> Batch | None:
        """Return what has arrived, up to a few megabytes, or None if nothing did within `wait` seconds."""
        batch, size = Batch(self.offset), 0
        for _ in range(_BATCH_RECORDS):
            if size > _BATCH_BYTES or (polled := self._reader.poll(wait)) is None:
                break
            wait = 0
            if isinstance(polled, PartitionEnd):
                self._skip_to(batch, polled.offset)
            else:
                size += len(polled.value or b"")
                self._take(batch, polled)
        if batch.offset == self.offset:
            return None
        self.offset = batch.offset
        return batch

    def _skip_to(self, batch: Batch, offset: int) -> None:
        if offset <= batch.offset:
            return
        # Only a copy made in transactions has offsets without records.
        low = self._reader.first_offset()
        if low > batch.offset:
            problem = f"{self._topic}: the records before offset {low} were deleted before this replica read them"
            batch.facts.append(Gap(self._clock.now(), f"facts-cut:{low}", problem))
        batch.offset = offset

    def _take(self, batch: Batch, record: LogRecord) -> None:
        offset, value = record.offset, record.value or b""
        if offset < batch.offset:
            raise UserError(f"{self._topic} went back from offset {batch.offset} to {offset}: it has lost records")
        self._skip_to(batch, offset)
        batch.offset = offset + 1
        try:
            batch.facts += unpack(value)
            batch.facts += self._gaps(record.headers)
        except (UnreadableRecord, msgspec.DecodeError) as error:
            place = f"{self._topic}, offset {offset}"
            if value.startswith(b'{"version":'):
                raise UserError(f"{place}: {error}") from None
            # Somebody else's record. No release will ever read it, so stopping would be for good.
            batch.facts.append(
                Gap(self._clock.now(), f"unreadable:{offset}", f"{place} holds no facts, and was skipped")
            )
        if batch.facts:
            batch.oldest = min(record.timestamp, batch.oldest or record.timestamp)

    def _gaps(self, headers: Iterable[Header]) -> list[Gap]:
        sources = (read_source(header.value) for header in headers if header.name == SOURCE_HEADER)
        return [gap for source in sources for gap in self.ledger.enter(source)]
