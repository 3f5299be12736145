"""Reads a report's scope from a snapshot."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from lineagewatch.reports.moment import read_moment
from lineagewatch.reports.scope.model import Reason, ReportScope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words

_DORMANT_AFTER = timedelta(days=30)
_DORMANT = """
    WITH pauses AS (SELECT job, started_at - lag(started_at) OVER (PARTITION BY job ORDER BY started_at) AS pause
                    FROM runs),
         longest AS (SELECT job, coalesce(max(pause), INTERVAL 0 DAY) AS pause FROM pauses GROUP BY job)
    SELECT job FROM longest JOIN jobs ON name = job, manifest WHERE last_event - last_seen > greatest(pause * 2, ?)
"""


def dormant_jobs(snapshot: Snapshot) -> set[str]:
    """Return the jobs that seem to have stopped, since the log itself forgets none.

    Such a job has been silent for over 30 days, and for over twice its longest pause.
    """
    return set(snapshot.values(_DORMANT, _DORMANT_AFTER))


def _silent_domains(snapshot: Snapshot) -> list[str]:
    if not snapshot.policy.domains:
        return []
    dormant = dormant_jobs(snapshot)
    mentions = snapshot.rows(
        "SELECT name AS job, domain FROM jobs WHERE domain IS NOT NULL UNION "
        "SELECT job, value FROM tags JOIN job_datasets USING (dataset) WHERE key = 'domain' AND stands"
    )
    heard = {row["domain"].casefold() for row in mentions if row["job"] not in dormant}
    return [domain for domain in snapshot.policy.domains if domain.casefold() not in heard]


def read_scope(snapshot: Snapshot, say: Words, reasons: Iterable[Reason], limits: Sequence[str] = ()) -> ReportScope:
    """Return a report's scope, with its own `reasons` and `limits`. Reasons that count nothing are dropped."""
    manifest, silent = snapshot.manifest, _silent_domains(snapshot)
    evidence = snapshot.evidence()
    gaps, skipped = evidence.gaps, evidence.skipped_facets
    ahead = manifest.as_of > manifest.created_at
    holes = [
        Reason(code="no_events", text=say("No event was read"), count=manifest.first_event is None),
        Reason(code="rejected_events", text=say("Rejected events"), count=manifest.events_rejected),
        Reason(code="gaps", text=say("Gaps in the events"), count=len(gaps)),
        Reason(code="corrections", text=say("Voided by an operator"), count=len(evidence.corrections)),
        reason("skipped_facets", say("Kinds of facet that were malformed and skipped"), skipped),
        reason("silent_domains", say("Silent domains"), silent),
        Reason(code="future_clock", text=say("It is judged at a time that had not yet come"), count=ahead),
    ]
    found = [cause for cause in (*reasons, *holes) if cause.count]
    unseen = say(
        "Lineage shows only what pipelines report. It cannot see work done by hand, systems that emit nothing, "
        "or anything before the first event."
    )
    return ReportScope(
        **manifest.model_dump(include=set(ReportScope.model_fields)),
        skipped_facets=skipped,
        gaps=gaps,
        silent_domains=silent,
        limits=[unseen, *limits],
        emitted_only=not found,
        reasons=found,
        moment=read_moment(snapshot),
        personal_without_upstream=snapshot.personal_without_upstream(),
        runs_without_datasets=snapshot.runs_without_datasets(),
        corrections=evidence.corrections,
    )
