"""Remembers how each dataset with an open erasure is made, and notices when that changes."""

from collections.abc import Callable

from lineagewatch.rules.erasure.explain.producers import Producer, producer_of
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.state.changes import Changes
from lineagewatch.state.records import Status


class Producers(dict[str, Producer]):
    def __init__(self, histories: Histories) -> None:
        super().__init__()
        self._histories = histories
        # By job: the datasets that it still writes, and those that it has moved on from.
        self._current: dict[str, set[str]] = {}
        self._left: dict[str, set[str]] = {}

    def __missing__(self, dataset: str) -> Producer:
        producer = self[dataset] = producer_of(self._histories, dataset)
        if producer.one_off in (None, "moved_on"):
            (self._left if producer.one_off else self._current).setdefault(producer.job, set()).add(dataset)
        return producer

    def review(self, datasets: set[str], changes: Changes, still_needed: Callable[[str], bool]) -> list[str]:
        """Look again at these datasets, and at what the batch's jobs used to write. Return those that changed."""
        if not self:
            return []
        shapes_of = self._histories.graph.shapes_of
        suspects = datasets.union(
            *(self._current[job] for job in changes.jobs & self._current.keys() if len(shapes_of(job)) > 1)
        )
        for before, _ in changes.runs:
            if before and before.status is Status.COMPLETED:
                suspects.update(self._left.get(before.job, ()))
        changed = []
        for name in self.keys() & suspects:
            former = self.pop(name)
            for by_job in (self._current, self._left):
                by_job.get(former.job, set()).discard(name)
            if still_needed(name) and self[name] != former:
                changed.append(name)
        return changed
