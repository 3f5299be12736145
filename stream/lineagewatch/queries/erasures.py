"""Questions about erasures, and the words in which pages and commands give the answers."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Self

from pydantic import BaseModel, Field

from lineagewatch.alerts.model import fingerprint
from lineagewatch.common.errors import NotFound, UserError
from lineagewatch.common.text import containing, counted, unknown
from lineagewatch.common.times import from_datetime, local_time, to_datetime
from lineagewatch.events.facts import ErasureAction, RequestKind
from lineagewatch.queries.question import Answer, Page, PagedQuestion, Question, last_key
from lineagewatch.queries.today import Due, due_of, open_requests
from lineagewatch.rules.erasure.completion import Completion, Hindsight, Reservation
from lineagewatch.rules.erasure.model import LIMITS, DatasetVerdict, ErasureReport, ErasureSummary, report_path
from lineagewatch.rules.erasure.plan import Rehearsal
from lineagewatch.rules.erasure.requests import ErasureStatus
from lineagewatch.rules.erasure.settled.book import KIND_OF, place_of
from lineagewatch.rules.evidence import Evidence
from lineagewatch.view import View

_LATEST_RUNS = 20

NO_DATASET_NAMED = (
    "A run of an erasure job that names no dataset opens no erasure, so nobody follows its copies. "
    "Announce what it erased with `lineagewatch-emit erasure REQUEST_ID DATASET`."
)
# A shorter delay is only the time that it takes to finish the work and write it down.
_BACKDATED_FROM = timedelta(hours=1)


class Completions:
    """Reads once what is on record, and then answers for any number of requests."""

    def __init__(self, view: View) -> None:
        self._view, past = view, view.past
        self._hindsight = Hindsight(
            now=to_datetime(view.now),
            policy=view.policy_index,
            policies=[(to_datetime(change.time), change.read) for change in view.store.policies()],
            corrections=[(to_datetime(time), one) for time, one in view.store.corrections.effective()],
            history_since=None if past.unread else past.since,
        )

    def of(self, erasure: ErasureReport) -> Completion | None:
        return self._hindsight.completion(erasure, self._alerted_until(erasure.id))

    def reservations(self, erasure: ErasureSummary) -> list[Reservation]:
        """Return a request's reservations. Its verdicts are worked out only if it could have any.

        A list must not judge every old request anew after each change of policy. So where the alerts' history reaches
        back, one that did not alert after its deadline is taken not to rest on a later setting.
        """
        request = self._view.erasures.requests.get(erasure.id)
        said = request.history.commands if request else ()
        last_word = to_datetime(said[-1].time) if said else None
        unwatched = not self._hindsight.has_history_of(erasure.deadline)
        if not self._hindsight.may_reserve(erasure, self._alerted_until(erasure.id), last_word, asserted=unwatched):
            return []
        report = self._view.erasures.report(erasure.id)
        completion = self.of(report) if report else None
        return completion.reservations if completion else []

    def _alerted_until(self, request_id: str) -> datetime | None:
        past = self._view.past.get(fingerprint("unpropagated_erasure", request_id))
        return (past.resolved_at or self._hindsight.now) if past else None


class RunsWithoutDatasets(BaseModel):
    """Runs of the policy's erasure jobs that name no dataset, and so open no erasure."""

    total: int
    latest: list[Evidence] = Field(description="Up to 20, the latest first.")

    @classmethod
    def of(cls, runs: list[Evidence]) -> Self | None:
        return cls(total=len(runs), latest=runs[::-1][:_LATEST_RUNS]) if runs else None


def runs_without_datasets(view: View) -> RunsWithoutDatasets | None:
    return RunsWithoutDatasets.of(list(map(Evidence.of, view.erasures.runs_without_datasets())))


class ListedErasure(ErasureSummary):
    overdue: bool
    reservations: list[Reservation] = Field([], description="If there is any, it may be in time only in hindsight.")


class Erasures(Page):
    erasures: list[ListedErasure] = Field(description="By deadline.")
    runs_without_datasets: RunsWithoutDatasets | None = Field(None, description="Null if none is known.")


class ErasureAnswer(ErasureReport, Answer):
    overdue: bool
    completion: Completion | None = Field(None, description="Null unless it is complete.")
    limits: list[str] = Field(description="What no verdict can show.")
    runs_without_datasets: RunsWithoutDatasets | None = Field(None, description="Null if none is known.")


