"""The view: the estate at one moment. Every page, route, report and command reads one, and nothing else."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from itertools import chain
from threading import RLock
from typing import NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.alerts.history import PastAlerts
from lineagewatch.alerts.model import Alert
from lineagewatch.common.text import unknown
from lineagewatch.common.times import to_datetime
from lineagewatch.events.facts import ErasureCommand, TicketUpdate
from lineagewatch.events.names import split_name
from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.base import Finding, Trace
from lineagewatch.rules.declared import DeclaredHop, find_declared
from lineagewatch.rules.erasure.explain.copies import Copies, Ending, copies_of
from lineagewatch.rules.erasure.explain.report import report, summary
from lineagewatch.rules.erasure.explain.steps import Remedies, situation_of
from lineagewatch.rules.erasure.model import LACKS_EVENTS, ErasureReport, ErasureSummary, SearchedStore
from lineagewatch.rules.erasure.plan import Rehearsal, rehearse
from lineagewatch.rules.erasure.requests import ErasureStatus, Request
from lineagewatch.rules.erasure.rule import Unpropagated
from lineagewatch.rules.erasure.settled.book import Book, place_of
from lineagewatch.rules.erasure.solver.propagation import BothReadings
from lineagewatch.rules.erasure.sources import source_name
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.rules.evidence import Scope, scope_of
from lineagewatch.rules.flow import Restriction
from lineagewatch.rules.inventory import last_sweeps, sample_of
from lineagewatch.rules.profiles import Origin, Profiles
from lineagewatch.rules.registry import Subject
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import Sighting
from lineagewatch.state.searches import Journal, Pass
from lineagewatch.state.store import Store

#: What a monitor waits for while it answers from an outdated store.
BEING_CORRECTED = "it is being corrected, and answers as before the correction until its store is rebuilt"


class Basis(BaseModel):
    """How far an answer can be trusted."""

    caught_up: bool = Field(description="If false, recent events are missing, and so may be alerts and copies.")
    waiting_for: str | None = Field(description="Why it is not caught up.")
    scope: Scope | None

    @property
    def timezone(self) -> str:
        return self.scope.timezone if self.scope else "UTC"


class JobDomain(NamedTuple):
    name: str
    origin: Origin


def searched_stores(journals: Iterable[Journal], tried_since: int | None = None) -> list[SearchedStore]:
    """Return each store that a search has tried, with the end of its last whole sweep for any person."""
    whole: dict[str, list[int]] = {}
    latest: dict[str, list[Pass]] = {}
    for journal in journals:
        for name, store in journal.stores.items():
            counting = bisect_left(store.passes, (journal.whole_up_to + 1,))
            whole.setdefault(name, []).extend(sweep.end for sweep in store.passes[counting - 1 : counting])
            latest.setdefault(name, []).extend([*store.passes[-1:], *store.failures[-1:]])
    found = []
    for name, sweeps in sorted(latest.items()):
        last, end = max(sweeps, key=lambda sweep: (sweep.end, sweep), default=None), max(whole[name], default=None)
        if last and (tried_since is None or last.end >= tried_since):
            problem = None if last.end == end else last.failed or LACKS_EVENTS
            found.append(
                SearchedStore(store=name, searched_at=None if end is None else to_datetime(end), problem=problem)
            )
    return found


@dataclass(frozen=True)
class Estate:
    """What follows from the facts and the policy, whatever the time. Views share one until either changes.

    Its solver remembers what it works out, so it serves one reader at a time.
    """

    tracker: Tracker
    settled: Book
    copies_in: Callable[[str], list[Trace]]
    restrictions: Callable[[str, int], list[Restriction]]
    personal_without_upstream: Callable[[], list[str]]
    solving: RLock = field(default_factory=RLock)


class _Requests(Mapping[str, Request]):
    """All requests by their id. A settled one is read from the store each time."""

    def __init__(self, estate: Estate) -> None:
        self._estate, self._awake = estate, estate.tracker.requests

    def __getitem__(self, request_id: str) -> Request:
        request = self._awake.get(request_id)
        if request is None and (record := self._estate.settled.record(request_id)):
            with self._estate.solving:
                request = self._estate.tracker.openings.read(request_id, record.runs)
        if request is None:
            raise KeyError(request_id)
        return request

    def __contains__(self, request_id: object) -> bool:
        return request_id in self._awake or request_id in self._estate.settled

    def __iter__(self) -> Iterator[str]:
        return chain(self._awake, self._estate.settled)

    def __len__(self) -> int:
        return len(self._awake) + len(self._estate.settled)


@dataclass(frozen=True)
class ErasureView:
    """The erasure requests of a view. A request's verdicts are worked out when somebody asks for them."""

    _estate: Estate
    _now: int
    _findings: Mapping[Subject, Finding]
    #: The deadline of each request that is open.
    open: Mapping[str, int]
    #: How each complete or answered request ended.
    complete: Mapping[str, Ending]
    #: The requests that new facts have touched, and that a monitor has yet to judge.
    unjudged: Collection[str]
    #: By dataset: the last time that some request's data left it. It errs towards later times and more datasets.
    last_cleared: Mapping[str, int]

    @property
    def requests(self) -> Mapping[str, Request]:
        """Return all. Going through their values reads each settled one from disk, so a page takes `awake`."""
        return _Requests(self._estate)

    @property
    def awake(self) -> Mapping[str, Request]:
        """Return the requests that are not settled."""
        return self._estate.tracker.requests

    @property
    def settled(self) -> Book:
        return self._estate.settled

    @property
    def tickets(self) -> Mapping[str, TicketUpdate]:
        """Return the last message to the ticket system about each id, but for the settled ones."""
        return self._estate.tracker.openings.tickets

    def by_deadline(self) -> Iterator[str]:
        """Yield the ids of all requests."""
        awake = sorted((place_of(one.deadline, one.id), one.id) for one in self.awake.values())
        return (request_id for _, request_id in merge(awake, self.settled.by_deadline()))

    def status(self, request: Request) -> ErasureStatus:
        """Return the status as of the last judgement. A request that awaits judgement is never called complete."""
        return request.status(self._now, request.id not in self.complete or request.id in self.unjudged)

    def summary(self, request: Request) -> ErasureSummary:
        histories = self._estate.tracker.histories
        return summary(request, self.status(request), self.complete.get(request.id), histories, self._now)

    def summaries(self) -> list[ErasureSummary]:
        return [self.summary(self.requests[request_id]) for request_id in self.by_deadline()]

    def report(self, request_id: str) -> ErasureReport | None:
        """Return the request with its verdicts and steps."""
        request, estate = self.requests.get(request_id), self._estate
        with estate.solving:
            return report(estate.tracker, request, self._now, estate.personal_without_upstream()) if request else None

    def reports(self) -> Iterator[ErasureReport]:
        return filter(None, map(self.report, self.by_deadline()))

    def remedies(self, request_id: str) -> Remedies:
        """Return a request's open datasets and its steps. If it alerts, its finding has them already."""
        finding = self._findings.get(Subject("unpropagated_erasure", request_id))
        if isinstance(finding, Unpropagated) and request_id in self.open:
            return Remedies(finding.datasets, finding.steps)
        tracker = self._estate.tracker
        with self._estate.solving:
            propagation = tracker.propagation(self.requests[request_id])
            return tracker.remedies(situation_of(propagation, copies_of(propagation, tracker.histories, self._now)))

    def waiting_for(self, dataset: str) -> list[str]:
        """Return the ids of the open requests for which the dataset is stale or unverified."""
        return [one for one in sorted(self.open.keys() & self.awake) if dataset in dict(self.remedies(one).datasets)]

    def holdings(self, request_id: str) -> BothReadings:
        """Return when each dataset held a request's data: at worst, and at best."""
        with self._estate.solving:
            return self._estate.tracker.propagation(self.requests[request_id]).holds

    def around(self, command: ErasureCommand) -> list[tuple[Request, Copies] | None]:
        """Return a request and its copies without one more command, and with it. None means no such request."""
        tracker, request, now = self._estate.tracker, self.requests.get(command.id), max(self._now, command.time)
        with self._estate.solving:
            runs = record.runs if (record := self.settled.record(command.id)) else None
            both = tracker.propagation(request) if request else None, tracker.supposing(command, runs)
            return [(one.request, copies_of(one, tracker.histories, now)) if one else None for one in both]

    def rehearse(self, datasets: list[str], last_event: int) -> Rehearsal:
        """Say what would become of the copies if these datasets were erased now."""
        with self._estate.solving:
            return rehearse(self._estate.tracker.histories, datasets, self._now, last_event)

    def sources(self) -> list[str]:
        with self._estate.solving:
            return self._estate.tracker.histories.sources.names()

    def was_inspected(self, dataset: str, after: int) -> bool:
        last = self._estate.tracker.histories.graph.last_inspected(dataset)
        return last is not None and last >= after

    def runs_without_datasets(self) -> list[Sighting]:
        """Return the runs of the policy's erasure jobs that name no dataset, and so open no erasure."""
        return self._estate.tracker.runs_without_datasets()


