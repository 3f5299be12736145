"""Faust's aiokafka driver, made to hand the agent a whole fetch at a time and to commit only what it finished.

Faust 0.15's own bookkeeping reads aborted transactions, never commits a trailing transaction marker, stalls
after expired offsets, and costs several times more for each event than decoding it does."""

import asyncio
import logging
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, ClassVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    IllegalStateError,
    KafkaError,
    TopicAuthorizationFailedError,
)
from aiokafka.record.legacy_records import LegacyRecordBatch
from faust.transport.drivers import aiokafka as driver

from lineagewatch.ingest.batches import RecordBatch, Unread
from lineagewatch.kafka.facts_log import Span

log = logging.getLogger(__name__)

#: A fetch ends with the record that takes it past this.
FETCH_BYTES = 16 * 2**20

_FRAME = struct.Struct(">qiib")  # offset, length, leader epoch or checksum, format
_BEFORE_LENGTH_COUNTS = 12

# While events flow, the broker holds each answer this long, or until it has so many bytes. That spares the CPU and
# keeps the facts log short. Waiting here instead would take twice as long, since aiokafka fetches ahead.
_LINGER_MS, _FULL_BYTES = 15, 256 * 1024
# Faust drops what is queued when a rebalance starts.
_DROPPED_AFTER = 3
_JUST_NOW = 3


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


@dataclass
class Fetch:
    """The events of some partitions. Nothing more is handed over, or committed, until it is finished."""

    spans: list[Span] = field(default_factory=list)
    events: list[ConsumerRecord] = field(default_factory=list)
    taken: bool = False
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    made: float = field(default_factory=monotonic)

    def finish(self) -> None:
        """Mark that Kafka has all its facts. The agent calls this, from another thread's loop."""
        self.loop.call_soon_threadsafe(self.finished.set)


