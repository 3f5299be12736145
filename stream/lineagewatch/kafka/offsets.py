"""Keeps asking where the topics end, so that a monitor can tell whether it has caught up."""

import logging
from collections import deque
from threading import Event

from lineagewatch.common.clock import Clock
from lineagewatch.kafka.port import Log, LogError, TopicOffsets

log = logging.getLogger(__name__)

_INTERVAL = 0.25
_SECONDS_BETWEEN_WARNINGS = 30


class OffsetPoller:
    """Keeps the latest offsets of the topics. `run` has a thread to itself, and any thread may read the results."""

    def __init__(self, kafka: Log, clock: Clock, stopping: Event, role: str) -> None:
        self._source = kafka.offset_source(role)
        self._brokers = kafka.connection.brokers
        self._clock = clock
        self._stopping = stopping
        self._recent: deque[TopicOffsets] = deque(maxlen=64)
        self._answering = Event()
        #: Why the last try failed.
        self.trouble: str | None = f"connecting to Kafka at {self._brokers}"
        self._troubled_at = clock.monotonic()
        self._warned_at = -float("inf")

    @property
    def latest(self) -> TopicOffsets | None:
        return self._recent[-1] if self._recent else None

    def excused_until(self) -> float:
        """Return when Kafka last failed to answer. No part counts as stuck for the time before."""
        return self._clock.monotonic() if self.trouble else self._troubled_at

    def recent(self) -> list[TopicOffsets]:
        """Return the last answers, the newest first."""
        return list(self._recent)[::-1]

    def first(self) -> TopicOffsets | None:
        """Return the latest offsets, once there have been any. Return None if the service stops first."""
        return self.latest or self.current()

    def current(self) -> TopicOffsets | None:
        """Return the latest offsets, once Kafka is answering. Return None if the service stops first."""
        while not self._stopping.is_set():
            if self._clock.wait(self._answering, _INTERVAL):
                return self.latest
        return None

    def run(self) -> None:
        while not self._stopping.is_set():
            self.step()
            self._clock.wait(self._stopping, _INTERVAL)

    def step(self) -> None:
        """Ask once."""
        try:
            self._recent.append(self._source.take(self._clock.monotonic()))
        except LogError as error:
            self._answering.clear()
            self.trouble = f"waiting for Kafka at {self._brokers}: {error}"
            self._troubled_at = now = self._clock.monotonic()
            # A broker that answers is not worth a warning: a topic that was just created has no leader for a moment.
            if now - self._warned_at > _SECONDS_BETWEEN_WARNINGS and not error.broker_answered:
                log.warning(self.trouble)
                self._warned_at = now
        else:
            if self.trouble:
                log.info("Kafka answers", extra={"brokers": self._brokers})
            self.trouble, self._warned_at = None, -float("inf")
            self._answering.set()
