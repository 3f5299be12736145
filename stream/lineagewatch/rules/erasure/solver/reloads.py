"""Which sources can undo an erasure with their next load."""

from bisect import bisect_left
from collections.abc import Iterable

from lineagewatch.common.graphs import reachable
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.holdings import Holdings
from lineagewatch.rules.erasure.solver.intervals import Intervals
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import FOREVER, Tick


class Reloads:
    """Finds the sources of each erased dataset. It looks only before the opening, so later runs change nothing."""

    def __init__(self, histories: Histories, request: Request, worst: Holdings) -> None:
        self._histories = histories
        self._request = request
        self._worst = worst
        #: The datasets whose earlier writes or profiles the answer rests on.
        self.consulted = set(request.erased)
        #: For each erased dataset, the inputs that fed it before the opening and have been read for it since.
        self.candidates = {
            name: histories.into(name).sources_across(request.opening) - {name} for name in request.erased
        }
        self.consulted.update(*self.candidates.values())
        self.sources = {
            name: frozenset(filter(self._has_own_origin, candidates))
            for name, candidates in self.candidates.items()
            if candidates and not self._is_copy(name)
        }

    def _is_copy(self, dataset: str) -> bool:
        """Tell whether another erased dataset feeds it. Two that feed each other do not excuse one another."""
        if len(self._request.erased) == 1:
            return False
        above = reachable([dataset], self._tracked_feeders).intersection(self._request.erased)
        return any(dataset not in reachable([other], self._tracked_feeders) for other in above)

    def _tracked(self, dataset: str) -> bool:
        holds = self._worst[dataset]
        return bool(holds and holds[0] <= self._request.opening)

    def _feeders(self, dataset: str, erasing_too: bool = True) -> set[str]:
        feeders = {
            name
            for history in self._histories.into(dataset)
            if history.timeline.starts[0] < self._request.opening
            and (erasing_too or not self._histories.erases(history.edge))
            for name in history.edge.inputs
        }
        self.consulted |= feeders
        return feeders - {dataset}

    def _tracked_feeders(self, dataset: str) -> Iterable[str]:
        return filter(self._tracked, self._feeders(dataset, erasing_too=False))

    def _counts(self, dataset: str) -> bool:
        profile = self._histories.profiles[dataset]
        return not (dataset in self._request.erased or profile.settings.ignore or profile.not_personal)

    def _has_own_origin(self, feeder: str) -> bool:
        """Tell whether the feeder has data from elsewhere. A backup of the erased data is followed exactly instead."""

        def further(name: str) -> Iterable[str]:
            return self._feeders(name) if self._counts(name) and self._tracked(name) else ()

        return any(self._counts(name) and not self._tracked(name) for name in {feeder} | reachable([feeder], further))


def reloading_from_source(history: WriteHistory, opening: Tick) -> Intervals:
    """Return when a source that was not erased may hand the data over again."""
    if history.mode is not Mode.STREAM and history.status is not Status.DECLARED:
        return (opening, FOREVER)  # A load that is under way at the opening may land after the erasure.
    starts = history.timeline.starts
    later = bisect_left(starts, opening)
    return (starts[later], FOREVER) if later < len(starts) else ()
