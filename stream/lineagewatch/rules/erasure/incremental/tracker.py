"""Keeps every erasure's propagation up to date, doing as little as it can.

Invariant: an erasure that `notice` does not return has the verdicts that it had. One that it returns is *touched*
(judged again as it is), *revised* (solved from some tick on) or *restarted* (solved anew), whichever is least.

Example: a VACUUM touches the erasures that waited for it. Tonight's rebuild revises those with data in its output.
A late run from before an erasure's opening restarts that erasure.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import chain
from typing import cast

from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.explain.steps import Remedies, Situation, remedies
from lineagewatch.rules.erasure.incremental.affected import AffectedErasures
from lineagewatch.rules.erasure.incremental.caches import CachedHistories, Makers
from lineagewatch.rules.erasure.incremental.changes import WriteChange, Writes
from lineagewatch.rules.erasure.incremental.observations import Observations
from lineagewatch.rules.erasure.incremental.pasts import Pasts
from lineagewatch.rules.erasure.incremental.propagation import LivePropagation
from lineagewatch.rules.erasure.incremental.sharing import Sharing, VisitOrders
from lineagewatch.rules.erasure.openings import Openings
from lineagewatch.rules.erasure.recipients import Disclosing
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.modes import VIEW_KINDS, VIEWS
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.state.folders import folders_above
from lineagewatch.state.graph import Rewiring
from lineagewatch.state.probes import bits
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick


@dataclass(slots=True)
class _Tracked:
    id: str
    bit: int
    propagation: LivePropagation | None = None  # kept only while something is open, and dropped to ask for a new one
    written: dict[str, Tick] = field(default_factory=dict)  # what the propagation has yet to take in
    recounted: set[str] = field(default_factory=set)  # where it has yet to read counts that changed nothing

    def read_counts(self) -> None:
        if self.propagation:
            self.propagation.scope.read_counts(self.recounted.union(self.written))
        self.recounted.clear()


class LiveTracker(Tracker):
    histories: CachedHistories

    def __init__(self, openings: Openings, histories: CachedHistories, requests: dict[str, Request]) -> None:
        self._graph = histories.graph
        self._orders = VisitOrders(histories.graph)
        self._affected = AffectedErasures(histories)
        self._writes = Writes(histories, self._affected)
        self._shared = Sharing(histories)
        self._shared_remedies: dict[Situation, Remedies] = {}
        self._makers = Makers(histories)
        self._pasts = Pasts(histories, self._orders, self._shared)
        self._observations = Observations(histories, self._affected)
        self._tracked: dict[str, _Tracked] = {}
        self._by_bit: list[_Tracked] = []
        self._free: list[int] = []  # a heap of the bits that settled requests had
        self._open = 0  # a bit for each erasure with open copies
        self._due = 0  # a bit for each that `notice` has returned, at most until it is followed
        self._dirty: set[str] = set()
        super().__init__(openings, histories, requests)

    def revisit(self, request_ids: set[str]) -> None:
        super().revisit(request_ids)
        for request_id in request_ids:
            self._track(request_id, self.requests.get(request_id))
        self._dirty |= request_ids

    def release(self, request_ids: list[str]) -> None:
        """Keep nothing of these requests, which are settled."""
        mask = 0
        for request_id in request_ids:
            self.openings.forget(request_id)
            del self.requests[request_id]
            bit = self._tracked.pop(request_id).bit
            self._pasts.register(bit, None)
            heappush(self._free, bit)
            mask |= 1 << bit
        self._affected.release(mask)
        self._pasts.drop_unused()

    def _track(self, request_id: str, request: Request | None) -> _Tracked:
        if (tracked := self._tracked.get(request_id)) is None:
            bit = heappop(self._free) if self._free else len(self._by_bit)
            tracked = self._tracked[request_id] = _Tracked(request_id, bit)
            self._by_bit[bit : bit + 1] = [tracked]
        tracked.propagation = None
        self._pasts.register(tracked.bit, request)
        return tracked

    def propagation(self, request: Request) -> LivePropagation:
        tracked = self._tracked.get(request.id) or self._track(request.id, request)
        if tracked.propagation and not tracked.written:
            tracked.read_counts()
            return tracked.propagation
        return LivePropagation(
            request, self.histories, self._orders, self._shared, self._pasts.of(tracked.bit, request)
        )

    def follow(self, request_id: str) -> Propagation | None:
        if (tracked := self._tracked.get(request_id)) is None:
            return None  # An earlier policy opened it.
        tracked.read_counts()
        request, propagation, written = self.requests.get(request_id), tracked.propagation, tracked.written
        tracked.propagation, tracked.written = None, {}
        self._open &= ~(1 << tracked.bit)
        self._due &= ~(1 << tracked.bit)
        if request is None or request.withdrawal:
            self._affected.forget(tracked.bit)
            return None
        if propagation is None:
            propagation = self.propagation(request)
            self._affected.record(tracked.bit, propagation)
        elif written:
            self._affected.record(tracked.bit, propagation, propagation.revise(written))
        return propagation

    def keep_open(self, propagation: Propagation) -> None:
        tracked = self._tracked[propagation.request.id]
        tracked.propagation = cast(LivePropagation, propagation)
        self._open |= 1 << tracked.bit

    def remedies(self, situation: Situation) -> Remedies:
        if (found := self._shared_remedies.get(situation)) is None:
            found = self._shared_remedies[situation] = remedies(situation, self._makers, self.histories)
        return found

    def notice(self, update: Update) -> set[str]:
        changes, rewiring = update.changes, update.rewiring
        self._dirty = set()
        self._shared.clear()
        self._shared_remedies.clear()
        self.surroundings.clear()
        self._orders.follow(rewiring)
        self.histories.review_feeds(changes, rewiring)
        self._observations.outdate(changes, rewiring.renamed)
        observed = rewiring.reinspected
        redefined = update.reclassified | rewiring.renamed | rewiring.rewired
        rebounded = self._writes.rebounded(changes)
        edges = chain(self._writes.edges_of(changes), (write.edge for write in rebounded))
        refed = self.histories.follow(edges, redefined | observed, update.reclassified)
        writes = [write for before, run in changes.attempts for write in self._writes.of(before, run)] + rebounded
        written = {write.edge.dataset for write in writes}
        backdated = self._backdated_views(
            rewiring, redefined | observed, update.reclassified, written | update.restated
        )
        disclosing = self.histories.recipients.notice(update)
        if self._tracked:
            self._follow_disclosures(disclosing)
            restart, rejudge, corrected = self._observations.consequences(changes, observed)
            self._restart(restart)
            self._touch(rejudge)
            self._note_counts({self._graph.resolve(probed.dataset) for probed in changes.probes} | corrected.keys())
            self._follow_pasts(update, writes, redefined, backdated, corrected, self._follow_versions())
            self._follow_graph(update, redefined | backdated)
            self._follow_writes(update, writes)
            for name in self._makers.review(written | refed, changes, self._has_erasures_at_rest):
                self._touch(self._affected.watchers(name) & self._open)
        self.revisit(self.openings.notice(update, written, redefined))
        return self._dirty

    def _follow_disclosures(self, runs: list[Disclosing]) -> None:
        """Touch the erasures for which a job with recipients may be a new one, or may have outdated a notice."""
        masks, affected = {True: 0, False: 0}, self._affected
        for run in runs:
            for name in run.datasets:
                masks[run.is_first] |= affected.watchers(name) & self._open | affected.moved_since(run.since, name)
        self._touch(masks[True])
        others = filter(None, (self.requests.get(self._by_bit[bit].id) for bit in bits(masks[False])))
        self._dirty.update(request.id for request in others if request.history.ruled("notify"))
        # Nobody watches a copy that was gone before the opening.
        if (since := min((run.since for run in runs if run.is_first), default=FOREVER)) < FOREVER:
            self._dirty.update(request.id for request in self.requests.values() if request.opening >= since)

    def _note_counts(self, datasets: set[str]) -> None:
        """Have the kept propagations read these datasets' counts again, should they ever be used."""
        for name in datasets:
            for bit in bits(self._affected.watchers(name) & self._open):
                self._by_bit[bit].recounted.add(name)

    def _follow_versions(self) -> dict[str, Tick]:
        """Revise the erasures that a reported version may change. Return from when each such table may differ."""
        versioned: dict[str, Tick] = {}
        for name, since, mask, revise_from in self._observations.reported_versions():
            versioned[name] = since
            if mask:
                for dataset in (name, *filter(self.histories.has_runs_looking_back, self._graph.successors(name))):
                    self._note_write(mask, dataset, revise_from)
        return versioned

    def _has_erasures_at_rest(self, dataset: str) -> bool:
        """Tell whether an open erasure watches it that is not due anyway. In a burst of runs, most are."""
        return bool(self._affected.watchers(dataset) & self._open & ~self._due)

    def _follow_pasts(
        self,
        update: Update,
        writes: list[WriteChange],
        redefined: set[str],
        backdated: set[str],
        corrected: dict[str, Tick],
        versioned: dict[str, Tick],
    ) -> None:
        """Tell the shared pasts what changed, and restart the erasures that opened after such a change."""
        if not self._pasts.in_use:
            return
        graph, watchers, changed = self._graph, self._affected.watchers, dict.fromkeys(backdated, BEGINNING)

        def note(names: Iterable[str], since: Tick) -> None:
            for name in names:
                changed[name] = min(since, changed.get(name, FOREVER))

        for write in writes:
            since = BEGINNING if self._observations.may_own_a_commit(write) else write.since
            if since < changed.get(write.edge.dataset, FOREVER):
                changed[write.edge.dataset] = since
        for name, since in corrected.items():
            note([name], self._first_possible(name) if since == BEGINNING else since)
        for name in redefined:
            since = BEGINNING if name in update.rewiring.renamed else self._first_possible(name)
            note([name, *graph.successors(name)] if name in update.reclassified else [name], since)
        for name, since in versioned.items():
            note([name, *graph.successors(name)], since)
        self._restart(self._pasts.notice(changed))
        # A run that looks back can bring data from a dataset that had ceased to matter.
        plain = self.histories.plainly_fed
        for edge in {write.edge.dataset: write.edge for write in writes if write.edge.dataset not in plain}.values():
            for name in (edge.dataset, *edge.sources) if self.histories.has_runs_looking_back(edge.dataset) else ():
                for mask in self._pasts.that_reached(name, unless=watchers(name)):
                    self._restart(mask)

    def _first_possible(self, dataset: str) -> Tick:
        """Return a tick before which the dataset cannot have held any erasure's data."""
        writes = self.histories.into(dataset)
        if self._affected.is_erased(dataset) or any(writes.of(VIEW_KINDS)):
            return BEGINNING
        starts = (
            timeline.starts[0]
            for edge in self._graph.feeds_into(dataset)
            for _, timeline in self._graph.timelines(edge.shape)
        )
        return Tick(min([FOREVER, *starts, *(history.timeline.starts[0] for history in writes)]) - 1)

    def _follow_graph(self, update: Update, redefined: set[str]) -> None:
        """Restart the erasures that rest on a dataset with another name, profile or wiring."""
        rewiring = update.rewiring
        # A reader of a folder or of a link may have gained an input that already holds data.
        gained = {source for source, target in rewiring.added if target in rewiring.rewired}
        for name in redefined | gained:
            self._restart(self._affected.watchers(name))
        # Column lineage, or a file in it, may be the first to name an erased dataset.
        folders = (folder for name in update.changes.datasets for folder in folders_above(name))
        for name in rewiring.implied.union(map(self._graph.resolve, folders)):
            if self._affected.watchers(name) and not self.histories.profiles[name].named:
                self._restart(self._affected.watchers(name))

    def _follow_writes(self, update: Update, writes: list[WriteChange]) -> None:
        for write in writes:
            if reloading := self._affected.with_other_reload_sources(write.edge, write.completed is not None):
                self._restart(reloading)
            if disturbed := self._observations.disturbed_by(write):
                self._restart(disturbed)
            affected = self._affected.affected(*write)
            if write.edge.reads_versions:
                affected |= self._observations.fed_by_old_versions(write)
            if affected:
                self._note_write(affected, write.edge.dataset, write.since)
            if self.histories.policy.has_backups and self.histories.backups.period(name := write.edge.dataset):
                # Its date moves, even where it holds the data all the same.
                self._touch(self._affected.watchers(name) & self._open | self._affected.moved_since(write.since, name))
        if writes and self._affected.changed_since(min(write.since for write in writes)):
            for run in (run for pair in update.changes.attempts for run in pair if run and run.start == run.end):
                self._restart(self._affected.swapping(run))

    def _touch(self, mask: int) -> None:
        self._due |= mask
        self._dirty.update(self._by_bit[bit].id for bit in bits(mask))

    def _backdated_views(
        self, rewiring: Rewiring, redefined: set[str], reclassified: set[str], touched: set[str]
    ) -> set[str]:
        """Return the views whose past may have changed, with their inputs: no data need have reached them so far.

        A view that was read before its first known definition is taken to have shown its inputs all along.
        """
        histories = self.histories
        refed = redefined.union(*map(self._graph.successors, reclassified))
        suspects = histories.known_older_views.keys() & refed.union(touched, rewiring.implied)
        if not self._tracked:
            return histories.review_older_views(suspects)
        suspects.update(edge.dataset for edge in rewiring.new_feeds if histories.mode(edge) in VIEWS)
        views = [view.edge for name in refed for view in histories.into(name).of(VIEW_KINDS)]
        suspects.update(edge.dataset for edge in views)
        return histories.review_older_views(suspects).union(*(edge.sources for edge in views))

    def _note_write(self, mask: int, dataset: str, since: Tick) -> None:
        """Have these erasures revised from that tick on, or restarted if it is before their opening."""
        self._due |= mask
        for bit in bits(mask):
            tracked = self._by_bit[bit]
            self._dirty.add(tracked.id)
            if tracked.propagation and since > tracked.propagation.request.opening:
                tracked.written[dataset] = min(since, tracked.written.get(dataset, since))
            else:
                tracked.propagation = None

    def _restart(self, mask: int) -> None:
        if not mask:
            return
        for bit in bits(mask):
            self._by_bit[bit].propagation = None
            self._dirty.add(self._by_bit[bit].id)
