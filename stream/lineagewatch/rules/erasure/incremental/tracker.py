"""Keeps every erasure's propagation up to date, doing as little as it can."""

from dataclasses import dataclass, field
from typing import cast

from lineagewatch.rules.base import RuleContext, Update
from lineagewatch.rules.erasure.explain.producers import Producer, producer_of
from lineagewatch.rules.erasure.explain.steps import Remedies, Situation, remedies
from lineagewatch.rules.erasure.incremental.affected import AffectedErasures, bits
from lineagewatch.rules.erasure.incremental.caches import CachedHistories, VisitOrders
from lineagewatch.rules.erasure.incremental.observations import Observations
from lineagewatch.rules.erasure.incremental.propagation import LivePropagation
from lineagewatch.rules.erasure.incremental.sharing import Sharing
from lineagewatch.rules.erasure.incremental.writes import WriteChange, Writes
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.modes import VIEWS
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.state.folders import folders_above
from lineagewatch.state.graph import Rewiring
from lineagewatch.state.timeline import Tick


@dataclass(slots=True)
class _Tracked:
    id: str
    bit: int
    is_open: bool = False
    propagation: LivePropagation | None = None  # kept only while something is open, and dropped to ask for a new one
    written: dict[str, Tick] = field(default_factory=dict)  # what the propagation has yet to take in


