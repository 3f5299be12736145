"""Follows the history topic for the pages. Nothing else depends on it, so its failures stop nothing."""

import logging
from contextlib import closing
from threading import Event

from lineagewatch.alerts.codec import decode_change
from lineagewatch.alerts.past import PastAlerts
from lineagewatch.common.clock import Clock
from lineagewatch.common.errors import UserError
from lineagewatch.kafka.offsets import OffsetPoller
from lineagewatch.kafka.port import Log, PartitionEnd

log = logging.getLogger(__name__)

_SECONDS_A_POLL = 0.5
_SECONDS_AFTER_FAILURE = 60


class PastReader:
    def __init__(self, kafka: Log, clock: Clock, poller: OffsetPoller, stopping: Event) -> None:
        self._kafka = kafka
        self._clock = clock
        self._poller = poller
        self._stopping = stopping
        self.past = PastAlerts()

    def run(self) -> None:
        if not self._poller.first():
            return
        while not self._stopping.is_set():
            try:
                self._follow()
            except UserError as error:
                log.warning("the pages lack the alerts' history; trying on", extra={"error": str(error)})
                self.past = PastAlerts()
                self._clock.wait(self._stopping, _SECONDS_AFTER_FAILURE)

    def _follow(self) -> None:
        topic = self._kafka.connection.history_topic
        with closing(self._kafka.partition_reader(topic, 0)) as reader:
            while not self._stopping.is_set():
                polled = reader.poll(_SECONDS_A_POLL)
                if isinstance(polled, PartitionEnd):
                    self.past.loaded = True
                elif polled and (change := decode_change(polled.value, topic, polled.offset)):
                    self.past.add(change)
