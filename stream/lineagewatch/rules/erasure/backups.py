"""The datasets that the policy calls backups: which of them lineage fills, and when one had files past its period."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from lineagewatch.policy.patterns import PolicyIndex, plain_name
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.writes import CLOCK_SLACK
from lineagewatch.rules.erasure.sources import source_name
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.folders import folders_above
from lineagewatch.state.graph import Graph
from lineagewatch.state.searches import NO_END
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, first_tick, time_of


class Overdue(NamedTuple):
    """Inspections in a row that found one and the same oldest file, and found it past the backup's period."""

    oldest_file: int
    seen_at: int  # the first of them
    ended_at: int  # the inspection after them, or NO_END
    folder: str


class Listing(NamedTuple):
    """One inspection of a plain folder."""

    time: int
    oldest_file: int | None


class Backups:
    """Knows the backups, whatever the request. `notice` keeps it in step with the graph."""

    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self._graph, self._profiles, self._policy = graph, profiles, policy
        self._known: set[str] | None = None  # Nothing is worked out until a request asks.
        self._listings: dict[str, list[Listing]] = {}
        self._overdue: dict[str, list[Overdue]] = {}
        self._unfed: set[str] | None = None

    def frozen(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> "Backups":
        backups = Backups(graph, profiles, policy)
        backups._known, backups._unfed = self._known, self._unfed
        return backups

    def period(self, dataset: str) -> int | None:
        """Return the time within which a backup is rotated. Under a legal hold, it is not."""
        profile = self._profiles[dataset]
        return profile.settings.backup if profile.gets_verdicts and not profile.settings.hold else None

    def names(self) -> set[str]:
        """Return the backups that events name, and those that the policy names outright or as `FOLDER/*`."""
        if self._known is None:
            patterns = (pattern for pattern, settings in self._policy.policy.datasets.items() if settings.backup)
            listed = {
                source_name(name, self._graph) for one in patterns if (name := plain_name(one.removesuffix("/*")))
            }
            self._known = set(filter(self.period, listed | self._graph.datasets() if self._policy.has_backups else ()))
        return self._known

    def unfed(self) -> set[str]:
        """Return the backups of which no event says what goes into them. They may hold anybody."""
        if self._unfed is None:
            self._unfed = {name for name in self.names() if not self._is_fed(name)}
        return self._unfed

    def _is_fed(self, name: str) -> bool:
        graph = self._graph
        if graph.predecessors(name) - {name}:
            return True
        return any(graph.predecessors(other) - {other} for other in graph.contents(name) | graph.containers(name))

    def folders(self, dataset: str) -> list[str]:
        """Return the backups that this one lies in."""
        above = (folder for name in self._graph.aliases.names(dataset) for folder in folders_above(name))
        return [folder for folder in map(self._graph.resolve, above) if folder != dataset and self.period(folder)]

    def listings(self, folder: str) -> list[Listing]:
        if folder not in self._listings:
            states = (entry for part in self._graph.inspections(folder) for entry in part.states.items())
            found = (
                Listing(time, state.oldest_file)
                for state, times in states
                if state.format in ("folder", "absent")
                for time in times
            )
            self._listings[folder] = sorted(found, key=lambda listing: (listing.time, listing.oldest_file or 0))
        return self._listings[folder]

    def overdue(self, folder: str) -> list[Overdue]:
        if folder not in self._overdue:
            found = self._overdue[folder] = []
            for time, oldest in self.listings(folder) if (period := self.period(folder) or 0) else ():
                if found and found[-1].ended_at == NO_END:
                    if oldest == found[-1].oldest_file:
                        continue
                    found[-1] = found[-1]._replace(ended_at=time)
                if oldest is not None and oldest + period < time:
                    found.append(Overdue(oldest, time, NO_END, folder))
        return self._overdue[folder]

    def outliving(self, dataset: str, written_at: int) -> Overdue | None:
        """Return the last time that the backup had an overdue file which was written by then."""
        found = (one for folder in (dataset, *self.folders(dataset)) for one in self.overdue(folder))
        old_enough = (one for one in found if one.oldest_file <= written_at + CLOCK_SLACK)
        return max(old_enough, key=lambda one: (one.ended_at, one), default=None)

    def seen_without(self, dataset: str, written_at: int, since: int) -> int | None:
        """Return the first inspection from `since` on that found no file which was written by then."""
        times = []
        for listings in map(self.listings, (dataset, *self.folders(dataset))):
            later = listings[bisect_left(listings, since, key=lambda listing: listing.time) :]
            times += [time for time, oldest in later if oldest is None or oldest > written_at][:1]
        return min(times, default=None)

    def read_for(self, request: Request) -> dict[str, Tick]:
        """Return the backups that were read while they may have had the person, though no lineage shows that.

        Each comes with the tick until which it may. Nothing says when the last copy was backed up, so the deadline
        stands in for that.
        """
        found = {}
        for name in filter(self._graph.successors, self.names()):
            until = self._may_hold_until(name, request)
            shapes = (shape for shape in self._graph.shapes_with(name) if self._reads(shape, name))
            for _, runs in (one for shape in shapes for one in self._graph.timelines(shape)) if until else ():
                place = bisect_left(runs.reach, request.opening)
                if place < len(runs) and max(runs.starts[place], request.opening) < until:
                    found[name] = until
        return found

    def last_doubt(self, request: Request) -> Tick:
        """Return a tick after which no read of any backup brings the person back, by the inspections so far."""
        if not self._policy.has_backups or request.awaits_erasure:
            return BEGINNING
        longest = max(settings.backup or 0 for settings in self._policy.policy.datasets.values())
        inspected = filter(self.period, set(map(self._graph.resolve, self._graph.store.inspections)))
        rotated = first_tick(max(request.deadline, time_of(request.last_word)) + longest)
        return max([rotated, *(self._may_hold_until(name, request) for name in inspected)])

    def _may_hold_until(self, name: str, request: Request) -> Tick:
        ends = (one.end for one in request.erasings if not all(map(self.period, one.datasets)))
        written_at = max([request.deadline, *ends]) if not request.awaits_erasure else 0
        until = written_at + (self.period(name) or 0) if written_at and name in self.unfed() else 0
        if overdue := self.outliving(name, written_at):
            until = max(until, overdue.ended_at)
        return FOREVER if until >= time_of(FOREVER) else first_tick(until)

    def _reads(self, shape: int, name: str) -> bool:
        return any(name in feed.inputs and name != feed.dataset for feed in self._graph.wiring(shape).feeds)

    def notice(self, update: Update, requests: Iterable[Request]) -> set[str]:
        """Take in a batch, and return the ids of the requests to solve anew."""
        if not self._policy.has_backups or self._known is None:
            return set()
        graph, rewiring, unfed = self._graph, update.rewiring, self.unfed()
        edges = {name for edge in rewiring.added | rewiring.removed for name in edge}
        if not self._known.isdisjoint(rewiring.renamed) or any(map(self.period, rewiring.renamed)):
            self._known, self._unfed, self._listings, self._overdue = None, None, {}, {}
            return {request.id for request in requests}
        former = self._known
        if met := set(filter(self.period, edges | update.restated)):
            self._known, self._unfed = former | {name for name in met if name in graph}, None
        # A new file changes nothing for the requests so far, until somebody reads it.
        changed = bool((unfed ^ self.unfed()) & former)
        for name in filter(self.period, {graph.resolve(one.dataset) for one in update.changes.inspections}):
            self._listings.pop(name, None)
            changed |= self._overdue.pop(name, []) != self.overdue(name)
        if changed:
            return {request.id for request in requests}
        runs = [run for pair in update.changes.attempts for run in pair if run]
        shapes = rewiring.relinked.union(run.shape for run in runs)
        read = {name for shape in shapes for feed in graph.wiring(shape).feeds for name in feed.inputs} & self.names()
        since = 0 if rewiring.relinked else min((run.start for run in runs), default=0)
        return {
            request.id
            for request in (requests if read else ())
            if any(self._may_hold_until(name, request) > first_tick(since) for name in read)
        }
