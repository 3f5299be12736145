"""What needs attention today: requests by days left, the most useful actions, what was searched, and alerts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from lineagewatch.alerts.model import Alert
from lineagewatch.common.graphs import components
from lineagewatch.common.times import DAY, from_datetime, to_datetime
from lineagewatch.events.names import split_name
from lineagewatch.rules.erasure.explain.steps import Step
from lineagewatch.rules.erasure.recipients import told
from lineagewatch.rules.erasure.searches import SEARCHED_FOR
from lineagewatch.rules.inventory import last_sweeps
from lineagewatch.rules.registry import Subject
from lineagewatch.rules.sign_off import sign_offs_of
from lineagewatch.state.graph import Graph
from lineagewatch.state.searches import holders_of
from lineagewatch.view import View, searched_stores

#: The actions are chosen for this many requests, those with the nearest deadlines.
MOST_REQUESTS = 1000
_MOST_ACTIONS = 5
_ALERTS_OF_A_CAUSE = 3
# Only once the sources are erased does it show what their copies need.
_STARTS = ("start_erasure", "cover_sources", "correct_name", "await_identity", "await_second_person")
# These check what the other steps did, or tell of it.
_ENDS = ("search", "notify")

Due = Literal["overdue", "week", "later"]
_Work = tuple[str, str, tuple[str, ...]]  # the task, and its job, or else its datasets or its recipient


@dataclass(frozen=True)
class SharedStep:
    """One step that several requests may need."""

    step: Step
    requests: list[str]
    closes: int  # the requests that have no step left once this one, and those before it, are done


@dataclass(frozen=True)
class AlertCause:
    kind: str
    reason: str
    critical: int
    total: int
    handled: int
    first: list[Alert]  # the most urgent few


@dataclass
class StoreCoverage:
    """One store that a search has tried, as its last listing had it."""

    store: str
    searched_at: datetime | None = None  # the end of its last whole search for somebody
    days_ago: int | None = None
    is_recent: bool = False
    problem: str | None = None  # why a later one does not count
    sampled_at: datetime | None = None
    datasets: int = 0
    unread: int = 0
    holding: int = 0  # those whose samples have personal values
    outside_lineage: int = 0  # those of them that alert for it


@dataclass(frozen=True)
class SearchCoverage:
    """The estate is what the stores list, and the datasets of lineage that lie in none of them."""

    datasets: int
    searched: int  # read whole, for somebody, and lately
    stores: list[StoreCoverage]  # those that most need a search first
    elsewhere: list[tuple[str, int]]  # the namespaces of the datasets in no such store, with how many


def days_left(deadline: datetime, now: datetime, timezone: str) -> int:
    """Return the calendar days to the deadline's own day, on which it is 0."""
    zone = ZoneInfo(timezone)
    return (deadline.astimezone(zone).date() - now.astimezone(zone).date()).days


def due_of(days: int) -> Due:
    """Sort a request by its days left."""
    return "overdue" if days < 0 else "week" if days <= 7 else "later"


def open_requests(view: View) -> dict[str, int]:
    """Return the days left of each open request, by its id, the most urgent first."""
    deadlines, now, zone = dict(view.erasures.open), to_datetime(view.now), view.policy.timezone
    for request in filter(None, map(view.erasures.requests.get, view.erasures.open)):
        # A clock that waits has as long left as when it stopped.
        if request.clock.stopped and request.clock.identity_asked:
            waited = request.clock.legal_deadline + view.now - request.clock.identity_asked
            deadlines[request.id] = min(waited, request.clock.ticket_deadline or waited)
    ordered = sorted(deadlines, key=lambda request_id: (deadlines[request_id], request_id))
    return {request_id: days_left(to_datetime(deadlines[request_id]), now, zone) for request_id in ordered}


def awaiting_confirmation(view: View) -> list[str]:
    """Return the ids of the requests with a declaration that awaits a second person."""
    requests = view.erasures.awake.values() if view.policy.four_eyes else ()
    return sorted(
        request.id
        for request in requests
        # A withdrawal that nobody seconds stops asking for attention once the request is complete.
        if request.history.unconfirmed
        or request.history.proposed
        or (request.history.waiting_withdrawal and request.id in view.erasures.open)
    )


