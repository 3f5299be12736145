"""Makes aiokafka's fetcher bound a fetch by the bytes that it expands to, and not only by those on the wire."""

import struct
from typing import Any, ClassVar

from aiokafka import ConsumerRecord
from aiokafka.consumer import fetcher
from aiokafka.record.legacy_records import LegacyRecordBatch

from lineagewatch.ingest.batches import RecordBatch, Unread

#: A fetch ends with the record that takes it past this.
FETCH_BYTES = 16 * 2**20

_FRAME = struct.Struct(">qiib")  # offset, length, leader epoch or checksum, format
_BEFORE_LENGTH_COUNTS = 12


class _Batches:
    """Splits one partition's answer into batches. The broker may cut the last one short."""

    def __init__(self, raw: bytes | None) -> None:
        self._rest = memoryview(raw or b"")

    def size_in_bytes(self) -> int:
        return len(self._rest)

    def has_next(self) -> bool:
        return len(self._rest) >= _FRAME.size and len(self._rest) >= self._next_size()

    def next_batch(self) -> Any:
        *_, message_format = _FRAME.unpack_from(self._rest)
        size = self._next_size()
        raw, self._rest = self._rest[:size], self._rest[size:]
        # No client has written the older formats since Kafka 0.11.
        return RecordBatch(raw) if message_format >= 2 else LegacyRecordBatch(bytes(raw), message_format)

    def _next_size(self) -> int:
        _, length, _, _ = _FRAME.unpack_from(self._rest)
        return int(length) + _BEFORE_LENGTH_COUNTS


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    #: What the fetch under way may still take, from all partitions together. The process has one consumer.
    room: ClassVar[int] = FETCH_BYTES
    _partition_records: Any

    def getall(self, max_records: int | None = None) -> list[ConsumerRecord]:
        """Return the partition's next records. Those for which there is no room stay for the next fetch."""
        records: list[ConsumerRecord] = []
        if _FetchResult.room <= 0 or not self.check_assignment(self._topic_partition) or not self.has_more():
            return records
        for record in self._partition_records:
            records.append(record)
            value = record.value
            # Passing over a huge record takes time, in which the consumer sends no heartbeat.
            _FetchResult.room -= value.size if isinstance(value, Unread) else len(value or b"")
            if _FetchResult.room <= 0 or len(records) == max_records:
                self._update_position()
                return records
        self._update_position()
        self._partition_records = None
        return records


def install() -> None:
    """Put these classes in the place of aiokafka's, for the whole process."""
    fetcher.MemoryRecords, fetcher.FetchResult = _Batches, _FetchResult


def begin_fetch() -> None:
    _FetchResult.room = FETCH_BYTES
