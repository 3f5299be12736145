"""The rule behind `silent_job`."""

from lineagewatch.rules.base import Finding, Rule, RuleContext, Update
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.profiles import Owner
from lineagewatch.rules.silence.expected import Expectations
from lineagewatch.state.records import Sighting


class Silence(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `overdue` or `never_seen`. Its evidence is the job's last event, or else the first of any job."""

    expect_every: int


class SilenceRule(Rule[Silence]):
    def __init__(self, context: RuleContext) -> None:
        self._store = context.graph.store
        self._profiles = context.profiles
        self._policy = context.policy
        self._expected = expected = Expectations(context.graph, context.policy)
        self._first_event = self._store.totals.first_event
        self._on_time: set[str] = set()  # A further event only puts their alert off, so their timer comes early enough.
        self.dirty = DirtySet([*expected.unseen, *self._store.jobs] if expected.asked else ())

    def notice(self, update: Update) -> None:
        if not (expected := self._expected).asked:
            return
        jobs = update.changes.jobs - self._on_time
        self.dirty.touched |= jobs | expected.cross_off(jobs) | expected.follow_writers(update.restated)
        if self._first_event != self._store.totals.first_event:
            self._first_event = self._store.totals.first_event
            self.dirty.touched |= expected.unseen

    def judge(self, job: str, now: int) -> Silence | None:
        self._on_time.discard(job)
        record = self._store.jobs.get(job)
        if not self._expected.asked or (record is None and job not in self._expected.unseen):
            return None
        every, since = self._expected.every(job), record.last_seen if record else self._first_event
        if every and since is not None and not self._policy.job(job).ignore and not (record and record.placeholder):
            due = since + every + self._policy.policy.grace
            if now >= due:
                return self._silence(job, since, every)
            self.dirty.wake(job, due)
        if record:
            self._on_time.add(job)
        return None

    def _silence(self, job: str, since: int, expect_every: int) -> Silence:
        seen, asserted = job in self._store.jobs, self._policy.job(job).owner
        run = next(self._store.runs_of(job), None) if seen else None
        return Silence(
            subject=job,
            reason="overdue" if seen else "never_seen",
            severity="warning",
            evidence=Sighting(since, job if seen else "", run.id if run and run.last_event == since else ""),
            owner=self._profiles.job_owner(job) or (Owner(asserted, "asserted") if asserted else None),
            co_owners=self._profiles.job_co_owners(job),
            expect_every=expect_every,
        )
