"""The clock that the service reads and waits on. Tests supply one that they move by hand."""

import time
from threading import Event
from typing import Protocol

from lineagewatch.common.times import wall_clock


class Clock(Protocol):
    """Tells the time, and lets it pass."""

    def now(self) -> int:
        """Return the time of day, in microseconds since 1970."""

    def monotonic(self) -> float:
        """Return seconds on a scale that never goes back, for measuring intervals."""

    def wait(self, event: Event, seconds: float) -> bool:
        """Wait until the event is set or the time is up, and return whether it is set."""


class SystemClock:
    """Reads the operating system's clocks."""

    def now(self) -> int:
        return wall_clock()

    def monotonic(self) -> float:
        return time.monotonic()

    def wait(self, event: Event, seconds: float) -> bool:
        return event.wait(seconds)


SYSTEM_CLOCK: Clock = SystemClock()
