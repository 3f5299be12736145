"""The rule behind `dropped_purpose`."""

from collections.abc import Iterable
from itertools import chain
from typing import Literal

from lineagewatch.common.graphs import reachable
from lineagewatch.rules.base import Finding, Rule, RuleContext, Update
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.purpose.stated import (
    ancestors_of,
    first_without_purpose,
    judged_run,
    stated_purpose,
    valid_basis,
)
from lineagewatch.state.records import RunRecord, Sighting


class PurposeGap(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `dropped`, `never_declared` or `legal_basis`."""

    personal_dataset: str | None
    purpose: str  # the one that it has or, if dropped, had
    legal_basis: str  # as stated, valid or not


_Likeness = tuple[int, str | None, str | None]


def _likeness(run: RunRecord) -> _Likeness:
    return run.shape, run.purpose.value if run.purpose else None, run.legal_basis.value if run.legal_basis else None


class PurposeRule(Rule[PurposeGap]):
    def __init__(self, context: RuleContext) -> None:
        self._graph = context.graph
        self._store = context.graph.store
        self._profiles = context.profiles
        self._policy = context.policy
        self.dirty = DirtySet(self._store.jobs)
        #: The jobs that touch personal data, and whether each has a purpose and a valid basis.
        self.coverage: dict[str, bool] = {}
        self._children: dict[str, set[str]] = {}
        self._heirs: dict[str, str] = {}  # by job, the id of a run that was found to have inherited a purpose
        self._sound: dict[str, _Likeness] = {}  # of the judged run, for the jobs that have no finding
        self._found_by_id: dict[str, set[str]] = {}  # by run id: the jobs whose ancestor's name for it does not match
        self._adopt(self._store.jobs)

    def _adopt(self, jobs: Iterable[str]) -> None:
        for job in jobs:
            for parent in self._store.jobs[job].parents:
                self._children.setdefault(parent, set()).add(job)

    def notice(self, update: Update) -> None:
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
        if run.failed or (before and before.start != run.start) or self._sound.get(run.job) != _likeness(run):
            return False
        job = self._store.jobs[run.job]
        return bool(run.purpose and run.legal_basis) or not (job.parents or job.first_purpose is not None)

    def judge(self, job: str, now: int) -> PurposeGap | None:
        self.coverage.pop(job, None)
        self._sound.pop(job, None)
        if job not in self._store.jobs or (settings := self._policy.job(job)).ignore:
            return None
        run, due = judged_run(self._store, job, now, self._policy.policy.grace)
        if due is not None:
            self.dirty.wake(job, due)
        if run is None:
            return None
        purpose, basis = stated_purpose(self._store, run)
        self._watch_ancestors(run)
        datasets = self._graph.wiring(run.shape).datasets
        personal = min((name for name in datasets if self._profiles[name].personal), default=None)
        reason: Literal["dropped", "never_declared", "legal_basis"] | None = None
        if not purpose and not self._store.jobs[job].placeholder and (former := self._former_purpose(run)):
            reason, (purpose, basis) = "dropped", former
        elif personal and not (purpose := purpose or settings.purpose or ""):
            reason = "never_declared"
        elif personal and not valid_basis(basis) and not valid_basis(settings.legal_basis):
            reason, basis = "legal_basis", basis or settings.legal_basis or ""
        if personal:
            self.coverage[job] = reason is None
        if reason is None:
            self._sound[job] = _likeness(run)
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
        )

    def _watch_ancestors(self, judged: RunRecord) -> None:
        """Have the job judged again when a run comes or changes that it inherits from by run id alone."""
        if judged.parents and not (judged.purpose and judged.legal_basis):
            for run in (judged, *ancestors_of(self._store, judged)):
                for parent in run.parents:
                    if run is not judged or not self._store.run(*parent):
                        self._found_by_id.setdefault(parent.run, set()).add(judged.job)

    def _former_purpose(self, judged: RunRecord) -> tuple[str, str] | None:
        """Return the purpose and basis that were last stated, if a run before this one had a purpose."""
        jobs = self._store.jobs
        job = jobs[judged.job]
        if job.last_purpose and job.first_purpose is not None and job.first_purpose < judged.start:
            return job.last_purpose.purpose, job.last_purpose.legal_basis
        ancestors = reachable([judged.job], lambda name: jobs[name].parents if name in jobs else ())
        records = (jobs[name] for name in ancestors if name in jobs)
        stated = [one.last_purpose for one in records if one.last_purpose and one.first_purpose is not None]
        if not stated or not self._inherited_before(judged):
            return None
        return max(stated).purpose, max(stated).legal_basis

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
