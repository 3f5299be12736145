"""The latest runs of a job, or into a dataset."""

import re
from datetime import datetime
from heapq import nlargest
from itertools import dropwhile, islice

from pydantic import BaseModel, Field

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import to_datetime
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.purpose.stated import purpose_giver, stated_purpose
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
    purpose_from: str | None = Field(None, description="The job of the parent run that gave the purpose.")


def runs_of(engine: Engine, job: str, after: str | None = None) -> tuple[list[RunBrief], str | None]:
    """Return one page of the job's runs, the last started first, and the cursor of the next.

    A cursor is the start and the id of the run that the page before ended with.
    """
    starts = engine.store.run_starts(job)
    if after is not None:
        if not (match := re.fullmatch(r"(-?[0-9]{1,18})_(.*)", after)):
            raise UserError(f"after: {after[:60]!r} is not the `next` of any page")
        last = (int(match[1]), match[2])
        # Runs that started in the same microsecond come in the order of their ids.
        starts = dropwhile(lambda run: run[0] == last[0] and run[1] <= last[1], engine.store.run_starts(job, last[0]))
    found = list(islice(starts, LATEST_RUNS + 1))
    runs = (engine.store.run(job, run_id) for _, run_id in found[:LATEST_RUNS])
    cursor = "{}_{}".format(*found[LATEST_RUNS - 1]) if found[LATEST_RUNS:] else None
    return [_brief(engine, run) for run in runs if run], cursor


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
        purpose_from=purpose_giver(engine.store, run),
    )
