"""A person's request: its kind, its evidence, what was decided about it, and how it stands."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.events.facts import Asked, ErasureCommand, RequestKind
from lineagewatch.policy.laws import AGAINST_BOTH
from lineagewatch.policy.model import Policy
from lineagewatch.rules.erasure.clocks import Clock
from lineagewatch.rules.erasure.counts import Count, weighed
from lineagewatch.rules.erasure.declarations import DECISIONS, History, Ruling
from lineagewatch.rules.profiles import Origin
from lineagewatch.state.records import NO_JOB, Sighting, Status
from lineagewatch.state.searches import NO_END
from lineagewatch.state.timeline import BEGINNING, Tick, span

#: Only an erasure is ever `complete`, and only an access request `answered`.
ErasureStatus = Literal["open", "held", "complete", "answered", "refused", "withdrawn"]
Outcome = Literal["erased", "erased_in_part", "no_data", "answered", "refused"]

OpenedBy = Literal["facet", "erasure_job", "erasure_dataset", "source_emptied", "operator", "count", "search"]

_ORIGINS: dict[OpenedBy, Origin] = {
    "facet": "emitted",
    "erasure_job": "asserted",
    "erasure_dataset": "asserted",
    "source_emptied": "emitted",
    "operator": "declared",
    "count": "emitted",
    "search": "emitted",
}


class ErasureRun(Struct, frozen=True, order=True, gc=False):
    """One run, or one word of an operator, that belongs to a request."""

    start: int
    end: int
    job: str
    run: str
    opened_by: OpenedBy
    datasets: tuple[str, ...]
    status: Status = Status.COMPLETED
    opens: bool = True  # False where it erases only ignored datasets or none, and for the attestation of a mere copy
    requested_at: tuple[int, ...] = ()
    shape: int = -1
    doubted: bool = False  # a DROP or TRUNCATE that may have left the rows
    files: tuple[str, ...] = ()  # those of `datasets` that are erased because their folder is
    on_word: bool = False  # the run only announced what somebody says was done

    @property
    def ticks(self) -> tuple[Tick, Tick]:
        return span(self.start, self.end)

    @property
    def opening_evidence(self) -> Sighting:
        return Sighting(self.start, self.job, self.run)

    @property
    def closing_evidence(self) -> Sighting:
        return Sighting(self.end, self.job, self.run)

    @property
    def is_claimed(self) -> bool:
        """Tell whether somebody says that they erased for the request. A search only sees rows go."""
        return self.opens and bool(self.datasets) and self.opened_by != "search"

    @property
    def origin(self) -> Origin:
        return "declared" if self.on_word else _ORIGINS[self.opened_by]


class Request(Struct, frozen=True):
    """One person's request: what was done for it, what was said of it, and when it is due."""

    id: str
    erasings: tuple[ErasureRun, ...]  # the first opened it; until something is erased, its receipt stands in for one
    erased: tuple[str, ...]
    opening: Tick
    requested_at: int | None
    clock: Clock
    history: History
    withdrawal: ErasureCommand | None  # that of the history, unless the id has been used again since
    named: tuple[str, ...]  # the erased datasets, without the files in erased folders
    probes: tuple[Count, ...]  # in order of time, without those that repeat an earlier one
    starts: tuple[str, ...]  # where the data is known to have been: the erased datasets, and where it was found
    listed_at: int | None = None  # when a search first had it on its roster
    kind: RequestKind = "erasure"  # Nothing is followed for an access request.
    asks_access: bool = False  # An erasure does if its ticket asks for both, or if it began as a request for access.
    decided: Ruling | None = None  # the last of the `DECISIONS`, unless the evidence has overtaken it
    overtaken: Ruling | None = None  # that one, if it has
    is_found: bool = False  # A count has found the person, or a search has and none has seen them gone.
    first_dated: int | None = None  # when it was said to have been received, before any correction
    missed_deadline: int | None = None  # one that had passed when somebody's word put it off

    @property
    def law(self) -> str:
        return self.clock.law

    @property
    def is_claimed(self) -> bool:
        return any(erasing.is_claimed for erasing in self.erasings)

    @property
    def kinds(self) -> tuple[Asked, ...]:
        """Return what a ticket may call it."""
        return ("erasure", "access", "both") if self.asks_access and self.kind == "erasure" else (self.kind,)

    def answer(self, now: int) -> Ruling | None:
        """Return the answer that stands, if the person asked for access."""
        return next((one for one in self.history.ruled("answer") if self.asks_access and one.lasts_at(now)), None)

    def awaits_answer(self, now: int) -> bool:
        """Tell whether access is still owed. A hold or a refusal of the erasure alone does not end that."""
        if said := (decision := self.decision(now)) and decision.command:
            is_refused = said.action == "refuse" and (self.kind == "access" or said.ground in AGAINST_BOTH)
            if is_refused or said.action == "no-data":
                return False
        return self.asks_access and not self.answer(now)

    def decision(self, now: int) -> Ruling | None:
        """Return the refusal, hold, answer or finding of no data that stands."""
        return self.decided if self.decided and self.decided.lasts_at(now) else None

    def kept(self, now: int) -> dict[str, Ruling]:
        """Return the datasets that may keep this person's data for now."""
        last = {one.dataset: one for one in self.history.ruled("keep")}
        return {name: one for name, one in last.items() if one.lasts_at(now)}

    def next_end(self, now: int) -> int | None:
        """Return when a hold or a keeping next ends, which can open the request by the clock alone."""
        rulings = (self.decision(now), *self.kept(now).values())
        return min((one.until for one in rulings if one and one.until), default=None)

    def status(self, now: int, unfinished: bool) -> ErasureStatus:
        """`unfinished` says that the evidence leaves something to do."""
        if self.withdrawal:
            return "withdrawn"
        if (decision := self.decision(now)) and decision.command.action in ("hold", "refuse"):
            return "held" if decision.command.action == "hold" else "refused"
        if unfinished:
            return "open"
        return "answered" if self.kind == "access" else "complete"

    def is_overdue(self, now: int) -> bool:
        """Tell whether it is, if it is open."""
        return self.clock.overdue_from is not None and now >= self.clock.overdue_from

    @property
    def deadline(self) -> int:
        return self.clock.deadline

    @property
    def last_word(self) -> Tick:
        """Return the end of its last erasure run."""
        return max((erasing.ticks[1] for erasing in self.erasings), default=BEGINNING)

    @property
    def opened_at(self) -> int:
        return self.erasings[0].start

    @property
    def awaits_erasure(self) -> bool:
        """Tell whether the request was received, and nothing has been erased for it."""
        return not self.erased