@dataclass(frozen=True)
class View:
    """The facts, the policy, and what the rules made of them at `now`. It never changes, and any thread may read it.

    A monitor hands one out without stopping its stream. Event files, a snapshot and the past come through `check`.
    """

    estate: Estate
    now: int
    findings: Mapping[Subject, Finding]
    erasures: ErasureView
    #: Returns the alerts that fire, most urgent first.
    alerts: Callable[[], list[Alert]]
    #: What has been published of each alert.
    past: PastAlerts = field(default_factory=PastAlerts)
    #: Why the monitor was not caught up.
    waiting_for: str | None = None
    #: If it was made for some requests alone: their ids. No others are judged.
    only_erasures: list[str] | None = None

    def __post_init__(self) -> None:
        if self.waiting_for is None and self.store.totals.outdated:
            object.__setattr__(self, "waiting_for", BEING_CORRECTED)

    @property
    def graph(self) -> Graph:
        return self.estate.tracker.histories.graph

    @property
    def store(self) -> Store:
        return self.graph.store

    @property
    def profiles(self) -> Profiles:
        return self.estate.tracker.histories.profiles

    @property
    def policy_index(self) -> PolicyIndex:
        return self.estate.tracker.histories.policy

    @property
    def policy(self) -> Policy:
        return self.policy_index.policy

    @property
    def basis(self) -> Basis:
        scope = scope_of(self.store, self.policy.timezone)
        return Basis(caught_up=self.waiting_for is None, waiting_for=self.waiting_for, scope=scope)

    def datasets(self) -> set[str]:
        """Return the datasets that events or imported files name."""
        return self.graph.datasets() | set(map(self.graph.resolve, self.policy_index.declared.dataset_names()))

    def find_dataset(self, written: str) -> str:
        """Return the name under which a typed dataset is shown. Raise NotFound unless events or the policy name it."""
        if found := self.graph.find(written) or find_declared(written, self.graph, self.policy_index):
            return found
        if (name := source_name(written, self.graph)) in self.erasures.sources() or self.graph.was_searched(name):
            return name
        if sample_of(name, last_sweeps(self.store)) or name in self.profiles.sampled:
            return name
        raise unknown("dataset", written, self.datasets())

    def declared_hops(self, dataset: str) -> list[DeclaredHop]:
        """Return where imported files say that the dataset's rows go, though no event shows it."""
        return self.estate.tracker.histories.silent_flows.hops.get(dataset, [])

    def domain_of(self, job: str) -> JobDomain | None:
        """Return the domain that the policy gives the job or its namespace, or else the one its outputs agree on."""
        namespace, graph = split_name(job)[0].casefold(), self.graph
        listed = (one for one in self.policy.domains if one.casefold() in (namespace, namespace.rpartition(".")[2]))
        if asserted := self.policy_index.job(job).domain or next(listed, None):
            return JobDomain(asserted, "asserted")
        written = {feed.dataset for shape in graph.shapes_of(job) for feed in graph.wiring(shape).feeds}
        tagged = {value for name in written for key, value, _ in self.profiles[name].emitted_tags if key == "domain"}
        return JobDomain(tagged.pop(), "emitted") if len(tagged) == 1 else None
