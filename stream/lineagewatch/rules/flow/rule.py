"""The rule behind `forbidden_flow`."""

from lineagewatch.policy.model import Transfer
from lineagewatch.rules.base import Finding, Rule, RuleContext, Update
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.flow.breaches import Restriction, Restrictions
from lineagewatch.rules.purpose.stated import ancestors_of, judged_run, stated_purpose
from lineagewatch.state.records import RunRecord, Sighting, Status


class ForbiddenFlow(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `purpose` or, if no purpose is forbidden, `residency`."""

    breaches: tuple[Restriction, ...]
    transfers: tuple[Transfer, ...]  # that the policy has for the job


_Likeness = tuple[int, str | None]


def _likeness(run: RunRecord) -> _Likeness:
    return run.shape, run.purpose.value if run.purpose else None


class FlowRule(Rule[ForbiddenFlow]):
    def __init__(self, context: RuleContext) -> None:
        self._graph = context.graph
        self._store = context.graph.store
        self._profiles = context.profiles
        self._policy = context.policy
        self._restrictions = restrictions = Restrictions(context)
        self.spreads = [spread for spread in (restrictions.purposes, restrictions.residences) if spread]
        self.dirty = DirtySet(self._store.jobs if self.spreads else ())
        self._sound: dict[str, _Likeness] = {}  # of the judged run, for the jobs that have no finding
        self._heirs: dict[str, set[str]] = {}  # by run id: the jobs whose judged run may inherit its purpose
        self._ancestors: dict[str, set[str]] = {}  # the same, by job
        self._readers: dict[str, set[str]] = {}  # by dataset: the jobs whose judged run can get at it

    @property
    def follows_purposes(self) -> bool:
        """Tell whether it would notice a new limit on a restated dataset."""
        return self._restrictions.purposes is not None

    def notice(self, update: Update) -> None:
        if not self.spreads:
            return
        self._restrictions.forget_paths()
        touched, shapes, changes = self.dirty.touched, self._store.shapes, update.changes
        datasets = update.restated.union(*(spread.follow(update) for spread in self.spreads))
        for name in datasets:
            touched.update(shapes[shape].job for shape in self._graph.shapes_with(name))
            touched.update(self._readers.pop(name, ()))
        touched.update(shapes[shape].job for shape in update.rewiring.relinked)
        touched |= changes.reowned_jobs
        for before, run in changes.runs:
            if version := run or before:
                if not (run and self._changes_nothing(before, run)):
                    touched.add(version.job)
                touched.update(self._heirs.get(version.id, ()))

    def _changes_nothing(self, before: RunRecord | None, run: RunRecord) -> bool:
        """Tell whether the job would be just as sound if it were judged on this run. Nearly every run is such a one."""
        if run.failed or (before and (before.start != run.start or before.status is not Status.UNFINISHED)):
            return False
        return self._sound.get(run.job) == _likeness(run) and bool(run.purpose or not run.parents)

    def restrictions(self, job: str, now: int) -> list[Restriction]:
        """Return the limits that the job's judged run is under, kept or not."""
        run, _ = judged_run(self._store, job, now, self._policy.policy.grace) if self.spreads else (None, None)
        return self._of_run(run) if run else []

    def _of_run(self, run: RunRecord) -> list[Restriction]:
        purpose = stated_purpose(self._store, run)[0] or self._policy.job(run.job).purpose or ""
        return self._restrictions.of_run(run, purpose)

    def judge(self, job: str, now: int) -> ForbiddenFlow | None:
        self._sound.pop(job, None)
        if not self.spreads or job not in self._store.jobs or self._policy.job(job).ignore:
            return None
        run, due = judged_run(self._store, job, now, self._policy.policy.grace)
        if due is not None:
            self.dirty.wake(job, due)
        if run is None:
            return None
        self._watch(run)
        if not (breaches := tuple(limit for limit in self._of_run(run) if limit.breached)):
            self._sound[job] = _likeness(run)
            return None
        return ForbiddenFlow(
            subject=job,
            reason=breaches[0].kind,
            severity="critical",
            evidence=Sighting(run.start, job, "" if run.declared else run.id),
            owner=self._profiles.job_owner(job),
            co_owners=self._profiles.job_co_owners(job),
            breaches=breaches,
            transfers=self._restrictions.transfers(job),
        )

    def _watch(self, judged: RunRecord) -> None:
        """Have the job judged again when an ancestor's run changes, or a folder or file that it can get at."""
        job = judged.job
        for run_id in self._ancestors.pop(job, ()):
            self._heirs[run_id].discard(job)
            if not self._heirs[run_id]:
                del self._heirs[run_id]
        if judged.parents and not judged.purpose:
            line = (judged, *ancestors_of(self._store, judged))
            self._ancestors[job] = {parent.run for run in line for parent in run.parents}
            for run_id in self._ancestors[job]:
                self._heirs.setdefault(run_id, set()).add(job)
        for read in self._graph.wiring(judged.shape).reads:
            for dataset in self._restrictions.around(read):
                self._readers.setdefault(dataset, set()).add(job)