class Sought(NamedTuple):
    """What searches add to a request's evidence."""

    listed_at: int
    received_at: list[int]
    found_in: list[str]
    erasings: list[ErasureRun]  # the times within which the person's rows were seen to go
    there_until: int | None = None  # when the person was seen gone from everywhere. None if they were never found.


def assemble(
    request_id: str,
    evidence: Iterable[ErasureRun],
    history: History,
    probes: Iterable[Count],
    policy: Policy,
    sought: Sought | None = None,
) -> Request | None:
    """Return the request, or None if nothing opens it."""
    erasings = stated = tuple(sorted(evidence))
    receipts = [one.requested_at for one in history.commands if one.action == "open" and not one.datasets]
    is_access = history.asked == "access" and not any(erasing.is_claimed for erasing in erasings)
    probes = weighed(probes)
    first_found = min((probe.start for probe in probes if probe.rows), default=None)
    there_until = sought.there_until if sought else None
    was_counted = first_found is not None
    seen_by: OpenedBy = "count"
    if sought:
        receipts += sought.received_at
        first_found, seen_by = min(sought.listed_at, first_found or sought.listed_at), "search"
        # Nobody has to announce what a search has seen.
        if not is_access and not any(erasing.opens for erasing in erasings):
            erasings = tuple(sorted((*erasings, *sought.erasings)))
    if not any(erasing.opens for erasing in erasings):
        # An opening that awaits its confirmation has erased nothing yet, but its deadline runs.
        openings = [one.requested_at or one.at or one.time for one in history.said("open") if one.datasets]
        if history.ruled("correct"):  # It may have taken every dataset away.
            openings += [min((one.start, *one.requested_at)) for one in stated]
        if (since := min(filter(None, receipts + openings), default=first_found)) is None:
            return None
        since = min(since, history.corrected(lambda one: one.requested_at) or since)
        erasings = (ErasureRun(since, since, NO_JOB, "", "operator" if history.said("open") else seen_by, datasets=()),)
    withdrawal = history.withdrawal
    reopenings = [one.start for one in erasings if one.opened_by not in ("operator", "search")]
    reopenings += [one.time for one in history.said("open")]
    if withdrawal and any(time > withdrawal.time for time in reopenings):
        withdrawal = None  # The id is in use again, so the withdrawal must not hide it.
    said_at = min(filter(None, [time for one in erasings for time in one.requested_at] + receipts), default=None)
    # Whoever counted the person's rows had the request by then.
    known_at = min(erasings[0].start, first_found or erasings[0].start)
    received = known_at if said_at is None else min(said_at, known_at) if policy.four_eyes else said_at
    clock = _clock(received, history, policy)
    erased = {name for erasing in erasings for name in erasing.datasets}
    found = [*(probe.dataset for probe in probes if probe.finds), *(sought.found_in if sought else ())]
    last = next((one for one in reversed(history.ruled(*DECISIONS)) if _bears_on(one, history, is_access)), None)
    stands = last and _stands(last, erasings, was_counted, there_until)
    return Request(
        id=request_id,
        erasings=erasings,
        erased=tuple(sorted(erased)),
        opening=min(erasing.ticks[0] for erasing in erasings),
        requested_at=history.corrected(lambda one: one.requested_at) or said_at,
        clock=clock,
        history=history,
        withdrawal=withdrawal,
        named=tuple(sorted({name for erasing in erasings for name in erasing.datasets if name not in erasing.files})),
        probes=() if is_access else probes,
        starts=() if is_access else tuple(sorted(erased.union(found))),
        listed_at=sought.listed_at if sought else None,
        kind="access" if is_access else "erasure",
        asks_access=history.asked in ("access", "both"),
        decided=last if stands else None,
        overtaken=None if stands else last,
        is_found=was_counted or there_until == NO_END,
        first_dated=said_at,
        missed_deadline=min(_missed(received, clock, history, policy), default=None),
    )


