"""`dropped_purpose`: a job uses personal data with no purpose or valid basis, or has stopped stating them."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Literal

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, DirtySet, Finding, Rule, RuleContext, Update, Wording
from lineagewatch.state.records import RunRecord, Sighting, Status
from lineagewatch.state.store import Store
from lineagewatch_emit import LEGAL_BASES, valid_basis


def stated_purpose(store: Store, run: RunRecord) -> tuple[str, str]:
    """Return the purpose and the basis, valid or not, each from the run or its nearest ancestor, or else empty."""
    purpose = basis = ""
    for current in chain([run], ancestors_of(store, run)):
        purpose = purpose or (current.purpose.value if current.purpose else "")
        basis = basis or (current.legal_basis.value if current.legal_basis else "")
        if purpose and basis:
            break
    return purpose, basis


def purpose_giver(store: Store, run: RunRecord) -> str | None:
    """Return the job of the ancestor whose purpose the run inherits, if it states none itself."""
    if run.purpose:
        return None
    return next((ancestor.job for ancestor in ancestors_of(store, run) if ancestor.purpose), None)


def first_without_purpose(store: Store, judged: RunRecord, watch: Callable[[RunRecord], None]) -> RunRecord:
    """Return the first of the runs without a purpose that lead up to `judged`, which has none.

    `watch` is called with each earlier run on whose purpose the answer rests.
    """
    job, first = store.jobs[judged.job], judged
    until = judged.start - 1
    if job.last_purpose and not job.parents:
        until = _skip_back(store, judged, job.last_purpose.time)
    for _, run_id in store.run_starts(judged.job, until):
        if run := store.run(judged.job, run_id):
            watch(run)
            if stated_purpose(store, run)[0]:
                break
            first = run
    return first


def _skip_back(store: Store, judged: RunRecord, last_stated: int) -> int:
    """Return a time up to which some run started after `last_stated`, and few did. There may be very many after it."""
    until = judged.start - 1
    while until > last_stated:
        middle = (last_stated + until) // 2
        start, _ = next(store.run_starts(judged.job, middle), (last_stated, ""))
        if start <= last_stated:
            break
        until = start
    return until


def ancestors_of(store: Store, run: RunRecord) -> Iterator[RunRecord]:
    """Yield the run's parents, then theirs, and so on."""
    line, seen = [run], {(run.job, run.id)}
    for current in line:
        for ancestor in filter(None, map(store.parent, current.parents)):
            if (ancestor.job, ancestor.id) not in seen:
                seen.add((ancestor.job, ancestor.id))
                line.append(ancestor)
                yield ancestor


def judged_run(store: Store, job: str, now: int, grace: int) -> tuple[RunRecord | None, int | None]:
    """Return the run that the job is judged on, and when a younger one will take its place."""
    due = None
    for run in store.runs_of(job):
        if run.status is Status.COMPLETED or (not run.failed and run.start + grace <= now):
            return run, due
        if not run.failed:
            due = run.start + grace
    return None, due


