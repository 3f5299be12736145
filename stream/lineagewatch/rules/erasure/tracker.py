"""Finds the erasure requests and follows each one's data, with no shortcut."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Self

from lineagewatch.common.graphs import reachable
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.explain.makers import maker_of
from lineagewatch.rules.erasure.explain.steps import Remedies, Situation, remedies
from lineagewatch.rules.erasure.openings import Openings, Runs
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import Holdings
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import Sighting


class Surroundings:
    """Finds what lies around a request and has no verdict. It remembers what it finds until `clear`."""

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


class Tracker:
    """Answers for the facts as they were when it was made. `incremental.LiveTracker` also follows new ones."""

    def __init__(self, openings: Openings, histories: Histories, requests: dict[str, Request]) -> None:
        """It starts with these requests. `revisit` adds more."""
        self.openings, self.histories = openings, histories
        self.surroundings = Surroundings(histories)
        #: Those that are not settled.
        self.requests = requests

    def frozen(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> Self:
        """Return a tracker of the same requests over a frozen graph. It has solved nothing yet."""
        histories = self.histories.frozen(graph, profiles, policy)
        return type(self)(self.openings.frozen(histories), histories, self.requests.copy())

    def revisit(self, request_ids: set[str]) -> None:
        """Have these requests put together and solved anew."""
        for request_id in request_ids:
            if request := self.openings.request(request_id):
                self.requests[request_id] = request
            else:
                self.requests.pop(request_id, None)

    def supposing(self, command: ErasureCommand, runs: Runs | None) -> Propagation | None:
        """Return where a request's data would be with one more command, or None if there would be no request.

        `runs` are those of its record, if it is settled.
        """
        request = self.openings.supposing(command) if runs is None else self.openings.read(command.id, runs, command)
        return Propagation(request, self.histories) if request else None

    def propagation(self, request: Request) -> Propagation:
        """Return where the request's data is, by all facts so far. Asking changes nothing."""
        return Propagation(request, self.histories)

    def remedies(self, situation: Situation) -> Remedies:
        makers = {name: maker_of(self.histories, name) for name, _ in situation.holders}
        return remedies(situation, makers, self.histories)

    def runs_without_datasets(self) -> list[Sighting]:
        """Return the runs of the policy's erasure jobs that name no dataset, and so open no erasure."""
        return sorted(self.openings.runs_without_datasets.values())

    def notice(self, update: Update) -> set[str]:
        """Return the ids of the requests that the batch may have changed."""
        return set(self.requests)

    def follow(self, request_id: str) -> Propagation | None:
        """Bring a request up to date, to be judged. Return None if there is none, or it is withdrawn."""
        request = self.requests.get(request_id)
        return None if request is None or request.withdrawal else self.propagation(request)

    def keep_open(self, propagation: Propagation) -> None:
        """Note that the request just followed still has open copies."""
