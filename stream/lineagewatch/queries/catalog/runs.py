"""The latest runs of a job, or into a dataset."""

from datetime import datetime
from heapq import nlargest
from itertools import islice

from pydantic import BaseModel, Field

from lineagewatch.common.times import to_datetime
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.purpose.stated import stated_purpose
from lineagewatch.state.records import NO_JOB, RunRecord, Status

LATEST_RUNS = 20


class RunBrief(BaseModel):
    job: str
    run: str | None = Field(description="Null for a JobEvent.")
    status: str = Field(description="completed, failed, unfinished, or declared by a JobEvent.")
    started_at: datetime
    ended_at: datetime | None
    purpose: str | None = Field(description="Its own or a parent run's. Never the policy's.")
    legal_basis: str | None


def runs_of(engine: Engine, job: str) -> list[RunBrief]:
    return [_brief(engine, run) for run in islice(engine.store.runs_of(job), LATEST_RUNS)]


def runs_into(engine: Engine, dataset: str) -> list[RunBrief]:
    spans = {
        (start, end, feed.shape, status)
        for feed in engine.graph.feeds_into(dataset)
        if feed.job != NO_JOB
        for status, timeline in engine.graph.timelines(feed.shape)
        for start, end in zip(timeline.starts[-LATEST_RUNS:], timeline.ends[-LATEST_RUNS:], strict=True)
    }
    latest = nlargest(LATEST_RUNS, spans)
    runs = (run for start, end, shape, status in latest for run in engine.store.runs_at(shape, status, start, end))
    return [_brief(engine, run) for run in islice(runs, LATEST_RUNS)]


def _brief(engine: Engine, run: RunRecord) -> RunBrief:
    purpose, basis = stated_purpose(engine.store, run)
    return RunBrief(
        job=run.job,
        run=None if run.declared else run.id,
        status=run.status.name.lower(),
        started_at=to_datetime(run.start),
        ended_at=to_datetime(run.end) if run.status in (Status.COMPLETED, Status.FAILED) else None,
        purpose=purpose or None,
        legal_basis=basis or None,
    )
