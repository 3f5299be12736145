"""A run's purpose and legal basis, and the rule behind `dropped_purpose`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.findings import PurposeGap
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.fold import Changes
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.store import Store

LEGAL_BASES = (
    "consent",
    "contract",
    "legal-obligation",
    "vital-interests",
    "public-task",
    "legitimate-interest",
)
_BY_SINGULAR = {basis.removesuffix("s"): basis for basis in LEGAL_BASES}


@lru_cache(maxsize=256)
def valid_basis(spelling: str | None) -> str | None:
    """The basis of Art. 6(1) that is meant, in its one spelling."""
    return _BY_SINGULAR.get(re.sub(r"[-_\s]+", "-", (spelling or "").strip().lower()).removesuffix("s"))


def stated_purpose(store: Store, run: RunRecord) -> tuple[str, str]:
    """Purpose and basis (valid or not), each from the run itself or its nearest ancestor. Absent is empty."""
    purpose = basis = ""
    line, seen = [run], {(run.job, run.id)}
    for current in line:
        purpose = purpose or (current.purpose[2] if current.purpose else "")
        basis = basis or (current.legal_basis[2] if current.legal_basis else "")
        if purpose and basis:
            break
        for parent in current.parents:
            if parent not in seen and (ancestor := store.run(*parent)):
                seen.add(parent)
                line.append(ancestor)
    return purpose, basis


def judged_run(store: Store, job: str, now: int, grace: int) -> tuple[RunRecord | None, int | None]:
    """The run that the job is judged on, and when a younger one will take its place."""
    due = None
    for run in store.runs_of(job):
        if run.status is Status.COMPLETED or (not run.failed and run.start + grace <= now):
            return run, due
        if not run.failed:
            due = run.start + grace
    return None, due


_Likeness = tuple[int, str | None, str | None]


def _likeness(run: RunRecord) -> _Likeness:
    return run.shape, run.purpose[2] if run.purpose else None, run.legal_basis[2] if run.legal_basis else None


class PurposeRule:
    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self._graph = graph
        self._store = graph.store
        self._profiles = profiles
        self._policy = policy
        self.dirty = DirtySet(self._store.jobs)
        #: The jobs that touch personal data, and whether each has a purpose and a valid basis.
        self.coverage: dict[str, bool] = {}
        self._children: dict[str, set[str]] = {}
        self._heirs: dict[str, int] = {}  # by job, the start of a run known to have inherited a purpose
        self._sound: dict[str, _Likeness] = {}  # of the judged run, for the jobs that have no finding
        self._adopt(self._store.jobs)

    def _adopt(self, jobs: Iterable[str]) -> None:
        for job in jobs:
            for parent in self._store.jobs[job].parents:
                self._children.setdefault(parent, set()).add(job)

    def notice(self, changes: Changes, reclassified: set[str]) -> None:
        self._adopt(changes.jobs)
        touched, shapes = self.dirty.touched, self._store.shapes
        touched |= changes.jobs.difference(self._sound)
        touched.update(run.job for old, run in changes.runs if run and run.job and not self._changes_nothing(old, run))
        touched |= reachable(changes.jobs & self._children.keys(), lambda job: self._children.get(job, ()))
        touched.update(shapes[shape].job for name in reclassified for shape in self._graph.shapes_with(name))

    def _changes_nothing(self, before: RunRecord | None, run: RunRecord) -> bool:
        """Whether the job would be just as sound if it were judged on this run. Nearly every run is such a one."""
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
        datasets = self._graph.wiring(run.shape).datasets
        personal = min((name for name in datasets if self._profiles[name].personal), default=None)
        reason: Literal["dropped", "never_declared", "legal_basis"] | None = None
        if not purpose and (former := self._former_purpose(run)):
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
        owner = self._profiles.job_owner(job)
        severity: Literal["critical", "warning"] = "critical" if personal else "warning"
        return PurposeGap(job, reason, severity, (run.start, job, run.id), owner, personal, purpose, basis)

    def _former_purpose(self, judged: RunRecord) -> tuple[str, str] | None:
        """The purpose and basis that were last stated, if a run before this one had a purpose."""
        jobs = self._store.jobs
        job = jobs[judged.job]
        if job.last_purpose and job.first_purpose is not None and job.first_purpose < judged.start:
            return job.last_purpose[1:3]
        ancestors = reachable([judged.job], lambda name: jobs[name].parents if name in jobs else ())
        records = (jobs[name] for name in ancestors if name in jobs)
        stated = [one.last_purpose for one in records if one.last_purpose and one.first_purpose is not None]
        return max(stated)[1:3] if stated and self._inherited_before(judged) else None

    def _inherited_before(self, judged: RunRecord) -> bool:
        # A run never loses a purpose and never starts later, so one that was found stays a witness.
        if self._heirs.get(judged.job, judged.start) < judged.start:
            return True
        for start, run_id in self._store.run_starts(judged.job, until=judged.start - 1):
            if (run := self._store.run(judged.job, run_id)) and stated_purpose(self._store, run)[0]:
                self._heirs[judged.job] = start
                return True
        return False
