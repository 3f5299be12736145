"""The rows about erasures and alerts, and about how the events arrived."""

from collections.abc import Iterable

import msgspec

from lineagewatch.alerts.model import AlertChange, fingerprint
from lineagewatch.common.times import from_datetime
from lineagewatch.events.facts import AlertCommand, SignOff
from lineagewatch.policy.model import Policy
from lineagewatch.reports.snapshot.spool import RowSpool, micros
from lineagewatch.rules.corrections.model import correction_notes
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.erasure.model import ErasureReport
from lineagewatch.rules.policies import policy_changes


def add_erasure(spool: RowSpool, erasure: ErasureReport) -> None:
    wordings = {text: msgspec.json.encode(wording).decode() for text, wording in erasure.wordings.items()}
    spool.add(
        "erasures",
        **erasure.model_dump(include={"id", "status", "extended", "opened_by", "origin", "owner", "erased", "rerun"}),
        sources_not_erased=erasure.sources_not_erased,
        first_seen_after_opening=erasure.first_seen_after_opening,
        opened_at=micros(erasure.opened_at),
        requested_at=micros(erasure.requested_at),
        deadline=micros(erasure.deadline),
        first_deadline=micros(erasure.first_deadline),
        timezone=erasure.timezone,
        job=erasure.evidence.job,
        run=erasure.evidence.run,
    )
    for ordinal, verdict in enumerate(erasure.datasets, 1):
        spool.add(
            "verdicts",
            erasure=erasure.id,
            ordinal=ordinal,
            dataset=verdict.dataset,
            state=verdict.state,
            reason=verdict.reason,
            explanation=verdict.explanation,
            origin=verdict.origin,
            job=verdict.evidence.job,
            run=verdict.evidence.run,
            shown_at=micros(verdict.evidence.time),
            cleared_at=verdict.cleared_at and micros(verdict.cleared_at),
            path=verdict.path,
            path_omitted=verdict.path_omitted,
            clears_at=micros(verdict.clears_at),
            settled_by=verdict.settled_by,
            wording=wordings.get(verdict.settled_by or ""),
            observed=verdict.observed,
            inspected_at=micros(verdict.inspected_at),
            probed_at=micros(verdict.probed_at),
            rows_found=verdict.rows_found,
            writes_without_lineage=verdict.writes_without_lineage,
            aliases=verdict.aliases,
        )
    for ordinal, step in enumerate(erasure.steps, 1):
        spool.add(
            "erasure_steps", erasure=erasure.id, ordinal=ordinal, wording=wordings.get(step.advice), **step.model_dump()
        )
    for ordinal, note in enumerate(erasure.operator_notes, 1):
        spool.add(
            "erasure_commands",
            erasure=erasure.id,
            ordinal=ordinal,
            action=note.action,
            operator=note.by,
            recorded_at=micros(note.time),
            reason=note.reason,
            datasets=note.datasets,
            erased_at=micros(note.at),
            awaits_confirmation=note.awaits_confirmation,
            verified=note.verified,
        )


def add_blind_spots(spool: RowSpool, engine: Engine) -> None:
    """Add the places where lineage may be missing."""
    for dataset in engine.personal_without_upstream():
        spool.add("personal_without_upstream", dataset=dataset)
    for sighting in engine.erasure_rule.tracker.runs_without_datasets():
        spool.add("runs_without_datasets", job=sighting.job, run=sighting.run, shown_at=sighting.time)


def add_alerts(spool: RowSpool, engine: Engine) -> None:
    for (kind, subject), finding in sorted(engine.findings.items()):
        spool.add(
            "alerts",
            fingerprint=fingerprint(kind, subject),
            kind=kind,
            subject=subject,
            reason=finding.reason,
            severity=finding.severity,
            owner=finding.owner.name if finding.owner else None,
        )


def add_history(spool: RowSpool, history: Iterable[AlertChange], until: int) -> None:
    """Add the alerts' history to the spool. A change that the topic holds twice is listed once."""
    last: dict[str, tuple[int, int]] = {}
    for change in history:
        alert, time = change.alert, from_datetime(change.time)
        if time > until or last.get(change.fingerprint) == (change.sequence, time):
            continue
        last[change.fingerprint] = (change.sequence, time)
        spool.add(
            "alert_history",
            fingerprint=change.fingerprint,
            sequence=change.sequence,
            change=change.change,
            changed_at=time,
            kind=alert.kind,
            subject=alert.subject,
            reason=alert.reason,
            severity=alert.severity,
            summary=alert.summary,
        )


def add_policies(spool: RowSpool, engine: Engine) -> None:
    for change in policy_changes(engine.store):
        digest = Policy.model_validate_json(change.document).digest()
        spool.add("policies", since=change.time, policy_hash=digest, document=change.document)


def add_trail(spool: RowSpool, engine: Engine, gaps: Iterable[str]) -> None:
    store = engine.store
    for command in store.notices.values():
        if isinstance(command, AlertCommand):
            spool.add(
                "alert_commands",
                fingerprint=command.fingerprint,
                action=command.action,
                operator=command.by,
                recorded_at=command.time,
                ends_at=command.until,
                verified=command.verified,
                reason=command.reason,
            )
        elif isinstance(command, SignOff):
            spool.add(
                "sign_offs",
                hash=command.hash,
                operator=command.by,
                verified=command.verified,
                recorded_at=command.time,
                reason=command.reason,
                statement=command.statement,
            )
    for note in correction_notes(store):
        times = {"since": micros(note.since), "until": micros(note.until), "recorded_at": micros(note.time)}
        said = note.model_dump(exclude={"by", "time", "since", "until", "reversal"})
        spool.add("corrections", operator=note.by, **times, **said)
    for rejection in store.rejections():
        spool.add("rejections", place=rejection.place, field=rejection.field or None, reason=rejection.reason)
    for description in (*(gap.description for gap in store.gaps()), *gaps):
        spool.add("gaps", description=description)
    for facet, events in store.totals.skipped_facets.items():
        spool.add("skipped_facets", facet=facet, events=events)
