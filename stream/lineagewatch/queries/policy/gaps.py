"""What neither the events nor the policy say."""

from collections.abc import Mapping
from dataclasses import dataclass

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.rules.engine import Engine, Subject
from lineagewatch.rules.erasure.rule import Unpropagated
from lineagewatch.rules.erasure.solver.modes import Mode, write_mode
from lineagewatch.rules.purpose.rule import PurposeGap
from lineagewatch.rules.purpose.stated import judged_run, stated_purpose, valid_basis


@dataclass(frozen=True)
class DatasetGap:
    name: str
    unclassified: bool
    silent_writers: list[str]  # the jobs that do not say how they write it
    blocks_erasure: bool  # an erasure is unverified for want of its write mode
    personal: bool
    below_personal: bool
    owner: str | None


@dataclass(frozen=True)
class JobGap:
    name: str
    lacks_purpose: bool
    lacks_basis: bool
    dropped: bool
    personal_dataset: str | None
    datasets: set[str]
    owner: str | None


@dataclass(frozen=True)
class Gaps:
    """Holds the gaps as a copy that shares nothing with the engine, so ranking them does not hold up the stream."""

    datasets: list[DatasetGap]
    jobs: list[JobGap]
    downstream: Mapping[str, tuple[str, ...]]


def find_gaps(engine: Engine) -> Gaps:
    """Find the datasets and jobs that lack something that a policy could state.

    Unlike the alerts, it allows no grace, and lists a job before its data is known to be personal.
    """
    graph = engine.graph
    names = graph.datasets()
    below_personal = reachable((name for name in names if engine.profiles[name].personal), graph.downstream)
    blocking = {
        name
        for finding in engine.findings.values()
        if isinstance(finding, Unpropagated)
        for step in finding.steps
        for name, setting in step.settings
        if "writes" in setting
    }
    return Gaps(
        [gap for name in names if (gap := _dataset_gap(engine, name, name in below_personal, name in blocking))],
        [lack for job in engine.store.jobs if (lack := _job_gap(engine, job))],
        {name: tuple(graph.downstream(name)) for name in names},
    )


def _dataset_gap(engine: Engine, name: str, below_personal: bool, blocks_erasure: bool) -> DatasetGap | None:
    profile = engine.profiles[name]
    if profile.temporary or profile.dbt_helper:
        return None
    unclassified = not profile.classified_by and not profile.settings.ignore
    writers = {
        feed.job
        for feed in engine.graph.feeds_into(name)
        if write_mode(feed, profile) in (Mode.UNKNOWN, Mode.PERHAPS_VIEW)
        and feed.job
        and marks.ERASURE not in feed.marks
        and not engine.policy_index.erasure_jobs.matching([feed.job])
    }
    if profile.settings.writes or profile.passes_nothing_on:
        writers.clear()
    if not (unclassified or writers) or engine.profiles.is_dropped(name):
        return None
    owner, _ = engine.profiles.owner(name) or (None, None)
    return DatasetGap(name, unclassified, sorted(writers), blocks_erasure, profile.personal, below_personal, owner)


def _job_gap(engine: Engine, job: str) -> JobGap | None:
    settings = engine.policy_index.job(job)
    run, _ = judged_run(engine.store, job, engine.now, engine.policy.grace)
    if settings.ignore or (run := run or next(iter(engine.store.runs_of(job)), None)) is None:
        return None
    finding = engine.findings.get(Subject("dropped_purpose", job))
    dropped = isinstance(finding, PurposeGap) and finding.reason == "dropped"
    purpose, basis = stated_purpose(engine.store, run)
    lacks_purpose = not (purpose or settings.purpose)
    lacks_basis = not (valid_basis(basis) or valid_basis(settings.legal_basis))
    datasets = engine.graph.wiring(run.shape).datasets
    if not dropped and not (datasets and (lacks_purpose or lacks_basis)):
        return None
    personal = min((name for name in datasets if engine.profiles[name].personal), default=None)
    owner, _ = engine.profiles.job_owner(job) or (None, None)
    return JobGap(job, lacks_purpose, lacks_basis, dropped, personal, datasets, owner)
