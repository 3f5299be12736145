"""Holds back a flood of routine updates, such as one new file makes of a thousand erasures' alerts."""

from lineagewatch.alerts.model import Alert, AlertChange
from lineagewatch.rules.dirty_set import DirtySet

_FLOOD = 20


def is_routine(last: AlertChange | None, alert: Alert | None) -> bool:
    """Tell whether the alert differs from its last record, but in nothing that a person would act on."""
    if last is None or alert is None or last.status != "firing":
        return False
    return alert.asks_the_same_as(last.alert) and alert.news() != last.alert.news()


class Gathering:
    """Decides which routine updates wait. Each waits `interval` microseconds, and then goes out as it is by then."""

    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._waiting = DirtySet()

    def hold(self, routine: set[str], now: int) -> set[str]:
        """Take the fingerprints with a routine update in this round, and return those that are to wait."""
        if len(routine) <= _FLOOD or not self._interval:
            return set()
        for fingerprint in routine:
            self._waiting.wake(fingerprint, now + self._interval)
        return routine

    def release(self, now: int) -> set[str]:
        """Return the fingerprints that have waited long enough."""
        released = self._waiting.advance(now)
        self._waiting.touched = set()
        return released