def awaiting_receipts(view: View) -> dict[str, list[str]]:
    """Return by recipient the requests whose notice was sent, and is not confirmed."""
    found: dict[str, list[str]] = {}
    for request in view.erasures.awake.values():
        if request.history.ruled("notify"):
            for name, words in told(request.history).items():
                if words.sent and not (words.confirmed_at or words.waived):
                    found.setdefault(name, []).append(request.id)
    return {name: sorted(ids) for name, ids in sorted(found.items())}


def last_sign_off(view: View) -> datetime | None:
    """Return when the Art. 30 record was last signed. Only the record itself can say whether that still holds."""
    return max((to_datetime(one.time) for one in sign_offs_of(view.store)), default=None)


def search_coverage(view: View) -> SearchCoverage:
    graph, stores = view.graph, dict[str, StoreCoverage]()
    for one in searched_stores(view.store.searches.values()):
        stores[one.store] = row = StoreCoverage(one.store, one.searched_at, problem=one.problem)
        if one.searched_at:
            age = max(view.now - from_datetime(one.searched_at), 0)
            row.days_ago, row.is_recent = age // DAY, age <= SEARCHED_FOR
    listed, searched, links = set[str](), set[str](), set[str]()
    for sweep, store, *_, results in last_sweeps(view.store):
        row, end = stores.setdefault(store, StoreCoverage(store)), to_datetime(sweep.end)
        # A sampling may have listed the store since its last search.
        is_latest, counts = not row.sampled_at, row.is_recent and end == row.searched_at
        row.sampled_at = row.sampled_at or end
        for key in results.results if is_latest or counts else ():
            if not (result := results.standing(key, sweep.serial)[0]) or result.said.gone:
                continue
            name = graph.resolve(key[0])
            if counts and not result.said.unread:
                searched.add(name)
            if is_latest:
                listed.add(name)
                links.add(graph.resolve(result.link or name))
                finding = view.findings.get(Subject("unclassified_dataset", name))
                row.datasets += 1
                row.unread += bool(result.said.unread)
                row.holding += bool(result.said.sample)
                row.outside_lineage += bool(finding and finding.reason == "not_in_lineage")
    swept = {name for name, row in stores.items() if row.sampled_at}
    elsewhere = Counter(
        split_name(name)[0]
        for name in graph.datasets() - listed - links
        if _stores_rows(view, name)
        and not (swept and any(swept.intersection(holders_of(one)) for one in graph.aliases.names(name)))
    )
    return SearchCoverage(
        datasets=len(listed) + elsewhere.total(),
        searched=len(searched & listed),
        stores=sorted(stores.values(), key=lambda row: (row.is_recent, not row.problem, -row.datasets, row.store)),
        elsewhere=sorted(elsewhere.items(), key=lambda pair: (-pair[1], pair[0])),
    )


def _stores_rows(view: View, dataset: str) -> bool:
    profile = view.profiles[dataset]
    return profile.gets_verdicts and not (profile.dbt_helper or view.profiles.is_dropped(dataset))


def shared_steps(view: View, request_ids: list[str]) -> list[SharedStep]:
    """Choose the few steps that bring those requests furthest, in an order in which they can be done."""
    needs = {
        # A confirmation closes nothing: see `awaiting_receipts`.
        one: tuple(step for step in view.erasures.remedies(one).steps if step.task != "await_receipt")
        for one in request_ids[:MOST_REQUESTS]
        if one in view.erasures.requests
    }
    plan, chosen = _Plan(needs, view.graph), list[SharedStep]()
    while plan.remaining and len(chosen) < _MOST_ACTIONS:
        chosen += map(plan.do, plan.way_to(plan.best())[: _MOST_ACTIONS - len(chosen)])
    return chosen


def _bars_the_rest(step: Step) -> bool:
    return step.task == "await_identity" or (step.task, step.why) == ("await_second_person", "spares")


