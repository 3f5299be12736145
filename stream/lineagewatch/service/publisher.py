"""On the leader, brings the alerts topic in line with what should fire."""

import logging
from collections.abc import Callable, Mapping
from threading import Event, Lock

from lineagewatch.alerts.history import Gathering, is_routine, next_change
from lineagewatch.alerts.model import Alert, AlertChange
from lineagewatch.common.errors import Unavailable
from lineagewatch.common.process import Heartbeat
from lineagewatch.common.times import DAY, SECOND, Clock, to_datetime
from lineagewatch.kafka.alert_log import AlertLog
from lineagewatch.kafka.port import Log, TopicOffsets

log = logging.getLogger(__name__)

_CHANGES_A_TRANSACTION = 1000
_MOST_CHANGES_LOGGED = 20
_SECONDS_BETWEEN_POLLS = 0.1
_SECONDS_AFTER_FAILURE = 1
# The broker confirms a commit before it has written the markers. A transaction that begins meanwhile is refused, and
# librdkafka then waits 20 ms. So the next one waits for this share of the last one's time, and at most these seconds.
_PAUSE_SHARE, _LONGEST_PAUSE = 0.6, 0.01


class Publisher:
    """Publishes the difference between the alerts that the monitor loop offers and those of the alerts topic.

    `run` has a thread to itself, so a slow broker never holds up the rules. The monitor loop calls `offer`
    and `withdraw`.
    """

    def __init__(
        self,
        kafka: Log,
        clock: Clock,
        stopping: Event,
        observe_latency: Callable[[float], None],
        update_wait: int = DAY,
    ) -> None:
        self._kafka, self._clock, self._stopping = kafka, clock, stopping
        self._observe_latency = observe_latency
        self._gathering = Gathering(update_wait)
        self._election = kafka.election()
        self._alert_log: AlertLog | None = None
        self._alerts_id = ""
        self._lock = Lock()
        self._news = Event()
        self._wanted: dict[str, Alert] = {}
        self._offsets: TopicOffsets | None = None
        # The fingerprints to compare, with when their events reached Kafka. None: all of them.
        self._due: dict[str, float | None] | None = None
        self.heartbeat = Heartbeat("the publisher of alerts", clock)
        self.leader = False
        self._pause_until = -float("inf")

    def offer(self, changed: Mapping[str, Alert | None], offsets: TopicOffsets | None, arrived: float | None) -> None:
        """Take the alerts that differ from the offer before, now that every event up to `offsets` is judged.

        None stands for an alert that no longer fires. `arrived` is when the first of those events reached Kafka.
        Without `offsets`, only the changed alerts are known to be current, which is too little to take over with.
        """
        with self._lock:
            self._offsets = offsets or self._offsets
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
            self._wanted, self._offsets, self._due = {}, None, None

    def run(self) -> None:
        while not self._stopping.is_set():
            self._clock.wait(self._news, _SECONDS_BETWEEN_POLLS)
            self._clock.wait(self._stopping, max(0, self._pause_until - self._clock.monotonic()))
            self._news.clear()
            self.step()
        self._election.resign()

    def step(self) -> None:
        """Find out who leads, and publish what is due if this process does. After a failure it pauses."""
        try:
            if alert_log := self._open_if_leading():
                self._publish(alert_log)
            else:
                self.heartbeat.beat()
        except Unavailable as error:
            # The transaction may or may not have gone through. The topic will tell.
            if not self.heartbeat.blocked_reason:
                log.warning("could not publish; trying on", extra={"error": str(error)})
            self._alert_log, self.heartbeat.blocked_reason = None, str(error)
            self._clock.wait(self._stopping, _SECONDS_AFTER_FAILURE)

    def _open_if_leading(self) -> AlertLog | None:
        if (offsets := self._offsets) is None:
            self._election.resign()
        leader = offsets is not None and self._election.poll()
        if leader != self.leader:
            log.info("leading" if leader else "following")
            self.leader = leader
        if offsets is None or not leader:
            self._alert_log = None
        elif self._alert_log is None or offsets.alerts_id != self._alerts_id:
            opened = AlertLog(self._kafka, self._clock)
            if not opened.sequences or self._alerts_id not in ("", offsets.alerts_id):
                opened.refill()
            self._alert_log, self._alerts_id = opened, offsets.alerts_id
            with self._lock:
                self._due = None
        return self._alert_log

    def _publish(self, alert_log: AlertLog) -> None:
        with self._lock:
            # The leader before may have known more. Only a state that is newer than its last word may undo that.
            if self._offsets is None or self._offsets.taken < alert_log.opened:
                if not self.heartbeat.blocked_reason:
                    self.heartbeat.beat()
                return
            due = dict.fromkeys([*self._wanted, *alert_log.firing]) if self._due is None else self._due
            released = self._gathering.release(self._clock.now())
            due = {**dict.fromkeys(released), **due}
            wanted, self._due = [(key, self._wanted.get(key)) for key in due], {}
        routine = {key for key, alert in wanted if is_routine(alert_log.firing.get(key), alert)}
        held = self._gathering.hold(routine - released, self._clock.now())
        wanted = [(key, alert) for key, alert in wanted if key not in held]
        for start in range(0, len(wanted), _CHANGES_A_TRANSACTION):
            now, part = to_datetime(self._clock.now()), wanted[start : start + _CHANGES_A_TRANSACTION]
            firing, sequences = alert_log.firing, alert_log.sequences
            made = (next_change(firing.get(key), alert, now, sequences.get(key, 0)) for key, alert in part)
            changes = [change for change in made if change]
            if changes:
                began = self._clock.monotonic()
                alert_log.publish(changes)
                ended = self._clock.monotonic()
                self._pause_until = ended + min(_PAUSE_SHARE * (ended - began), _LONGEST_PAUSE)
                self._report(changes, due)
            self.heartbeat.beat()
        self.heartbeat.beat()

    def _report(self, changes: list[AlertChange], arrivals: Mapping[str, float | None]) -> None:
        many = len(changes) > _MOST_CHANGES_LOGGED
        for change in changes:
            if (arrived := arrivals[change.fingerprint]) is not None:
                self._observe_latency(self._clock.now() / SECOND - arrived)
            about = {"kind": change.alert.kind, "subject": change.alert.subject, "sequence": change.sequence}
            log.log(logging.DEBUG if many else logging.INFO, change.change, extra=about)
        if many:
            log.info("published changes", extra={"count": len(changes)})