def _clock(received: int, history: History, policy: Policy) -> Clock:
    return Clock.of(history.corrected(lambda one: one.requested_at) or received, history, policy)


def _missed(received: int, clock: Clock, history: History, policy: Policy) -> Iterator[int]:
    """Yield the deadlines that had passed when a correction, or a late confirmation, put them off."""
    for since in {one.since for one in history.ruled("correct", "extend", "ask-identity") if one.since}:
        before = tuple(one for one in history.rulings if one.since and one.since < since)
        former = _clock(received, replace(history, rulings=before), policy).overdue_from
        if former and former < min(since, clock.deadline):
            yield former


def _bears_on(decision: Ruling, history: History, is_access: bool) -> bool:
    """Tell whether a decision is about what the request now is. Its kind may have changed since."""
    command = decision.command
    match command.action:
        case "answer":
            return is_access
        case "hold":
            return not is_access
        case "refuse" if command.ground not in AGAINST_BOTH:
            return is_access == (history.asked_before(command.time) == "access")
    return True


def _stands(decision: Ruling, erasings: tuple[ErasureRun, ...], was_counted: bool, there_until: int | None) -> bool:
    """Tell whether the evidence leaves a decision standing."""
    match decision.command.action:
        case "no-data":
            was_there = was_counted or (there_until is not None and there_until > decision.command.time)
            return not was_there and not any(erasing.datasets for erasing in erasings)
        case "refuse":  # What was erased all the same must be followed.
            return not any(erasing.is_claimed for erasing in erasings)
    return True