class PurposeGap(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `dropped`, `never_declared` or `legal_basis`."""

    personal_dataset: str | None
    purpose: str  # the one that it has or, if dropped, had
    legal_basis: str  # as stated, valid or not
    inherited_from: str | None = None  # the job that states them or, if dropped, did


Likeness = tuple[int, str | None, str | None]


def likeness(run: RunRecord) -> Likeness:
    """Return all that the rules on jobs read of a run itself. Of two runs that are alike, one need not be judged."""
    return run.shape, run.purpose.value if run.purpose else None, run.legal_basis.value if run.legal_basis else None


class PurposeRule(Rule[PurposeGap]):
    def __init__(self, context: RuleContext) -> None:
        self._graph = context.graph
        self._store = context.graph.store
        self._profiles = context.profiles
        self._policy = context.policy
        self.dirty, self._asked_for = DirtySet(self._store.jobs), context.judged_runs
        #: The jobs that touch personal data, and whether each has a purpose and a valid basis.
        self.coverage: dict[str, bool] = {}
        self._children: dict[str, set[str]] = {}
        self._heirs: dict[str, str] = {}  # by job, the id of a run that was found to have inherited a purpose
        self._sound: dict[str, Likeness] = {}  # of the judged run, for the jobs that have no finding
        self._found_by_id: dict[str, set[str]] = {}  # by run id: the jobs whose ancestor's name for it does not match
        self._adopt(self._store.jobs)

    def _adopt(self, jobs: Iterable[str]) -> None:
        for job in jobs:
            for parent in self._store.jobs[job].parents:
                self._children.setdefault(parent, set()).add(job)

    def notice(self, update: Update) -> None:
        self._asked_for.clear()
        changes, reclassified = update.changes, update.reclassified | update.rewiring.renamed
        self._adopt(changes.jobs)
        touched, shapes = self.dirty.touched, self._store.shapes
        touched |= changes.jobs.difference(self._sound)
        touched.update(run.job for old, run in changes.runs if run and run.job and not self._changes_nothing(old, run))
        touched |= reachable(changes.jobs & self._children.keys(), lambda job: self._children.get(job, ()))
        if self._found_by_id:
            for run_id in {run.id for _, run in changes.runs if run}:
                touched |= self._found_by_id.pop(run_id, set())
        touched.update(old.job for old, run in changes.runs if old and old.job and not run)
        touched.update(shapes[shape].job for name in reclassified for shape in self._graph.shapes_with(name))

    def _changes_nothing(self, before: RunRecord | None, run: RunRecord) -> bool:
        """Tell whether the job would be just as sound if it were judged on this run. Nearly every run is such a one."""
        if run.failed or (before and before.start != run.start) or self._sound.get(run.job) != likeness(run):
            return False
        job = self._store.jobs[run.job]
        return bool(run.purpose and run.legal_basis) or not (job.parents or job.first_purpose is not None)

    def judge(self, job: str, now: int) -> PurposeGap | None:
        self.coverage.pop(job, None)
        self._sound.pop(job, None)
        if job not in self._store.jobs or (settings := self._policy.job(job)).ignore:
            return None
        run, due = judged_run(self._store, job, now, self._policy.policy.grace)
        if job in self._asked_for:
            self._asked_for[job] = run, due
        if due is not None:
            self.dirty.wake(job, due)
        if run is None:
            return None
        purpose, basis = stated_purpose(self._store, run)
        self._watch_ancestors(run)
        datasets = self._graph.wiring(run.shape).datasets
        personal = min((name for name in datasets if self._profiles[name].personal), default=None)
        reason: Literal["dropped", "never_declared", "legal_basis"] | None = None
        giver = None
        if not purpose and not self._store.jobs[job].placeholder and (former := self._former_purpose(run)):
            reason, (purpose, basis, giver) = "dropped", former
        elif personal and not (purpose := purpose or settings.purpose or ""):
            reason = "never_declared"
        elif personal and not valid_basis(basis) and not valid_basis(settings.legal_basis):
            reason, basis = "legal_basis", basis or settings.legal_basis or ""
            line = (run, *ancestors_of(self._store, run))
            stating = [one for one in line if one.legal_basis] or [one for one in line if one.purpose]
            giver = stating[0].job if stating else None
        if personal:
            self.coverage[job] = reason is None
        if reason is None:
            self._sound[job] = likeness(run)
            return None
        shown = first_without_purpose(self._store, run, self._watch_ancestors) if reason == "dropped" else run
        return PurposeGap(
            subject=job,
            reason=reason,
            severity="critical" if personal else "warning",
            evidence=Sighting(shown.start, job, shown.id),
            owner=self._profiles.job_owner(job),
            co_owners=self._profiles.job_co_owners(job),
            personal_dataset=personal,
            purpose=purpose,
            legal_basis=basis,
            inherited_from=None if giver == job else giver,
        )

    def _watch_ancestors(self, judged: RunRecord) -> None:
        """Have the job judged again when a run comes or changes that it inherits from by run id alone."""
        if judged.parents and not (judged.purpose and judged.legal_basis):
            for run in (judged, *ancestors_of(self._store, judged)):
                for parent in run.parents:
                    if run is not judged or not self._store.run(*parent):
                        self._found_by_id.setdefault(parent.run, set()).add(judged.job)

    def _former_purpose(self, judged: RunRecord) -> tuple[str, str, str] | None:
        """Return the purpose and basis that were last stated, and by whom, if an earlier run had a purpose."""
        jobs = self._store.jobs
        job = jobs[judged.job]
        if job.last_purpose and job.first_purpose is not None and job.first_purpose < judged.start:
            return job.last_purpose.purpose, job.last_purpose.legal_basis, judged.job
        ancestors = reachable([judged.job], lambda name: jobs[name].parents if name in jobs else ())
        givers = (name for name in ancestors if name in jobs and jobs[name].first_purpose is not None)
        stated = [(said, name) for name in givers if (said := jobs[name].last_purpose)]
        if not stated or not self._inherited_before(judged):
            return None
        last, giver = max(stated)
        return last.purpose, last.legal_basis, giver

    def _inherited_before(self, judged: RunRecord) -> bool:
        """Tell whether an earlier run had a purpose. The last witness is tried first, which saves the search."""
        witness = self._heirs.get(judged.job)
        known = [witness] if witness else []
        earlier = (run_id for _, run_id in self._store.run_starts(judged.job, until=judged.start - 1))
        for run_id in chain(known, earlier):
            if (run := self._store.run(judged.job, run_id)) and run.start < judged.start:
                self._watch_ancestors(run)
                if stated_purpose(self._store, run)[0]:
                    self._heirs[judged.job] = run_id
                    return True
        return False


def _word(finding: PurposeGap) -> Wording:
    job, bases = finding.subject, ", ".join(LEGAL_BASES)
    touches = f"touches personal data ({finding.personal_dataset})"
    giver = finding.inherited_from
    if finding.reason == "dropped":
        had = f"inherit {finding.purpose!r} from {giver}" if giver else f"declare {finding.purpose!r}"
        where = f"{giver}, or have {job} name its parent run again," if giver else "the job's code or settings,"
        facet = {"purpose": finding.purpose, "legal_basis": valid_basis(finding.legal_basis) or "BASIS"}
        return Wording(
            summary=f"{job} ran without a purpose; it used to {had}."
            + (f" It {touches}." if finding.personal_dataset else ""),
            action=f"Put the purpose back in {where} and run it. The policy cannot stand in.",
            fix=f"job.facets.processing: {json.dumps(facet, ensure_ascii=False)}",
        )
    if finding.reason == "never_declared":
        return Wording(
            summary=f"{job} {touches}, and nobody has said why.",
            action=f"Have the job send its purpose and legal basis, or assert them in the policy. Bases: {bases}.",
            fix=f"jobs:\n  {policy_key(job)}: {{purpose: PURPOSE, legal_basis: BASIS}}",
        )
    sender = f"{giver}, from which it inherits," if giver else "the job"
    problem = f"{finding.legal_basis!r} is no basis of Art. 6(1)" if finding.legal_basis else "gives no legal basis"
    return Wording(
        summary=f"{job} {touches} for {finding.purpose!r}, but {problem}.",
        action=f"Have {sender} send one of these, or assert it in the policy: {bases}.",
        fix=f"jobs:\n  {policy_key(job)}: {{legal_basis: BASIS}}",
    )


DROPPED_PURPOSE = AlertKind("dropped_purpose", "Jobs without a purpose or basis", "job", PurposeRule, _word)
