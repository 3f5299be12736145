"""`unpropagated_erasure`: says when an erasure with open copies alerts, and in which words."""

from collections.abc import Sequence
from heapq import nsmallest
from operator import countOf, itemgetter
from shlex import join
from typing import cast

from lineagewatch.common.text import counted, printable
from lineagewatch.common.times import local_time, to_datetime
from lineagewatch.rules.base import AlertKind, DirtySet, Finding, Rule, RuleContext, Update, Wording
from lineagewatch.rules.erasure.explain.advice import jobs_to_rerun, short_step
from lineagewatch.rules.erasure.explain.copies import Copies, Ending, copies_of
from lineagewatch.rules.erasure.explain.steps import Step, situation_of
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.incremental.searches import SearchWatch
from lineagewatch.rules.erasure.incremental.tracker import LiveTracker
from lineagewatch.rules.erasure.model import OPEN_STATES, ErasureDetail, NextStep, OpenDataset, report_path
from lineagewatch.rules.erasure.openings import Openings, Runs
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.settled.book import Book
from lineagewatch.rules.erasure.settled.settling import Settling
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.rules.profiles import Owner
from lineagewatch.state.database import Database
from lineagewatch.state.records import NO_JOB, Sighting
from lineagewatch.state.searches import NO_END

# A thousand requests can wait for the same thousand files, and each alert is kept for good at each change.
_DATASETS = 10
_STEPS = 5
_NAMES_IN_STEP = 5
_NAMES_IN_SUMMARY = 3
# Gives a request that names no dataset the namespace `erasure`, rather than a part of its id.
_NOWHERE = "erasure/received"
#: The reasons that are about the request, and not about its copies.
_UNDONE = {
    "not_started": "Erasure {id} was received, and nothing has been erased for it.",
    "not_answered": "Access request {id} has not been answered.",
    "awaits_identity": "Request {id} still waits for proof of identity.",
    "not_supported": "No data is said to be held for request {id}, and no search supports that.",
    "not_notified": "The recipients of the data of erasure {id} have not all been told.",
    "found_after_all": "No data was said to be held for request {id}, and the person has been found.",
}
#: The reasons that are critical at once, since the person may have been told that their data is gone.
_BROKEN = {
    "reappeared": "An erased person has come back.",
    "restored": "A backup was read that has an erased person, or may.",
    "backup_outlived": "A backup has outlived its date.",
}


