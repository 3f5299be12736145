"""Erasures and classifications: the two things that are said about datasets, with or without a job."""

import json
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NoReturn, TypeAlias

from lineagewatch_emit.declaration import Declaration, Run, RunPlan
from lineagewatch_emit.events import Dataset, ErasureRequest, Job, dataset_event, dataset_facets
from lineagewatch_emit.request_ids import RequestIdRule
from lineagewatch_emit.sender import Sender
from lineagewatch_emit.values import Moment, Named, Tags, moment_of, name_of, names_of, tags_of, text_of

ERASURE_JOB = "lineagewatch-emit/erasure"

RequestIds: TypeAlias = str | Iterable[str] | Mapping[str, Moment | None]

_LISTED_BYTES = 600_000  # Kafka takes 1 MB by default.
_BYTES_BESIDE_ID = 70


def erasing(
    request_id: RequestIds,
    datasets: Named | Iterable[Named],
    *,
    requested_at: Moment | None = None,
    job: str | tuple[str, str] = ERASURE_JOB,
    owner: str | None = None,
) -> Declaration:
    """Wrap the code that erases the data of a request, or of a batch, from `datasets`, as `declare` wraps a job.

    The erasure opens at once, and the datasets count as erased only if the code ends well.
    `request_id` is a ticket's number, never the person's name or address. For a batch it is a list of them,
    or a mapping from each to when it was received.
    """
    return _erasure_job(_requests(request_id, requested_at), datasets, job, owner, declared=False)


def _erasure_job(
    requests: list[ErasureRequest],
    datasets: Named | Iterable[Named],
    job: str | tuple[str, str],
    owner: str | None,
    declared: bool,
) -> Declaration:
    if not (names := names_of(datasets)):
        raise ValueError(f"the erasure {requests[0].id} names no dataset")
    # Deleting one person's rows keeps everybody else's, so to other erasures it is an append.
    outputs, *more_outputs = (
        [Dataset(name, mode="append", erasures=part, declared=declared) for name in names]
        for part in _in_parts(requests, len(names))
    )
    described = Job(name_of(job), "data-subject-erasure", "legal-obligation", text_of(owner, "owner"))
    return Declaration(RunPlan(described, outputs=outputs, more_outputs=more_outputs))


def _requests(given: RequestIds, requested_at: Moment | None) -> list[ErasureRequest]:
    if isinstance(given, Mapping):
        times = dict(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes):
        times = dict.fromkeys(given)
    else:
        times = {given: None}
    if not times:
        raise ValueError("the batch holds no request")
    rule, requests = RequestIdRule(times), []
    for number, (request_id, time) in enumerate(times.items(), 1):
        checked_id = rule.check(request_id, f"request {number}" if len(times) > 1 else "the erasure")
        requests.append(_request(checked_id, requested_at if time is None else time))
    return requests


def _request(checked_id: str, requested_at: Moment | None) -> ErasureRequest:
    try:
        moment = None if requested_at is None else moment_of(requested_at, "requested_at")
    except ValueError:  # The value is not repeated: in a mapping, it may be the person's key.
        raise ValueError(f"{checked_id}: requested_at must be a time such as 2026-03-01T09:30:00Z") from None
    # A day's slack for time zones. Any later date is a slip that would put off the legal deadline.
    if moment and moment > datetime.now(UTC) + timedelta(days=1):
        raise ValueError(f"{checked_id}: requested_at is in the future: {requested_at}")
    return ErasureRequest(checked_id, moment)


def _in_parts(requests: list[ErasureRequest], datasets: int) -> list[tuple[ErasureRequest, ...]]:
    """Cut a batch so that each part fits one event, in which every dataset lists the part's requests."""
    entry_bytes = max(len(json.dumps(request.id)) for request in requests) + _BYTES_BESIDE_ID
    size = max(_LISTED_BYTES // (entry_bytes * datasets), 1)
    return [tuple(requests[start : start + size]) for start in range(0, len(requests), size)]


def erasure(
    request_id: RequestIds,
    datasets: Named | Iterable[Named],
    *,
    requested_at: Moment | None = None,
    job: str | tuple[str, str] = ERASURE_JOB,
    owner: str | None = None,
) -> object:
    """Say that the data of a request, or of a batch, has just been erased from `datasets`. Call it after the commit.

    Reports show that as your word, where they show `erasing` as an event.
    """
    with _erasure_job(_requests(request_id, requested_at), datasets, job, owner, declared=True) as run:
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
    with closing(Sender()) as sender:
        sender.send(dataset_event(described.name, dataset_facets(described)))
