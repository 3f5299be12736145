"""Erasures and classifications: the two things that are said about datasets, with or without a job."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from lineagewatch_emit.declaration import Declaration
from lineagewatch_emit.events import Dataset, ErasureRequest, Job, dataset_event
from lineagewatch_emit.run import Run, RunPlan
from lineagewatch_emit.sender import Sender
from lineagewatch_emit.values import Moment, Named, Tags, moment_of, name_of, names_of, tags_of, text_of

ERASURE_JOB = "lineagewatch-emit/erasure"


def erasing(
    request_id: str,
    datasets: Named | Iterable[Named],
    *,
    requested_at: Moment | None = None,
    job: str | tuple[str, str] = ERASURE_JOB,
    owner: str | None = None,
) -> Declaration:
    """Wrap the code that erases one request's data from `datasets`, as `declare` wraps a job.

    The erasure opens at once, and the datasets count as erased only if the code ends well.
    `request_id` is a ticket's number, never the person's name or address.
    """
    if not (checked_id := text_of(request_id, "request_id")):
        raise ValueError("request_id is blank")
    if not (names := names_of(datasets)):
        raise ValueError(f"the erasure {checked_id} names no dataset")
    moment = None if requested_at is None else moment_of(requested_at, "requested_at")
    # A day's slack for time zones. Any later date is a slip that would put off the legal deadline.
    if moment and moment > datetime.now(UTC) + timedelta(days=1):
        raise ValueError(f"requested_at is in the future: {requested_at}")
    request = ErasureRequest(checked_id, moment)
    # Deleting one person's rows keeps everybody else's, so to other erasures it is an append.
    outputs = [Dataset(name, mode="append", erasure=request) for name in names]
    described = Job(name_of(job), "data-subject-erasure", "legal-obligation", text_of(owner, "owner"))
    return Declaration(RunPlan(described, outputs=outputs))


def erasure(
    request_id: str,
    datasets: Named | Iterable[Named],
    *,
    requested_at: Moment | None = None,
    job: str | tuple[str, str] = ERASURE_JOB,
    owner: str | None = None,
) -> object:
    """Say that one request's data has just been erased from `datasets`. Call it after the commit."""
    with erasing(request_id, datasets, requested_at=requested_at, job=job, owner=owner) as run:
        return _Announced(run)


class _Announced:
    """Takes the announcement back if `erasure` was mistaken for `erasing`: nothing has been erased then."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def _retract(self, *_: object) -> NoReturn:
        self._run._end("announced before the work was done")
        raise TypeError("erasure() announces work that is done; to wrap the work, use erasing()")

    __enter__ = __exit__ = __aenter__ = __aexit__ = __call__ = _retract


def classify(dataset: Named, tags: Tags, *, owner: str | None = None) -> None:
    """Say what a dataset holds. These tags replace all that were sent for it before."""
    described = Dataset(name_of(dataset), tags_of(tags), owner=text_of(owner, "owner"))
    if not described.tags:
        raise ValueError(f"no tags were given for {described.name}")
    sender = Sender()
    sender.send(dataset_event(described))
    sender.close()
