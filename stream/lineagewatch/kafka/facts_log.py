"""From the records of the facts topic to facts."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from confluent_kafka import KafkaError, Message, TopicPartition

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.facts import Fact, Gap
from lineagewatch.events.records import UnreadableRecord, unpack
from lineagewatch.kafka.clients import new_consumer, words
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.ledger import SOURCE_HEADER, Ledger, read_source

log = logging.getLogger(__name__)

_BATCH_BYTES = 4_000_000
_BATCH_RECORDS = 2000


@dataclass
class Batch:
    offset: int  # the next to read
    facts: list[Fact] = field(default_factory=list)
    oldest: float | None = None  # when the first of its events reached Kafka, in seconds since 1970


class FactsReader:
    """Reads the facts topic from an offset, keeps the ledger, and adds a Gap for whatever is missing."""

    def __init__(self, connection: Connection, offset: int, ledger: Ledger) -> None:
        self.offset = offset
        self.ledger = ledger
        self._topic = connection.facts_topic
        self._consumer = new_consumer(connection, "reader", **{"enable.partition.eof": True, "check.crcs": True})
        self._consumer.assign([TopicPartition(self._topic, 0, offset)])

    def close(self) -> None:
        self._consumer.close()

    def read(self, wait: float) -> Batch | None:
        """What has arrived, up to a few megabytes. None if nothing did within `wait` seconds."""
        batch, size = Batch(self.offset), 0
        for _ in range(_BATCH_RECORDS):
            if size > _BATCH_BYTES or (message := self._consumer.poll(wait)) is None:
                break
            wait = 0
            if error := message.error():
                self._take_error(batch, error, message.offset() or 0)
            else:
                size += len(message)
                self._take(batch, message)
        if batch.offset == self.offset:
            return None
        self.offset = batch.offset
        return batch

    def _take_error(self, batch: Batch, error: KafkaError, offset: int) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._skip_to(batch, offset)
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED or error.fatal():
            raise UserError(f"cannot read {self._topic}: {words(error)}")
        else:
            log.debug("the facts reader will try again", extra={"error": words(error)})

    def _skip_to(self, batch: Batch, offset: int) -> None:
        if offset <= batch.offset:
            return
        # Only a copy made in transactions has offsets without records.
        low = self._consumer.get_watermark_offsets(TopicPartition(self._topic, 0), 30)[0]
        if low > batch.offset:
            problem = f"{self._topic}: the records before offset {low} were deleted before this replica read them"
            batch.facts.append(Gap(wall_clock(), f"facts-cut:{low}", problem))
        batch.offset = offset

    def _take(self, batch: Batch, message: Message) -> None:
        offset, value = message.offset() or 0, message.value() or b""
        if offset < batch.offset:
            raise UserError(f"{self._topic} went back from offset {batch.offset} to {offset}: it has lost records")
        self._skip_to(batch, offset)
        batch.offset = offset + 1
        headers: Any = message.headers() or ()
        try:
            batch.facts += unpack(value)
            batch.facts += self._gaps(headers)
        except (UnreadableRecord, msgspec.DecodeError) as error:
            place = f"{self._topic}, offset {offset}"
            if value.startswith(b'{"version":'):
                raise UserError(f"{place}: {error}") from None
            # Somebody else's record. No release will ever read it, so stopping would be for good.
            batch.facts.append(Gap(wall_clock(), f"unreadable:{offset}", f"{place} holds no facts, and was skipped"))
        if batch.facts:
            written = message.timestamp()[1] / 1000
            batch.oldest = min(written, batch.oldest or written)

    def _gaps(self, headers: Iterable[tuple[str, bytes]]) -> list[Gap]:
        sources = (read_source(value) for name, value in headers if name == SOURCE_HEADER)
        return [gap for source in sources for gap in self.ledger.enter(source)]