def _work(step: Step) -> _Work:
    if step.job and step.task in ("rerun", "run_erasure"):
        return step.task, step.job, ()
    return step.task, "", step.datasets or step.other


class _Plan:
    """The steps of many requests. A step comes after all that mend its inputs, whichever request needs those."""

    def __init__(self, needs: Mapping[str, Sequence[Step]], graph: Graph) -> None:
        # Nothing else may be done for a person who has yet to prove who they are, or whose data may have to stay.
        needs = {one: steps[:1] if _bars_the_rest(steps[0]) else steps for one, steps in needs.items() if steps}
        self._unforeseen = {one for one, steps in needs.items() if any(step.task in _STARTS for step in steps)}
        self.remaining = {request: dict.fromkeys(map(_work, steps)) for request, steps in needs.items()}
        self._graph = graph
        self._steps: dict[_Work, Step] = {}  # those not done yet
        self._places: dict[_Work, int] = {}  # the latest in any request's list
        #: What must come first: for a dataset the work that mends it, and for some work other work or datasets.
        self._first: defaultdict[_Work | str, dict[_Work | str, None]] = defaultdict(dict)
        for steps in {tuple(steps): None for steps in needs.values()}:
            self._add(steps)

    def _add(self, steps: Sequence[Step]) -> None:
        works = list(map(_work, steps))
        last_on: dict[str, _Work] = {}
        for place, (step, work) in enumerate(zip(steps, works, strict=True)):
            self._steps[work], self._places[work] = step, max(place, self._places.get(work, 0))
            first: list[_Work | str] = [last_on[name] for name in step.datasets if name in last_on]
            first += works[:1] if place and steps[0].task in _STARTS else ()
            if step.task in _ENDS:
                first += (earlier for earlier in works[:place] if earlier[0] != step.task)
            elif step.task == "purge":  # Each rewrite leaves another old version.
                first += step.datasets
            else:
                first += (source for name in step.datasets for source in self._graph.upstream(name))
                for name in step.datasets:
                    self._first[name][work] = None
            self._first[work].update(dict.fromkeys(first))
            last_on.update(dict.fromkeys(step.datasets, work))

    def best(self) -> _Work:
        """Return the step that does the largest share of the requests' work."""
        shares: defaultdict[_Work, float] = defaultdict(float)
        needed: Counter[_Work] = Counter()
        for works in self.remaining.values():
            needed.update(works.keys())
            for work in works:
                shares[work] += 1 / len(works)
        return min(shares, key=lambda work: (-shares[work], -needed[work], self._places[work], work))

    def way_to(self, goal: _Work) -> list[_Work]:
        """Return what must be done first, in order, and then the goal. In a cycle, the requests' own order holds."""

        def first(node: _Work | str) -> Iterable[_Work | str]:
            return *self._first.get(node, ()), *(sorted(self._graph.upstream(node)) if isinstance(node, str) else ())

        way = []
        for members in components(list[_Work | str]([goal]), first):
            pending = (node for node in members if not isinstance(node, str) and node in self._steps)
            way += sorted(pending, key=lambda work: (self._places[work], work))
        return way

    def do(self, work: _Work) -> SharedStep:
        step, remaining = self._steps.pop(work), self.remaining
        helped = [request for request, works in remaining.items() if work in works]
        for request in helped:
            del remaining[request][work]
        closed = [request for request in helped if not remaining[request]]
        for request in closed:
            del remaining[request]
        return SharedStep(step, helped, len(set(closed) - self._unforeseen))


def by_cause(alerts: list[Alert]) -> list[AlertCause]:
    """Group alerts by kind and reason. They come most urgent first, and so do the groups."""
    groups: dict[tuple[str, str], list[Alert]] = {}
    for alert in alerts:
        groups.setdefault((alert.kind, alert.reason), []).append(alert)
    return [
        AlertCause(
            kind=kind,
            reason=reason,
            critical=sum(alert.severity == "critical" for alert in group),
            total=len(group),
            handled=sum(alert.handling is not None for alert in group),
            first=group[:_ALERTS_OF_A_CAUSE],
        )
        for (kind, reason), group in groups.items()
    ]
