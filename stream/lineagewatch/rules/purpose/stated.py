"""Which run a job is judged on, and the purpose and legal basis that this run states."""

import re
from functools import lru_cache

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
    line, seen = [run], {(run.job, run.id)}
    for current in line:
        purpose = purpose or (current.purpose.value if current.purpose else "")
        basis = basis or (current.legal_basis.value if current.legal_basis else "")
        if purpose and basis:
            break
        for parent in current.parents:
            if parent not in seen and (ancestor := store.run(*parent)):
                seen.add(parent)
                line.append(ancestor)
    return purpose, basis


def judged_run(store: Store, job: str, now: int, grace: int) -> tuple[RunRecord | None, int | None]:
    """Return the run that the job is judged on, and when a younger one will take its place."""
    due = None
    for run in store.runs_of(job):
        if run.status is Status.COMPLETED or (not run.failed and run.start + grace <= now):
            return run, due
        if not run.failed:
            due = run.start + grace
    return None, due
