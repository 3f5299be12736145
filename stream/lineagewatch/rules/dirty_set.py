"""Which subjects a rule must look at again."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush


class DirtySet:
    def __init__(self, subjects: Iterable[str] = ()) -> None:
        self.touched = set(subjects)
        self._due: dict[str, int] = {}
        self._timers: list[tuple[int, str]] = []

    def wake(self, subject: str, at: int) -> None:
        """Look again at that time, or earlier if that was asked for too."""
        if at < self._due.get(subject, at + 1):
            self._due[subject] = at
            heappush(self._timers, (at, subject))
            if len(self._timers) > 2 * len(self._due) + 1000:
                self._timers = [(due, name) for name, due in self._due.items()]
                heapify(self._timers)

    def advance(self, now: int) -> set[str]:
        """Add the subjects that have come due to `touched`, and return that set."""
        while self._timers and self._timers[0][0] <= now:
            at, subject = heappop(self._timers)
            if self._due.get(subject) == at:
                del self._due[subject]
                self.touched.add(subject)
        return self.touched
