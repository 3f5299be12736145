"""Reads the history topic from its start, alone or as the one member of a group that has the turn."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from threading import Event
from time import monotonic

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from pydantic import ValidationError

from lineagewatch.alerts.model import AlertChange

log = logging.getLogger(__name__)

CONSUMER_CONFIG = {
    "enable.partition.eof": True,
    "session.timeout.ms": 10_000,
}
_POLL_SECONDS = 0.1
_REQUEST_SECONDS = 10


class Interrupted(Exception):
    """The process is stopping, or the turn has passed to another replica."""


class History:
    """Every method that waits may raise Interrupted or KafkaException. After either, start with a new one."""

    def __init__(self, consumer: Consumer, topic: str, stopping: Event) -> None:
        self._consumer = consumer
        self._topic = topic
        self._stopping = stopping
        self._fetched: deque[tuple[int, AlertChange]] = deque()
        self._is_member = self._has_turn = self._lost_turn = False
        self._fetched_to = 0
        self._at_end = False

    def follow(self) -> None:
        self._consumer.assign([TopicPartition(self._topic, 0, OFFSET_BEGINNING)])

    def wait_for_turn(self, on_standby: Callable[[], None]) -> None:
        """Calls `on_standby` while this is a member of the group, and another has the turn."""
        self._consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._revoked)
        while not self._has_turn:
            if self._is_member:
                on_standby()
            self._fetch()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([TopicPartition(self._topic, one.partition, OFFSET_BEGINNING) for one in partitions])
        self._is_member = True
        if any(one.partition == 0 for one in partitions):
            self._has_turn, self._lost_turn = True, False

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._lost_turn = self._has_turn

    def _fetch(self) -> None:
        messages = self._consumer.consume(500, _POLL_SECONDS)
        if self._stopping.is_set() or self._lost_turn:
            raise Interrupted
        for message in messages:
            error, offset = message.error(), message.offset() or 0
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if message.partition() != 0:
                continue
            self._at_end = bool(error)
            self._fetched_to = offset + (not error)
            if not error:
                self._take(offset, message.value() or b"")

    def _take(self, offset: int, value: bytes) -> None:
        try:
            self._fetched.append((offset, AlertChange.model_validate_json(value)))
        except ValidationError:
            log.error("%s, offset %d: skipped a record that is no alert change", self._topic, offset)

    @property
    def position(self) -> int:
        """Every change before this offset has been handed out."""
        return self._fetched[0][0] if self._fetched else self._fetched_to

    @property
    def at_end(self) -> bool:
        return self._at_end and not self._fetched

    def end(self) -> int:
        partition = TopicPartition(self._topic, 0)
        return int(self._consumer.get_watermark_offsets(partition, timeout=_REQUEST_SECONDS)[1])

    def read(self) -> list[AlertChange]:
        """What there is now, or arrives in a moment."""
        if not self._fetched:
            self._fetch()
        changes = [change for _, change in self._fetched]
        self._fetched.clear()
        return changes

    def read_to(self, offset: int) -> Iterator[AlertChange]:
        """The changes before an offset that the topic has reached."""
        while self.position < offset:
            if self._fetched:
                yield self._fetched.popleft()[1]
            else:
                self._fetch()

    def wait(self, seconds: float) -> None:
        """Keeps the turn, and fetches no more meanwhile."""
        deadline, partitions = monotonic() + seconds, [TopicPartition(self._topic, 0)]
        self._consumer.pause(partitions)
        self._fetch()
        while monotonic() < deadline:
            self._fetch()
        self._consumer.resume(partitions)

    def committed(self) -> tuple[int, str] | None:
        """The group's offset, and the note that it left with it."""
        [partition] = self._consumer.committed([TopicPartition(self._topic, 0)], timeout=_REQUEST_SECONDS)
        if partition.error:
            raise KafkaException(partition.error)
        return (partition.offset, partition.metadata or "") if partition.offset >= 0 else None

    def commit(self, offset: int, note: str) -> None:
        self._consumer.commit(offsets=[TopicPartition(self._topic, 0, offset, note)], asynchronous=False)