def unknown_erasure(request_id: str, view: View) -> NotFound:
    """Say why a request is not there. An id that is merely alike is another person's, and is never suggested."""
    error = unknown("erasure", request_id, ())
    if view.store.totals.left_out:
        as_of = local_time(view.now, view.policy.timezone)
        return NotFound(f"{request_id[:200]!r} was not yet open at {as_of}: {error}", [])
    return error


class ErasuresQuestion(PagedQuestion[Erasures]):
    """Requests for erasure or access by deadline, without their verdicts."""

    path = "/api/v1/erasures"

    status: ErasureStatus | None = None
    kind: RequestKind | None = None
    q: str | None = Field(None, description="Words that the id holds.")
    waiting_for: str | None = Field(None, description="Only open ones for which this dataset is stale or unverified.")
    due: Due | None = Field(None, description="Only open ones: overdue, due within 7 days, or due later.")
    open_first: bool = Field(False, description="Sort the open ones before all others.")

    def place(self, request_id: str, deadline: datetime, status: ErasureStatus) -> str:
        # An exclamation mark sorts before every digit.
        return f"{'!' if self.open_first and status == 'open' else ''}{place_of(from_datetime(deadline), request_id)}"

    def _awake(self, view: View) -> list[tuple[str, str]]:
        """Return the place and the id of each request on any page, but for the settled ones."""
        erasures = view.erasures
        ids = erasures.waiting_for(view.find_dataset(self.waiting_for)) if self.waiting_for else erasures.awake
        found = [erasures.awake[request_id] for request_id in containing(ids, self.q)]
        found = [request for request in found if self.kind in (None, request.kind)]
        if self.due:
            due = {request_id for request_id, days in open_requests(view).items() if due_of(days) == self.due}
            found = [request for request in found if request.id in due]
        listed = ((one, status) for one in found if self.status in (None, status := erasures.status(one)))
        return [(self.place(one.id, to_datetime(one.deadline), status), one.id) for one, status in listed]

    def _statuses(self) -> list[ErasureStatus]:
        """Return the statuses of the settled requests that the question allows."""
        allowed = (one for one, kind in KIND_OF.items() if self.status in (None, one) and self.kind in (None, kind))
        return [] if self.waiting_for or self.due else list(allowed)

    def _settled(self, view: View, after: str = "") -> Iterator[tuple[str, str]]:
        """Yield the same of the settled ones, in order."""
        entries = view.erasures.settled.by_deadline(self._statuses(), after)
        return (entry for entry in entries if containing([entry[1]], self.q))

    def matching(self, view: View) -> list[str]:
        """Return the ids of the requests of all pages."""
        return sorted(request_id for _, request_id in chain(self._awake(view), self._settled(view)))

    def answer(self, view: View) -> Erasures:
        erasures, awake = view.erasures, self._awake(view)
        counts = (number for (status, _), number in erasures.settled.counts().items() if status in self._statuses())
        total = sum(1 for _ in self._settled(view)) if self.q else sum(counts)
        settled = islice(self._settled(view, last_key(self.after) or ""), self.limit + 1)
        places, cursor = self.page(chain(awake, settled), itemgetter(0))
        page = [erasures.requests[request_id] for _, request_id in places]
        now, completions = to_datetime(view.now), Completions(view)
        listed = [
            ListedErasure(**dict(one), overdue=one.is_overdue(now), reservations=completions.reservations(one))
            for one in map(erasures.summary, page)
        ]
        runs = runs_without_datasets(view)
        return Erasures(
            basis=view.basis, total=len(awake) + total, next=cursor, erasures=listed, runs_without_datasets=runs
        )


class ErasureQuestion(Question[ErasureAnswer]):
    """One erasure, with every verdict and what remains to do. Percent-encode the id."""

    path = "/api/v1/erasures/{id:path}"

    id: str

    def as_request(self) -> tuple[str, dict[str, Any]]:
        return report_path(self.id), {}

    def answer(self, view: View) -> ErasureAnswer:
        if (report := view.erasures.report(self.id)) is None:
            raise unknown_erasure(self.id, view)
        return ErasureAnswer(
            **dict(report),
            basis=view.basis,
            overdue=report.is_overdue(to_datetime(view.now)),
            completion=Completions(view).of(report),
            limits=list(LIMITS),
            runs_without_datasets=runs_without_datasets(view),
        )


class ErasurePlan(Rehearsal, Answer):
    """A rehearsal, with how far its evidence can be trusted."""


