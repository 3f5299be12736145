"""The rule behind `unpropagated_erasure`: keeps every erasure's walk up to date, doing as little as it can."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.erasure.explain.steps import Producer, erased_dataset_steps, producer_of, remedies
from lineagewatch.rules.erasure.incremental.affected import AffectedErasures, bits
from lineagewatch.rules.erasure.incremental.sharing import Sharing
from lineagewatch.rules.erasure.incremental.writes import Writes
from lineagewatch.rules.erasure.openings import Openings
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import VIEWS
from lineagewatch.rules.erasure.solver.order import VisitOrders
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.solver.states import OPEN_STATES, holders
from lineagewatch.rules.findings import Step, Unpropagated
from lineagewatch.rules.profiles import Owner, Profiles
from lineagewatch.state.fold import Changes
from lineagewatch.state.graph import Graph, Rewiring
from lineagewatch.state.timeline import FOREVER, TICKS, last_tick

Remedies = tuple[tuple[tuple[str, str], ...], tuple[Step, ...]]


@dataclass(slots=True)
class _Tracked:
    id: str
    bit: int
    request: Request | None = None
    walk: Propagation | None = None  # kept only while something is open, and dropped to ask for a new one
    written: dict[str, int] = field(default_factory=dict)  # what the walk has yet to take in


class ErasureRule:
    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self._graph = graph
        self._profiles = profiles
        self._settings = policy.policy.erasure
        self.flows = Histories(graph, profiles, policy)
        self._plans = VisitOrders(graph)
        self._openings = Openings(self.flows, policy)
        self._affected = AffectedErasures(self.flows)
        self._writes = Writes(self.flows, self._affected)
        self._shared = Sharing(self.flows)
        self._shared_remedies: dict[object, Remedies] = {}
        self._producers: dict[str, Producer | None] = {}
        self._tracked: dict[str, _Tracked] = {}
        self._by_bit: list[_Tracked] = []
        self.dirty = DirtySet()
        #: The deadline of each erasure that has a stale or unverified dataset.
        self.open: dict[str, int] = {}
        self._reassemble(self._openings.find_all())

    def requests(self) -> Iterator[Request]:
        return (tracked.request for tracked in self._tracked.values() if tracked.request)

    def request(self, request_id: str) -> Request | None:
        return self._tracked[request_id].request if request_id in self._tracked else None

    def walk(self, request: Request) -> Propagation:
        tracked = self._tracked[request.id]
        return tracked.walk if tracked.walk and not tracked.written else self._new_walk(request)

    def _new_walk(self, request: Request) -> Propagation:
        return Propagation(request, self.flows, self._plans, self._shared)

    def notice(self, changes: Changes, rewiring: Rewiring, restated: set[str], reclassified: set[str]) -> None:
        """The records of the `restated` datasets changed, and for the `reclassified` so did their part in erasures."""
        self._shared.clear()
        self._shared_remedies.clear()
        self._plans.forget_those_with({source for source, _ in rewiring.added | rewiring.removed})
        writes = [write for before, run in changes.runs for write in self._writes.of(before, run)]
        redefined = reclassified | rewiring.renamed | rewiring.rewired
        written = {feed.dataset for feed, _, _ in writes}
        refed = redefined.union(*map(self._graph.downstream, reclassified))
        for name in written | refed:
            self.flows.forget(name)
        backdated = self._backdated_views(rewiring, refed, written | restated)
        if self._tracked:
            for name in redefined.union(backdated, *rewiring.removed):
                self._restart(self._affected.watchers(name))
            for feed, since, completed in writes:
                if affected := self._affected.affected(feed, since, completed):
                    self._note_write(affected, feed.dataset, since)
            if writes and self._affected.changed_since(min(since for _, since, _ in writes)):
                for run in (one for pair in changes.runs for one in pair if one and one.start == one.end):
                    self._restart(self._affected.swapping(run))
            self._review_producers((written | refed) & self._producers.keys())
            if changes.reowned_jobs:
                self.dirty.touched.update(self.open)
        self._reassemble(self._openings.notice(changes, written, redefined))

    def _backdated_views(self, rewiring: Rewiring, refed: set[str], touched: set[str]) -> set[str]:
        """The views whose past may have changed, with their inputs: no data need have reached them so far."""
        flows = self.flows
        suspects = flows.older_views.keys() & refed.union(touched, rewiring.implied)
        if not self._tracked:
            return flows.review_older_views(suspects)
        suspects.update(feed.dataset for feed in rewiring.new_feeds if flows.mode(feed) in VIEWS)
        views = [feed for name in refed for feed in self._graph.feeds_into(name) if flows.mode(feed) in VIEWS]
        suspects.update(feed.dataset for feed in views)
        return flows.review_older_views(suspects).union(*(feed.inputs for feed in views))

    def _note_write(self, mask: int, dataset: str, since: int) -> None:
        for bit in bits(mask):
            tracked = self._by_bit[bit]
            self.dirty.touched.add(tracked.id)
            if tracked.walk and since > tracked.walk.request.opening:
                tracked.written[dataset] = min(since, tracked.written.get(dataset, since))
            else:
                tracked.walk = None

    def _restart(self, mask: int) -> None:
        for bit in bits(mask):
            self._by_bit[bit].walk = None
            self.dirty.touched.add(self._by_bit[bit].id)

    def _review_producers(self, datasets: set[str]) -> None:
        for name in datasets:
            if (producer := producer_of(self.flows, name)) != self._producers[name]:
                self._producers[name] = producer
                watching = (self._by_bit[bit].id for bit in bits(self._affected.watchers(name)))
                self.dirty.touched.update(filter(self.open.__contains__, watching))

    def _reassemble(self, request_ids: set[str]) -> None:
        for request_id in request_ids:
            if (tracked := self._tracked.get(request_id)) is None:
                tracked = self._tracked[request_id] = _Tracked(request_id, len(self._by_bit))
                self._by_bit.append(tracked)
            tracked.request, tracked.walk = self._openings.request(request_id), None
        self.dirty.touched |= request_ids

    def judge(self, request_id: str, now: int) -> Unpropagated | None:
        if (tracked := self._tracked.get(request_id)) is None:
            return None  # An earlier policy opened it.
        request, walk, written = tracked.request, tracked.walk, tracked.written
        tracked.walk, tracked.written = None, {}
        self.open.pop(request_id, None)
        if request is None or request.withdrawal:
            self._affected.forget(tracked.bit)
            return None
        if walk is None:
            walk = self._new_walk(request)
            self._affected.record(tracked.bit, walk)
        elif written:
            self._affected.record(tracked.bit, walk, walk.revise(written))
        tick = last_tick(now)
        for holds in walk.holds:
            if ends := [bounds[-1] for bounds in holds.values() if tick < bounds[-1] < FOREVER]:
                self.dirty.wake(request_id, min(ends) // TICKS)
        states = holders(walk, self._profiles, now)
        if not any(state in OPEN_STATES for state in states.values()):
            return None
        tracked.walk, self.open[request_id] = walk, request.deadline
        return self._finding(walk, states, now)

    def _finding(self, walk: Propagation, states: dict[str, str], now: int) -> Unpropagated | None:
        request = walk.request
        warning_from = request.opened_at + self._settings.warn_after
        critical_from = request.deadline - self._settings.critical_before
        for moment in (warning_from, critical_from, request.deadline):
            if moment > now:
                self.dirty.wake(request.id, moment)
        if now < min(warning_from, critical_from):
            return None
        datasets, steps = self.remedies(walk, states)
        first = request.erasings[0]
        return Unpropagated(
            erasure=request.id,
            reason="stale" if "stale" in states.values() else "unverified",
            severity="critical" if now >= critical_from else "warning",
            evidence=(first.start, first.job, first.run),
            owner=self.owner(request),
            deadline=request.deadline,
            overdue=now >= request.deadline,
            erased=request.erased,
            datasets=datasets,
            steps=steps,
        )

    def owner(self, request: Request) -> Owner | None:
        """Whom the policy names for erasures, else the owner of an erasing job."""
        if self._settings.owner:
            return self._settings.owner, "asserted"
        return next(filter(None, (self._profiles.job_owner(one.job) for one in request.erasings)), None)

    def remedies(self, walk: Propagation, states: dict[str, str]) -> Remedies:
        given = erased_dataset_steps(walk, states)
        key = (frozenset(states.items()), frozenset(given.items()))
        if (found := self._shared_remedies.get(key)) is None:
            for name in set(states).difference(self._producers):
                self._producers[name] = producer_of(self.flows, name)
            found = self._shared_remedies[key] = remedies(states, self._producers, given, self.flows)
        return found