class LiveTracker(Tracker):
    histories: CachedHistories

    def __init__(self, context: RuleContext) -> None:
        histories = CachedHistories(context.graph, context.profiles, context.policy)
        self._graph = context.graph
        self._orders = VisitOrders(context.graph)
        self._affected = AffectedErasures(histories)
        self._writes = Writes(histories, self._affected)
        self._shared = Sharing(histories)
        self._shared_remedies: dict[Situation, Remedies] = {}
        self._producers: dict[str, Producer] = {}
        self._rerunnable: dict[str, set[str]] = {}  # by job, the datasets that it was last seen to produce
        self._observations = Observations(histories, self._affected)
        self._tracked: dict[str, _Tracked] = {}
        self._by_bit: list[_Tracked] = []
        self._dirty: set[str] = set()
        super().__init__(histories)

    def _reassemble(self, request_ids: set[str]) -> None:
        super()._reassemble(request_ids)
        for request_id in request_ids:
            if (tracked := self._tracked.get(request_id)) is None:
                tracked = self._tracked[request_id] = _Tracked(request_id, len(self._by_bit))
                self._by_bit.append(tracked)
            tracked.propagation = None
        self._dirty |= request_ids

    def propagation(self, request: Request) -> LivePropagation:
        tracked = self._tracked[request.id]
        if tracked.propagation and not tracked.written:
            return tracked.propagation
        return LivePropagation(request, self.histories, self._orders, self._shared)

    def follow(self, request_id: str) -> Propagation | None:
        if (tracked := self._tracked.get(request_id)) is None:
            return None  # An earlier policy opened it.
        request, propagation, written = self.request(request_id), tracked.propagation, tracked.written
        tracked.is_open, tracked.propagation, tracked.written = False, None, {}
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
        tracked.is_open, tracked.propagation = True, cast(LivePropagation, propagation)

    def remedies(self, situation: Situation) -> Remedies:
        if (found := self._shared_remedies.get(situation)) is None:
            for name, _ in situation.holders:
                if name not in self._producers:
                    self._note_producer(name)
            found = self._shared_remedies[situation] = remedies(situation, self._producers, self.histories)
        return found

    def notice(self, update: Update) -> set[str]:
        changes, rewiring = update.changes, update.rewiring
        self._dirty = set()
        self._shared.clear()
        self._shared_remedies.clear()
        self._orders.forget_those_with({source for source, _ in rewiring.added | rewiring.removed})
        redefined = update.reclassified | rewiring.renamed | rewiring.rewired
        observed, restart, rejudge = self._observations.notice(changes, rewiring.renamed)
        writes = [write for before, run in changes.attempts for write in self._writes.of(before, run)]
        written = {write.edge.dataset for write in writes}
        refed = redefined.union(observed, *map(self._graph.downstream, update.reclassified))
        for name in written | refed:
            self.histories.forget(name)
        backdated = self._backdated_views(rewiring, refed, written | update.restated)
        if self._tracked:
            self._restart(restart)
            self._dirty.update(self._by_bit[bit].id for bit in bits(rejudge))
            self._follow_graph(update, redefined.union(backdated, *rewiring.removed))
            self._follow_writes(update, writes)
            moved_on = (self._rerunnable.get(job, ()) for job in changes.jobs if len(self._graph.shapes_of(job)) > 1)
            self._review_producers((written | refed).union(*moved_on) & self._producers.keys())
        self._reassemble(self._openings.notice(update, written, redefined))
        return self._dirty

    def _follow_graph(self, update: Update, redefined: set[str]) -> None:
        # A reader of a folder or of a link may have gained an input that already holds data.
        gained = {source for source, target in update.rewiring.added if target in update.rewiring.rewired}
        for name in redefined | gained:
            self._restart(self._affected.watchers(name))
        # Column lineage, or a file in it, may be the first to name an erased dataset.
        folders = (folder for name in update.changes.datasets for folder in folders_above(name))
        for name in update.rewiring.implied.union(map(self._graph.resolve, folders)):
            if self._affected.watchers(name) and not self.histories.profiles[name].named:
                self._restart(self._affected.watchers(name))

    def _follow_writes(self, update: Update, writes: list[WriteChange]) -> None:
        for write in writes:
            self._restart(self._observations.disturbed_by(write))
            if affected := self._affected.affected(*write):
                self._note_write(affected, write.edge.dataset, write.since)
        if writes and self._affected.changed_since(min(write.since for write in writes)):
            for run in (run for pair in update.changes.attempts for run in pair if run and run.start == run.end):
                self._restart(self._affected.swapping(run))

    def _note_producer(self, dataset: str) -> Producer:
        if former := self._producers.get(dataset):
            self._rerunnable.get(former.job, set()).discard(dataset)
        producer = self._producers[dataset] = producer_of(self.histories, dataset)
        if producer.one_off in (None, "moved_on"):
            self._rerunnable.setdefault(producer.job, set()).add(dataset)
        return producer

    def _review_producers(self, datasets: set[str]) -> None:
        for name in datasets:
            if self._producers[name] != self._note_producer(name):
                watching = (self._by_bit[bit] for bit in bits(self._affected.watchers(name)))
                self._dirty.update(tracked.id for tracked in watching if tracked.is_open)

    def _backdated_views(self, rewiring: Rewiring, refed: set[str], touched: set[str]) -> set[str]:
        """Return the views whose past may have changed, with their inputs: no data need have reached them so far."""
        histories = self.histories
        suspects = histories.known_older_views.keys() & refed.union(touched, rewiring.implied)
        if not self._tracked:
            return histories.review_older_views(suspects)
        suspects.update(edge.dataset for edge in rewiring.new_feeds if histories.mode(edge) in VIEWS)
        views = [edge for name in refed for edge in self._graph.feeds_into(name) if histories.mode(edge) in VIEWS]
        suspects.update(edge.dataset for edge in views)
        return histories.review_older_views(suspects).union(*(edge.inputs for edge in views))

    def _note_write(self, mask: int, dataset: str, since: Tick) -> None:
        for bit in bits(mask):
            tracked = self._by_bit[bit]
            self._dirty.add(tracked.id)
            if tracked.propagation and since > tracked.propagation.request.opening:
                tracked.written[dataset] = min(since, tracked.written.get(dataset, since))
            else:
                tracked.propagation = None

    def _restart(self, mask: int) -> None:
        for bit in bits(mask):
            self._by_bit[bit].propagation = None
            self._dirty.add(self._by_bit[bit].id)
