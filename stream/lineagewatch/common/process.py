"""Keeps a long-lived process going: runs its threads, finds those that are stuck, and tunes its garbage collector."""

import gc
import logging
from collections.abc import Callable
from threading import Event, Thread
from time import monotonic, sleep

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import SYSTEM_CLOCK, Clock

log = logging.getLogger(__name__)


class Heartbeat:
    """Records when a part last made progress, and what has blocked it since."""

    def __init__(self, name: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self.name = name
        self._clock = clock
        self.beat()

    def beat(self) -> None:
        self.at = self._clock.monotonic()
        self.blocked_reason: str | None = None


class ThreadGroup:
    """Runs threads that stop together. The first one to fail sets `stopping`, and says why in `failure`."""

    def __init__(self) -> None:
        self.stopping = Event()
        self.failure: str | None = None
        self._threads: list[Thread] = []

    def start(self, name: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except UserError as error:
                self.fail(str(error))
            except Exception as error:
                log.exception("a thread failed", extra={"part": name})
                self.fail(f"{name} failed with {error!r}")

        self._threads.append(thread := Thread(target=guarded, name=name, daemon=True))
        thread.start()

    def fail(self, reason: str) -> None:
        if not self.stopping.is_set():
            self.failure = reason
            self.stopping.set()

    def stop(self, seconds: float) -> bool:
        """Tell the threads to stop, wait that long for them, and return whether all have ended."""
        self.stopping.set()
        deadline = monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - monotonic()))
        return not any(thread.is_alive() for thread in self._threads)


class Watchdog:
    """Finds a part that makes no progress although Kafka answers."""

    def __init__(self, heartbeats: list[Heartbeat], seconds: float) -> None:
        self._heartbeats = heartbeats
        self._seconds = seconds
        self._looked = self._excused = monotonic()

    def look(self, now: float, kafka_troubled_at: float) -> str | None:
        """Return which part is stuck and why, if any is. Call it several times a second."""
        if now - self._looked > self._seconds / 2:  # The whole process was frozen, and nothing had its chance.
            self._excused = now
        self._looked = now
        for heartbeat in self._heartbeats:
            if now - max(heartbeat.at, self._excused, kafka_troubled_at) > self._seconds:
                cause = f": {heartbeat.blocked_reason}" if heartbeat.blocked_reason else ""
                return f"{heartbeat.name} has made no progress for {self._seconds:g} s{cause}"
        return None


def waited_for(condition: Callable[[], object], seconds: float) -> bool:
    """Wait until the condition holds or the time is up, and return whether it holds."""
    deadline = monotonic() + seconds
    while not (holds := condition()) and monotonic() < deadline:
        sleep(0.1)
    return bool(holds)


def collect_garbage_rarely() -> None:
    """Make the cycle collector run seldom. Each run walks the whole graph, and finds next to nothing."""
    gc.unfreeze()  # What `collect_garbage_in_short_pauses` left out may be garbage now.
    gc.set_threshold(500_000, 4, 100)  # more objects than a batch of facts makes and frees again


def collect_garbage_in_short_pauses() -> None:
    """Leave all that exists now out of every collection, and look at what comes later in small portions.

    A collection stops every thread, so once alerts are live, many short ones are better than a few long ones.
    """
    gc.freeze()
    gc.set_threshold(300, 2, 100_000)
