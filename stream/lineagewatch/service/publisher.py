"""On the leader, brings the alerts topic in line with what should fire."""

import logging
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from threading import Event, Lock

from confluent_kafka import KafkaException

from lineagewatch.alerts.changes import next_change
from lineagewatch.alerts.model import Alert
from lineagewatch.common.errors import Unavailable
from lineagewatch.common.threads import Heartbeat
from lineagewatch.kafka.alert_log import AlertLog
from lineagewatch.kafka.clients import words
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.election import Election
from lineagewatch.kafka.offsets import TopicOffsets

log = logging.getLogger(__name__)

_TRANSACTION = 1000


class Publisher:
    """`run` has a thread to itself, so a slow broker never holds up the rules. The replica calls the rest."""

    def __init__(self, connection: Connection, stopping: Event, observe_latency: Callable[[float], None]) -> None:
        self._connection = connection
        self._stopping = stopping
        self._observe_latency = observe_latency
        self._election = Election(connection)
        self._log: AlertLog | None = None
        self._alerts_id = ""
        self._lock = Lock()
        self._news = Event()
        self._wanted: dict[str, Alert] = {}
        self._marks: TopicOffsets | None = None
        # The fingerprints to compare, with when their events reached Kafka. None: all of them.
        self._due: dict[str, float | None] | None = None
        self.heartbeat = Heartbeat("the publisher of alerts")
        self.leader = False

    def offer(self, changed: Mapping[str, Alert | None], offsets: TopicOffsets, arrived: float | None) -> None:
        """What differs from the offer before, now that every event up to `marks` has been judged."""
        with self._lock:
            self._marks = offsets
            for key, alert in changed.items():
                if alert is None:
                    self._wanted.pop(key, None)
                else:
                    self._wanted[key] = alert
                if self._due is not None:
                    self._due.setdefault(key, arrived)
        if changed:
            self._news.set()

    def withdraw(self) -> None:
        """Forget every offer, and leave the lead to a replica that knows more."""
        with self._lock:
            self._wanted, self._marks, self._due = {}, None, None

    def run(self) -> None:
        while not self._stopping.is_set():
            self._news.wait(0.1)
            self._news.clear()
            try:
                self._step()
            except (KafkaException, Unavailable, BufferError) as error:
                # The transaction may or may not have gone through. The topic will tell.
                if not self.heartbeat.blocked_reason:
                    log.warning("could not publish; trying on", extra={"error": words(error)})
                self._log, self.heartbeat.blocked_reason = None, words(error)
                self._stopping.wait(1)
        self._election.resign()

    def _step(self) -> None:
        if (offsets := self._marks) is None:
            self._election.resign()
        leader = offsets is not None and self._election.poll()
        if leader != self.leader:
            log.info("leading" if leader else "following")
            self.leader = leader
        if offsets is None or not leader:
            self._log = None
            self.heartbeat.beat()
            return
        if self._log is None or offsets.alerts_id != self._alerts_id:
            opened = AlertLog(self._connection)
            if not opened.said or self._alerts_id not in ("", offsets.alerts_id):
                opened.refill()
            self._log, self._alerts_id = opened, offsets.alerts_id
            with self._lock:
                self._due = None
        self._publish(self._log)

    def _publish(self, alert_log: AlertLog) -> None:
        with self._lock:
            # The leader before may have known more. Only a state that is newer than its last word may undo that.
            if self._marks is None or self._marks.taken < alert_log.opened:
                if not self.heartbeat.blocked_reason:
                    self.heartbeat.beat()
                return
            due = dict.fromkeys([*self._wanted, *alert_log.said]) if self._due is None else self._due
            wanted, self._due = [(key, self._wanted.get(key)) for key in due], {}
        for start in range(0, len(wanted), _TRANSACTION):
            now, part = datetime.now(UTC), wanted[start : start + _TRANSACTION]
            changes = [change for key, alert in part if (change := next_change(alert_log.said.get(key), alert, now))]
            if changes:
                alert_log.publish(changes)
            for change in changes:
                if (arrived := due[change.fingerprint]) is not None:
                    self._observe_latency(time.time() - arrived)
                about = {"kind": change.alert.kind, "subject": change.alert.subject, "sequence": change.sequence}
                log.log(logging.INFO if len(changes) <= 20 else logging.DEBUG, change.change, extra=about)
            if len(changes) > 20:
                log.info("published changes", extra={"count": len(changes)})
            self.heartbeat.beat()
        self.heartbeat.beat()
