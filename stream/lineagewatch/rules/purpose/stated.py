"""Which run a job is judged on, and the purpose and legal basis that this run states."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain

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
    """Return the basis of Art. 6(1) that is meant, in its one spelling."""
    return _BY_SINGULAR.get(re.sub(r"[-_\s]+", "-", (spelling or "").strip().lower()).removesuffix("s"))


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
