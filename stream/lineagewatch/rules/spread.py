"""Keeps track of something that starts at some datasets and travels downstream with the data."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Generic, TypeVar

from lineagewatch.common.graphs import components
from lineagewatch.rules.base import RuleContext, Trace, Update
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode, effect
from lineagewatch.rules.erasure.solver.writes import WriteHistory
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.timeline import FOREVER, Tick, last_tick
from lineagewatch.state.wiring import JUNCTION_PREFIX, OutputEdge

Key = TypeVar("Key", bound=Hashable)


class Spread(ABC, Generic[Key]):
    """Solves datasets inputs first, and a cycle from empty, so that its members cannot vouch for each other.

    While it starts nowhere, a batch costs one look at each restated dataset.
    """

    def __init__(self, context: RuleContext, starts: Iterable[str]) -> None:
        """Solve the whole graph. `starts` has at least the datasets at which anything starts."""
        self._graph = context.graph
        self._profiles, self._shortcuts = context.profiles, context.shortcuts
        self._histories = Histories(context.graph, context.profiles, context.policy)
        #: What starts at each dataset, and what has arrived there. Neither has empty entries.
        self.own: dict[str, dict[Key, Trace]] = {}
        self.arrived: dict[str, dict[Key, Trace]] = {}
        self._cyclic: set[str] = set()
        # The datasets from which something has gone, or from whose sources. Any run may change those.
        self._fading: set[str] = set()
        self._solve({name for name in starts if self._restart(name)}, set())

    @abstractmethod
    def _starting_at(self, dataset: str) -> dict[Key, Trace]: ...

    @abstractmethod
    def _offers(self, node: str) -> Iterator[tuple[Key, Trace]]:
        """Yield each way in which something gets into the dataset or junction. Add it to `_fading` if that is so."""

    @abstractmethod
    def _renews(self, edge: OutputEdge, run: RunRecord) -> bool:
        """Tell whether a completed run surely leaves in its output all that was there. False is always safe."""

    def _may_arrive_at(self, node: str) -> bool:
        """Tell whether anything that matters can arrive there, or has. True is always safe."""
        return True

    def _stays(self, dataset: str) -> "Stays":
        return Stays(self._histories, dataset, self._shortcuts)

    def at(self, node: str) -> dict[Key, Trace]:
        """Return all that is or once was there. Not to be changed."""
        own, arrived = self.own.get(node), self.arrived.get(node)
        return {**arrived, **own} if own and arrived else own or arrived or {}

    def follow(self, update: Update, more: Iterable[str] = ()) -> set[str]:
        """Follow a batch, and `more` datasets that it touched. Return the datasets at which anything changed."""
        rewiring, changes, resolve = update.rewiring, update.changes, self._graph.resolve
        restarted = {name for name in update.restated | rewiring.implied if self._restart(name)}
        if not (self.own or self.arrived or restarted):
            return set()
        touched = update.restated.union(more, rewiring.rewired, rewiring.reinspected, self._written(update))
        touched.update(self._fading.intersection(map(resolve, changes.versions)))
        # A new or lost edge may close or open a cycle.
        forced = {target for _, target in rewiring.added | rewiring.removed}
        forced.update(
            node
            for node in touched - forced
            if node in self._cyclic or self._best_offers(node) != self.arrived.get(node, {})
        )
        return self._solve(restarted, forced)

    def _restart(self, dataset: str) -> bool:
        """Look again at what starts at the dataset, and tell whether that changed."""
        former = self.own.pop(dataset, {})
        if (own := self._starting_at(dataset)) and dataset in self._graph:
            self.own[dataset] = own
        return former != self.own.get(dataset, {})

    def _written(self, update: Update) -> Iterator[str]:
        """Yield the outputs that the batch's runs may have changed. Nearly every run only does the same once more."""
        for before, run in update.changes.attempts if self.arrived or self._fading else ():
            adds = run is not None and run.shape == run.reported_shape and _only_adds(before, run)
            for shape in {version.shape for version in (None if adds else before, run) if version}:
                wiring = self._graph.wiring(shape)
                for edge in wiring.feeds + wiring.sweeps:
                    name = edge.dataset
                    if name in self._fading or (name in self.arrived and not (adds and run and self._keeps(edge, run))):
                        yield name

    def _keeps(self, edge: OutputEdge, run: RunRecord) -> bool:
        if self._graph.was_inspected(edge.dataset):
            return False
        if run.status is Status.UNFINISHED:
            return True
        return not edge.streaming and (run.failed or self._renews(edge, run))

    def _best_offers(self, node: str) -> dict[Key, Trace]:
        self._fading.discard(node)
        best: dict[Key, Trace] = {}
        for key, trace in self._offers(node):
            if trace.until != FOREVER:
                self._fading.add(node)
            if trace.beats(best.get(key)):
                best[key] = trace
        return best

    def _solve(self, restarted: set[str], forced: set[str]) -> set[str]:
        successors, changed = self._graph.successors, set(restarted)
        due = forced.union(filter(self._may_arrive_at, set[str]().union(*map(successors, restarted))))
        for members in reversed(components(due, successors)):
            if due.isdisjoint(members) and self._cyclic.isdisjoint(members):
                continue
            if len(members) > 1:
                former = [(node, self.arrived.pop(node, None)) for node in members]
                self._solve_cycle(set(members))
            else:
                former = [(node := members[0], self.arrived.pop(node, None))]
                self._cyclic.discard(node)
                if best := self._best_offers(node):
                    self.arrived[node] = best
            for node, traces in former:
                if traces != self.arrived.get(node):
                    changed.add(node)
                if node in changed or node.startswith(JUNCTION_PREFIX):
                    due.update(successors(node))
        return {node for node in changed if not node.startswith(JUNCTION_PREFIX)}

    def _solve_cycle(self, members: set[str]) -> None:
        self._cyclic |= members
        waiting, fading = members, False
        while waiting:
            this_round, waiting = sorted(waiting), set()
            for node in this_round:
                known, offers = self.arrived.get(node, {}), self._best_offers(node)
                if better := {key: trace for key, trace in offers.items() if trace.beats(known.get(key))}:
                    self.arrived[node] = known | better
                if better or node.startswith(JUNCTION_PREFIX):
                    waiting |= self._graph.successors(node) & members
                fading |= node in self._fading
        if fading:
            self._fading |= members