class PlanQuestion(Question[ErasurePlan]):
    """Rehearse an erasure of these datasets now: which copies would clear by themselves, and about when."""

    path = "/api/v1/erasure-plan"

    dataset: list[str] = Field([], max_length=1000, description="What is erased. By default, all sources.")

    def answer(self, view: View) -> ErasurePlan:
        if not (datasets := list(map(view.find_dataset, self.dataset)) or view.erasures.sources()):
            raise UserError("name the datasets to erase: none is known to be personal, or is in `erasure.sources`")
        # Silence is measured up to the last event, so that recorded events keep their rhythms.
        last_event = min(view.store.totals.last_event or view.now, view.now)
        return ErasurePlan(**dict(view.erasures.rehearse(datasets, last_event)), basis=view.basis)


class WaitingTable(BaseModel):
    # What `lineagewatch-emit inspect --url` looks into.
    dataset: str
    locations: list[str] = Field(description="Where its files are.")
    requests: int = Field(
        description="How many open erasures find it stale or unverified. None do, if it was only cleared on a claim."
    )


class WaitingTables(Answer):
    tables: list[WaitingTable] = Field(description="By name. A dataset with no known location is left out.")


class WaitingTablesQuestion(Question[WaitingTables]):
    """The tables that open erasures wait for, with the places of their files."""

    path = "/api/v1/tables/waiting"

    def answer(self, view: View) -> WaitingTables:
        erasures, locations = view.erasures, view.graph.aliases.locations
        waiting = (erasures.remedies(one).datasets for one in erasures.open if one in erasures.requests)
        requests = Counter(name for datasets in waiting for name in dict(datasets))
        unseen = (name for name, time in erasures.last_cleared.items() if not erasures.was_inspected(name, time))
        names = filter(locations, sorted({*requests, *unseen}))
        tables = [WaitingTable(dataset=name, locations=locations(name), requests=requests[name]) for name in names]
        return WaitingTables(basis=view.basis, tables=tables)


def observations(verdict: DatasetVerdict, timezone: str) -> list[str]:
    """Say what was seen in the table itself, and when."""
    seen = [f"searched {local_time(verdict.searched_at, timezone)}"] if verdict.searched_at else []
    if verdict.inspected_at:
        seen.append(f"inspected {local_time(verdict.inspected_at, timezone)}")
    if verdict.probed_at:
        seen.append(
            f"{counted(verdict.rows_found or 0, 'row')} of the person found {local_time(verdict.probed_at, timezone)}"
        )
    if verdict.writes_without_lineage:
        seen.append(f"{counted(verdict.writes_without_lineage, 'write')} without lineage since the opening")
    return seen


def step_numbers(erasure: ErasureReport, shown: int | None = None) -> dict[str, int]:
    """Return the number of each of the first `shown` steps, by its advice."""
    return {step.advice: number for number, step in enumerate(erasure.steps[:shown], 1)}


def outlook(verdict: DatasetVerdict, steps: dict[str, int], timezone: str) -> list[str]:
    """Say when an open copy clears by itself, and what settles it. Advice that is among `steps` is not repeated."""
    lines = []
    clears_at = local_time(verdict.clears_at, timezone) if verdict.clears_at else None
    if clears_at and clears_at not in (verdict.settled_by or ""):
        lines.append(f"It clears by itself on {clears_at}.")
    if verdict.settled_by in steps:
        lines.append(f"Step {steps[verdict.settled_by]} settles it.")
    elif verdict.settled_by:
        lines.append(verdict.settled_by)
    return lines


def second_person_needed(action: ErasureAction) -> str:
    """Say what is missing, with `four_eyes`, for an operator's word to count."""
    return f"It counts only once a second person has {'withdrawn it too' if action == 'withdraw' else 'confirmed it'}."


def backdating(at: datetime | None, given: datetime, deadline: datetime, timezone: str) -> str | None:
    """Warn of an attestation that was given well after the time that it names, or across the deadline."""
    if at is None or not ((across := at <= deadline < given) or given - at >= _BACKDATED_FROM):
        return None
    lag = given - at
    span = counted(lag.days, "day") if lag.days else counted(round(lag / timedelta(hours=1)), "hour")
    by = f" by {span}" if lag >= _BACKDATED_FROM else ""
    text = f"It is backdated{by}: given on {local_time(given, timezone)}, for {local_time(at, timezone)}."
    return f"{text} The deadline lies between the two." if across else text