class Unpropagated(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `stale` or `unverified`, or one of `_UNDONE` or `_BROKEN`."""

    deadline: int
    overdue: bool
    erased: tuple[str, ...]
    datasets: tuple[tuple[str, str], ...]  # name, and stale or unverified; in dependency order
    steps: tuple[Step, ...]  # in dependency order
    timezone: str


def owners_of(request: Request, histories: Histories) -> tuple[Owner | None, tuple[str, ...]]:
    """Return whom the policy names for erasures, or else the first and the further owners of an erasing job."""
    if named := histories.policy.policy.erasure.owner:
        return Owner(named, "asserted"), ()
    for erasing in request.erasings:
        if owner := histories.profiles.job_owner(erasing.job):
            return owner, histories.profiles.job_co_owners(erasing.job)
    return None, ()


class ErasureRule(Rule[Unpropagated]):
    def __init__(self, context: RuleContext) -> None:
        self._settings = context.policy.policy.erasure
        self._settling, self._settles = None, context.settles
        if context.shortcuts:
            cached = CachedHistories(context.graph, context.profiles, context.policy)
            cached.pause, self._settling = context.pause, Settling(cached)
            self.tracker: Tracker = LiveTracker(Openings(cached, self._settling.has), cached, {})
        else:
            histories = Histories(context.graph, context.profiles, context.policy)
            self.tracker = Tracker(Openings(histories), histories, {})
        found = self.tracker.openings.find_all(self._settling.awake if self._settling else None)
        self.tracker.revisit(found)
        self.dirty = DirtySet(self.tracker.requests)
        self._holes = self.tracker.histories.holes
        #: The deadline of each request that is open.
        self.open: dict[str, int] = {}
        #: By dataset: the last time that some erasure's data left it. It may be too late, or name too many.
        self.last_cleared = self._settling.last_cleared() if self._settling else {}
        #: How each complete or answered request ended that is not settled.
        self.complete: dict[str, Ending] = {}
        self._unanswered: set[str] = set()  # The erasure of these is held or refused, and their access is not.
        self._uncounted: dict[str, set[str]] = {}  # by request: the declared copies that a repeated count may clear
        self._watch = SearchWatch(context.graph)
        if self._settling:
            self._recall(self._settling.admit(found))

    def book(self, database: Database) -> Book:
        """Return the settled requests, as the store or a frozen copy of it has them."""
        return Book(database if self._settling and self._settling.awake is not None else None)

    def advance(self, now: int) -> bool:
        """Wake the settled requests that the clock concerns, and tell whether there were any."""
        return self._recall(self._settling.advance(now)) if self._settling else False

    def settle(self) -> bool:
        """Move the requests to the store that were just found ready for it, and tell whether there were any."""
        settled = self._settling.commit(self.tracker.openings) if self._settling else []
        if settled:
            cast(LiveTracker, self.tracker).release(settled)
        for request_id in settled:
            del self.complete[request_id]
            self._watch.forget(request_id)
            self.dirty.forget(request_id)
        return bool(settled)

    def _recall(self, woken: dict[str, Runs]) -> bool:
        if woken:
            self.tracker.revisit(found := self.tracker.openings.recall(woken))
            self.dirty.touched |= found
        return bool(woken)

    def notice(self, update: Update) -> None:
        self.dirty.touched |= (changed := self.tracker.notice(update))
        searched = self._watch.notice(update, self.tracker.requests, self.open)
        if searched := searched | self.tracker.histories.backups.notice(update, self.tracker.requests.values()):
            self.tracker.revisit(searched)
            self.dirty.touched |= searched
        if update.changes.reowned_jobs:
            self.dirty.touched.update(self.open, self._unanswered)
        if probed := {self.tracker.histories.graph.resolve(one.dataset) for one in update.changes.probes}:
            self.dirty.touched.update(one for one, names in self._uncounted.items() if not probed.isdisjoint(names))
        self.dirty.touched |= self.tracker.histories.sources.notice(update, self.tracker.requests.values())
        self.dirty.touched |= self._holes.notice(update, self.tracker.requests.values())
        if self.tracker.histories.silent_flows.refresh(update.rewiring, update.reclassified):
            self.dirty.touched.update(self.tracker.requests)
        if self._settling:
            self._recall(self._settling.notice(update, changed | searched))

    def judge(self, subject: str, now: int) -> Unpropagated | None:
        propagation = self.tracker.follow(subject)  # First, since a view that is taken meanwhile lists it as before.
        self.open.pop(subject, None)
        self.complete.pop(subject, None)
        self._uncounted.pop(subject, None)
        self._unanswered.discard(subject)
        if propagation is None:
            return None
        copies = copies_of(propagation, self.tracker.histories, now)
        for name, time in copies.left.items():
            self.last_cleared[name] = max(time, self.last_cleared.get(name, time))
        if copies.next_change is not None:
            self.dirty.wake(subject, copies.next_change)
        self._watch.note(subject, copies)
        request = propagation.request
        if (status := request.status(now, copies.incomplete())) != "open":
            if status in ("complete", "answered"):
                self.complete[subject] = copies.ending(request.opened_at)
                settling = self._settling if self._settles else None
                if later := settling and settling.offer(propagation, copies, self.tracker.openings, now):
                    self.dirty.wake(subject, later)
            elif copies.awaits_answer:
                self._unanswered.add(subject)
                return self._finding(propagation, copies.set_aside(), now)
            return None
        self.tracker.keep_open(propagation)
        if uncounted := {name for name, copy in copies.declared.items() if copy.state == "unverified"}:
            self._uncounted[subject] = uncounted
        self.open[subject] = deadline = request.deadline
        if not _undone(request, copies, now) and copies.waiting(deadline).issuperset(copies.open()):
            return None  # Nobody could do more than wait.
        return self._finding(propagation, copies, now)

    def _finding(self, propagation: Propagation, copies: Copies, now: int) -> Unpropagated | None:
        request, states = propagation.request, copies.open()
        warning_from = request.opened_at + self._settings.warn_after
        reason = "stale" if "stale" in states.values() else "unverified"
        if undone := _undone(request, copies, now):  # Teams work in cycles, so it is no fault until the deadline nears.
            reason, warning_from = undone, request.deadline - self._settings.remind_before
        critical_from = (request.clock.overdue_from or NO_END) - self._settings.critical_before
        if reason == "found_after_all":  # The person may have been told that nothing is held.
            critical_from = now
        evidence = request.erasings[0].opening_evidence
        reappeared = copies.searched.reappeared if copies.searched else {}
        if back := [found.start for name, found in reappeared.items() if states.get(name) == "stale"]:
            # The person has been told that their data is gone.
            reason, critical_from, evidence = "reappeared", now, Sighting(min(back), NO_JOB, "")
        if broken := _broken_promise(request, copies):
            (reason, evidence), critical_from = broken, now
        for moment in (warning_from, critical_from, request.deadline, request.clock.overdue_from or 0):
            if moment > now:
                self.dirty.wake(request.id, moment)
        if now < min(warning_from, critical_from):
            return None
        datasets, steps = self.tracker.remedies(situation_of(propagation, copies))
        owner, co_owners = owners_of(request, self.tracker.histories)
        return Unpropagated(
            subject=request.id,
            reason=reason,
            severity="critical" if now >= critical_from else "warning",
            evidence=evidence,
            owner=owner,
            co_owners=co_owners,
            deadline=request.deadline,
            overdue=request.is_overdue(now),
            erased=request.named,
            datasets=datasets,
            steps=steps,
            timezone=self.tracker.histories.policy.policy.timezone,
        )


def _broken_promise(request: Request, copies: Copies) -> tuple[str, Sighting] | None:
    """Return the reason and the evidence, if a backup has brought the person back or has outlived its date."""
    restores = [one.evidence for one in copies.restores.values() if one.evidence.time > request.opened_at]
    if restores and not request.awaits_erasure:
        return "restored", min(restores)
    outlived = [one.evidence for one in copies.backups.values() if one.state in OPEN_STATES]
    return ("backup_outlived", min(outlived)) if outlived else None


def _undone(request: Request, copies: Copies, now: int) -> str | None:
    """Return the key in `_UNDONE` that applies. Once something is erased, the open copies come first."""
    if request.erased:
        if not copies.waiting(request.deadline).issuperset(copies.open()):
            return None
        return "not_answered" if copies.awaits_answer else "not_notified" if copies.awaits_notices else None
    if copies.decision:
        return "not_supported" if copies.awaits_search else None
    if request.overtaken and request.overtaken.lasts_at(now):
        return "found_after_all"
    if request.clock.awaits_identity:
        return "awaits_identity"
    return "not_started" if copies.awaits_erasure else "not_answered"


def _word(finding: Unpropagated) -> Wording:
    detail = _detail(finding)
    show = join(["lineagewatch", "erasure", "show", finding.subject])
    action, fix = _action(finding.steps[:_STEPS], detail.steps), _fix(detail.steps)
    if detail.steps_omitted:
        action.append(f"Then {counted(detail.steps_omitted, 'more step')}.")
    if detail.steps_omitted or _has_long_step(finding):
        fix.append(f"# That is not all. The rest: {printable(show)}")
    undone = _UNDONE.get(finding.reason)
    problem = undone.format(id=finding.subject) if undone else _where_it_is(finding, detail)
    if finding.reason in _BROKEN:
        problem = f"{_BROKEN[finding.reason]} {problem}"
    deadline = (
        f"The deadline {'passed on' if detail.overdue else 'is'} {local_time(finding.deadline, finding.timezone)}."
    )
    return Wording(
        summary=f"{problem} {deadline}",
        action=" ".join(action),
        fix="\n".join(fix),
        place=finding.erased[0] if finding.erased else _NOWHERE,
        details={"erasure": detail},
    )


def _detail(finding: Unpropagated) -> ErasureDetail:
    stale = countOf(map(itemgetter(1), finding.datasets), "stale")
    datasets = [OpenDataset(dataset=name, state=state) for name, state in finding.datasets[:_DATASETS]]
    steps = [short_step(step, finding.subject, _NAMES_IN_STEP) for step in finding.steps[:_STEPS]]
    datasets_omitted, steps_omitted = len(finding.datasets) - len(datasets), len(finding.steps) - len(steps)
    return ErasureDetail(
        deadline=to_datetime(finding.deadline),
        overdue=finding.overdue,
        stale=stale,
        unverified=len(finding.datasets) - stale,
        datasets=datasets,
        steps=steps,
        rerun=jobs_to_rerun(finding.steps[:_STEPS]),
        cut=bool(datasets_omitted or steps_omitted or _has_long_step(finding)),
        datasets_omitted=datasets_omitted,
        steps_omitted=steps_omitted,
        report=report_path(finding.subject),
        waits_for=next(filter(None, [step.dataset for step in steps] + [copy.dataset for copy in datasets]), None),
    )


def _has_long_step(finding: Unpropagated) -> bool:
    return any(len(step.datasets) > _NAMES_IN_STEP for step in finding.steps[:_STEPS])


def _where_it_is(finding: Unpropagated, detail: ErasureDetail) -> str:
    counts = []
    if detail.stale:
        counts.append(f"is still in {counted(detail.stale, 'dataset')}")
    if detail.unverified:
        counts.append(f"may {'also' if detail.stale else 'still'} be in {counted(detail.unverified, 'dataset')}")
    # First where the person is known to be, and a backup that is overdue.
    overdue = {name for step in finding.steps if step.task == "rotate_backup" for name in step.datasets}
    first = nsmallest(_NAMES_IN_SUMMARY, finding.datasets, key=lambda one: one[1] != "stale" and one[0] not in overdue)
    names = ", ".join(name for name, _ in first)
    if len(detail.datasets) > _NAMES_IN_SUMMARY:
        names += " and others"
    return f"The data of erasure {finding.subject} {' and '.join(counts)}: {names}."


def _action(steps: Sequence[Step], worded: list[NextStep]) -> list[str]:
    """Return each step's advice. What is to be done for several recipients is spelled out only for the first."""
    alike: dict[object, tuple[str, list[str]]] = {}
    for place, (step, words) in enumerate(zip(steps, worded, strict=True)):
        key = (step.task, step.why) if step.task in ("notify", "await_receipt") else place
        if key in alike:
            alike[key][1].extend(step.other)
        else:
            alike[key] = words.advice, []
    return [f"{advice} The same goes for {', '.join(more)}." if more else advice for advice, more in alike.values()]


def _fix(steps: list[NextStep]) -> list[str]:
    lines = [f"# Re-run {step.job}" for step in steps if step.job and step.action in ("rerun", "run_erasure")]
    if commands := [command for step in steps for command in step.commands]:
        lines += ("# Each of these once its step is done:", *reversed(dict.fromkeys(reversed(commands))))
    sections: dict[str, list[str]] = {}
    for section, *entries in (step.policy.splitlines() for step in steps if step.policy):
        sections.setdefault(section, []).extend(entries)
    for section, entries in sections.items():
        lines += ("# In the policy, each line only if it is true:", section, *entries)
    return lines


UNPROPAGATED_ERASURE = AlertKind("unpropagated_erasure", "Incomplete erasures", "erasure", ErasureRule, _word)