def _only_adds(before: RunRecord | None, run: RunRecord) -> bool:
    return before is None or (before.status is Status.UNFINISHED and before.end <= run.end)


class Stays:
    """Reads one dataset's writes as an erasure's worst reading does: only a certain replace or drop removes data."""

    def __init__(self, histories: Histories, dataset: str, shortcuts: bool) -> None:
        self._histories, self._dataset, graph = histories, dataset, histories.graph
        # Mostly the question is about a job's last run, and memory shows that none came after it.
        self._edges = graph.feeds_into(dataset) if shortcuts and not graph.was_inspected(dataset) else ()
        ends = [last_tick(graph.store.jobs[edge.job].last_seen) if edge.job else FOREVER for edge in self._edges]
        self._last_start = max(ends) if ends else FOREVER

    @cached_property
    def writes(self) -> list[WriteHistory]:
        return list(self._histories.into(self._dataset))

    @cached_property
    def _replacing(self) -> list[WriteHistory]:
        return [
            history
            for history in self.writes
            if effect(history.mode, history.completed, WORST).replaces and self._dataset not in history.edge.sources
        ]

    @property
    def is_view(self) -> bool:
        modes = set(map(self._histories.mode, self._edges)) or {history.mode for history in self.writes}
        return modes == {Mode.VIEW}

    def replaced_after(self, tick: Tick) -> Tick:
        """Return when the first replace ends of those that start after the tick, or FOREVER."""
        found = FOREVER
        for history in self._replacing if tick < self._last_start else ():
            timeline = history.timeline
            for index in range(bisect_right(timeline.starts, tick), len(timeline)):
                if timeline.starts[index] > found:
                    break
                if not self._histories.made_no_version(history, index):
                    found = min(found, timeline.ends[index])
        return found

    def until(self, history: WriteHistory, source_until: Tick) -> Tick | None:
        """Return until when the dataset has what these runs took from a source, or None if they all came too late."""
        timeline = history.recorded
        if history.mode is Mode.VIEW:
            return min(source_until, self.replaced_after(timeline.reach[-1]))
        if not (in_time := bisect_left(timeline.starts, source_until)):
            return None
        goes_on = history.status is Status.DECLARED or (history.edge.streaming and history.status is Status.UNFINISHED)
        return self.replaced_after(source_until if goes_on else timeline.reach[in_time - 1])