class _Thread(driver.AIOKafkaConsumerThread):
    logger = logging.getLogger("faust")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rebalances = 0
        self._positions_of = -1
        self._positions: dict[TopicPartition, int] = {}
        self._uncommitted: dict[TopicPartition, int] = {}
        # By partition, the offsets whose facts this worker has written. It outlasts a rebalance, unlike the above.
        self._written: dict[int, range] = {}
        self._committing: asyncio.Task[None] | None = None
        self._open: Fetch | None = None
        self.polled_at = self.failed_at = -float("inf")
        self.failure = ""

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        fetcher.MemoryRecords, fetcher.FetchResult = _Batches, _FetchResult  # for the whole process
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        if wait_ms := self.app.fetch_wait_ms:  # type: ignore[attr-defined]
            consumer._fetch_max_wait_ms = wait_ms
        return consumer

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Skip Faust's check, which would read its own bookkeeping. The watchdog goes by `polled_at`."""

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self._rebalances += 1
        await super().on_partitions_assigned(assigned, generation_id)

    async def on_thread_stop(self) -> None:
        if self._committing:
            await asyncio.wait([self._committing], timeout=1)
        await super().on_thread_stop()

    async def _fetch_records(
        self, consumer: AIOKafkaConsumer, active_partitions: Any, timeout: Any = None, max_records: Any = None
    ) -> Any:
        if not await self._close_last(consumer):
            return {}
        try:
            if self._positions_of != self._rebalances:
                fetch = await self._resume(consumer)
            else:
                _FetchResult.room = FETCH_BYTES
                records = await super()._fetch_records(consumer, active_partitions, timeout, max_records)
                self._linger(consumer, flowing=bool(records))
                fetch = await self._account_for(consumer, records)
        except (TopicAuthorizationFailedError, GroupAuthorizationFailedError):
            raise
        except (KafkaError, IllegalStateError, KeyError) as error:
            log.debug("going back to the committed offsets", extra={"error": repr(error)})
            if self._positions_of == self._rebalances and not self.app.rebalancing:
                self.failed_at, self.failure = monotonic(), f"it cannot fetch: {error!r}"
            self._positions_of = -1
            await asyncio.sleep(0.5)
            return {}
        self.polled_at = monotonic()
        if not fetch.spans or self._positions_of != self._rebalances:
            return {}
        # Any assigned partition can carry it, at an offset that Faust will not take for one it has seen.
        if (place := min(active_partitions, default=None)) is None:  # A rebalance has emptied the set meanwhile.
            self._positions_of = -1
            return {}
        self._open = fetch
        return {place: [ConsumerRecord(place.topic, place.partition, 2**62, 0, 0, None, fetch, None, 0, 0, ())]}

    def _linger(self, consumer: AIOKafkaConsumer, flowing: bool) -> None:
        """Set how long the broker waits with its next answers. After a pause, the first event comes at once."""
        waits = (_LINGER_MS, _FULL_BYTES) if flowing else (consumer._fetch_max_wait_ms, 1)
        consumer._fetcher._fetch_max_wait_ms, consumer._fetcher._fetch_min_bytes = waits

    async def _close_last(self, consumer: AIOKafkaConsumer) -> bool:
        """Commit the last fetch if it is finished, and return whether the agent is free for another."""
        if (fetch := self._open) is None:
            return True
        with suppress(TimeoutError):
            await asyncio.wait_for(fetch.finished.wait(), 0.5)
        current = self._positions_of == self._rebalances
        if not fetch.finished.is_set():
            if fetch.taken or (current and monotonic() - fetch.made < _DROPPED_AFTER):
                return False
            self._positions_of = -1
            self._open = None
            return True
        for span in fetch.spans:
            before = self._written.get(span.partition)
            self._written[span.partition] = range(before.start if before else span.start, span.end)
        if current:
            ends = {span.partition: span.end for span in fetch.spans}
            self._uncommitted.update((tp, ends[tp.partition]) for tp in self._positions if tp.partition in ends)
            if not self._committing or self._committing.done():
                self._committing = asyncio.create_task(self._commit_finished(consumer))
        self._open = None
        return True

    async def _commit_finished(self, consumer: AIOKafkaConsumer) -> None:
        while offsets := dict(self._uncommitted):
            self._uncommitted.clear()
            try:
                await consumer.commit(offsets)
            except (KafkaError, IllegalStateError) as error:  # Whoever resumes reads these events again.
                log.debug("could not commit", extra={"error": repr(error)})
            await asyncio.sleep(0.1)

    async def _resume(self, consumer: AIOKafkaConsumer) -> Fetch:
        """Go to the first unwritten offsets, and say so in empty spans: a hole before them then shows at once."""
        rebalances, assigned, fetch = self._rebalances, sorted(consumer.assignment()), Fetch()
        self._positions = {}
        self._uncommitted.clear()
        oldest = await consumer.beginning_offsets(assigned)
        for tp in assigned:
            committed = await consumer.committed(tp)
            start, resumed = oldest[tp] if committed is None else committed, committed is not None
            # A starved worker can lose its group before each commit, and would read the same events for ever.
            if start in (written := self._written.get(tp.partition, range(0))):
                start, resumed = written.stop, True
            else:
                self._written.pop(tp.partition, None)
            self._positions[tp] = start
            consumer.seek(tp, start)
            fetch.spans.append(Span(tp.partition, start, start, resumed))
        self._positions_of = rebalances
        return fetch

    async def _account_for(self, consumer: AIOKafkaConsumer, records: Any) -> Fetch:
        fetch = Fetch()
        # Those with events first: their positions are known at once, before another fetch can move them.
        ends = {tp: await consumer.position(tp) for tp in dict.fromkeys([*records, *self._positions])}
        for tp, end in ends.items():
            events, start = records.get(tp, ()), self._positions[tp]
            if end == start and not events:
                continue
            first = events[0].offset if events else end
            if first > start:  # Transaction markers and aborted events, or else expiry.
                start = max(start, (await consumer.beginning_offsets([tp]))[tp])
            fetch.spans.append(Span(tp.partition, min(start, first), end, True))
            fetch.events += events
            self._positions[tp] = end
        return fetch


class BatchConsumer(driver.Consumer):
    logger = logging.getLogger("faust")
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    def join_refusal(self) -> BaseException | None:
        """Return why the group will not have it. aiokafka keeps that for a fetch, which Faust then never makes."""
        coordinator = getattr(self._thread._consumer, "_coordinator", None)
        return getattr(coordinator, "_pending_exception", None)

    def blocked_reason(self) -> str | None:
        """Return why it is not fetching, or None if it fetched just now or the group has nothing for it."""
        if monotonic() - self._thread.failed_at < _JUST_NOW:
            return self._thread.failure
        if monotonic() - self._thread.polled_at < _JUST_NOW or (self.app.unassigned and not self.app.rebalancing):
            return None
        return "it is joining its consumer group" if self.app.rebalancing else "it is not fetching"


class Transport(driver.Transport):
    Consumer = BatchConsumer
