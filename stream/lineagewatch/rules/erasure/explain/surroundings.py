"""The datasets around an erasure that get no verdict, and may hold the data all the same."""

from bisect import bisect_left
from collections.abc import Iterator

from lineagewatch.common.graphs import reachable
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.holdings import Holdings
from lineagewatch.rules.erasure.solver.modes import Mode


class Surroundings:
    """Many requests erase the same datasets, so it keeps what it finds until `clear`."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._sources: dict[tuple[str, ...], tuple[list[str], set[str]]] = {}
        self._descendants: dict[tuple[str, ...], list[tuple[int, str]]] = {}

    def clear(self) -> None:
        self._sources.clear()
        self._descendants.clear()

    def sources_not_erased(self, roots: tuple[str, ...], worst: Holdings) -> list[str]:
        if roots not in self._sources:
            names = set(filter(self._can_hold, reachable(roots, self._histories.graph.predecessors)))
            self._sources[roots] = sorted(names), names & reachable(roots, self._histories.onward)
        listed, in_cycles = self._sources[roots]
        reached = {name for name in in_cycles if worst[name]}.union(worst)
        return [name for name in listed if name not in reached]

    def first_seen_after(self, erased: tuple[str, ...], opened_at: int, worst: Holdings) -> list[str]:
        """Return the descendants that may be older than the events: first seen in a write that did not replace them."""
        if erased not in self._descendants:
            self._descendants[erased] = sorted(self._of_unknown_age(erased))
        found = self._descendants[erased]
        return sorted(name for _, name in found[bisect_left(found, (opened_at,)) :] if not worst[name])

    def _can_hold(self, name: str) -> bool:
        profile = self._histories.profiles[name]
        return profile.gets_verdicts and not profile.passes_nothing_on

    def _of_unknown_age(self, erased: tuple[str, ...]) -> Iterator[tuple[int, str]]:
        histories = self._histories
        for name in filter(self._can_hold, reachable(erased, histories.onward)):
            firsts = (
                (history.timeline.starts[0], history.completed and history.mode in (Mode.REPLACE, Mode.VIEW, Mode.DROP))
                for history in histories.into(name)
            )
            _, replaced = min(firsts, default=(0, False))
            if not replaced and not histories.profiles.is_dropped(name) and (seen := histories.graph.first_seen(name)):
                yield seen.time, name
