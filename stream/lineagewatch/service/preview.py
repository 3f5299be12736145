"""Works out what this release would announce, and which requests it would reopen, if it took over from a backup."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, Field

from lineagewatch.alerts.history import decode_change
from lineagewatch.alerts.model import Alert, AlertChange, by_urgency, fingerprint
from lineagewatch.check import Restored, restore
from lineagewatch.delivery.alertmanager import labels_of
from lineagewatch.delivery.notifications import Site
from lineagewatch.delivery.routing import CALLS_FOR_ACTION, Event, event_of
from lineagewatch.delivery.tickets import last_updates, owed_updates, type_of
from lineagewatch.events.facts import SignOffReview, TicketUpdate
from lineagewatch.kafka.backup import read_as_monitor, read_backup
from lineagewatch.policy.model import Policy
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.snapshot.write import write_snapshot
from lineagewatch.reports.words import Language
from lineagewatch.rules.erasure.model import OPEN_STATES, ErasureReport
from lineagewatch.rules.erasure.recipients import UNSENT
from lineagewatch.rules.erasure.rule import UNPROPAGATED_ERASURE
from lineagewatch.rules.erasure.tickets import said_by
from lineagewatch.rules.sign_off import sign_offs_of
from lineagewatch.state.apply import apply_facts
from lineagewatch.view import View

_MOST_PLACES = 10  # for each cause of each request
_ANY_SITE = Site("", "")


class PreviewedChange(BaseModel):
    event: Event
    pages: bool
    notifies_again: bool = Field(
        description="Nobody has acked it and a label changes, so Alertmanager takes it as new."
    )
    alert: Alert
    before: Alert | None = Field(description="As the backup has it, if it fired then.")


class Cause(BaseModel):
    reason: str
    places: list[str] = Field(description="The first datasets, or recipients, that it is given for.")
    omitted: int


class Reopening(BaseModel):
    id: str
    before: str | None = Field(description="Its status so far. Null if nothing shows it: it may have been open.")
    deadline: datetime
    alerts: bool = Field(description="If false, it is open without an alert for now.")
    causes: list[Cause]


class OwedMessage(BaseModel):
    type: str
    request_id: str
    sequence: int


class Preview(BaseModel):
    changes: list[PreviewedChange] = Field(description="Those that page come first.")
    reopened: list[Reopening] = Field(description="By deadline.")
    tickets: list[OwedMessage] = Field(description="Empty unless the backup shows that a ticket system is told.")


def preview(backup: Path, policy: Policy, now: int, statuses: Mapping[str, str]) -> Preview:
    """Compare this release's judgement with the backup's. `statuses` are those that the running release gives."""
    published = _firing_in(backup)
    with restore(lambda: read_as_monitor(backup), policy, now=now) as restored:
        _review_sign_off(restored)
        view = restored.view()
        changes = _changes(published, view.alerts())
        told = last_updates(view, most_settled=0)  # Only a monitor settles requests.
        owed = owed_updates(view, told, now) if any(told.values()) else []
        return Preview(
            changes=sorted(changes, key=lambda change: (not change.pages, change.event not in CALLS_FOR_ACTION)),
            reopened=list(_reopenings(view, {**_statuses_shown(published, told), **statuses})),
            tickets=[OwedMessage(type=type_of(one), request_id=one.id, sequence=one.sequence) for one in owed],
        )


def _firing_in(backup: Path) -> dict[str, Alert]:
    last: dict[str, AlertChange] = {}
    for record in read_backup(backup):
        if record.topic == "facts":
            break
        change = decode_change(record.value, f"{backup}, {record.topic}", record.offset)
        if change and change.sequence >= last.get(change.fingerprint, change).sequence:
            last[change.fingerprint] = change
    return {key: change.alert for key, change in last.items() if change.status == "firing"}


def _review_sign_off(restored: Restored) -> None:
    """Hold the Art. 30 record against its sign-off, as a new leader does at once."""
    if not (signatures := sign_offs_of(restored.store)):
        return
    with TemporaryDirectory(prefix="lineagewatch-") as folder:
        write_snapshot(nullcontext(restored.view()), path := Path(folder, "snapshot.duckdb"))
        with open_snapshot(path) as snapshot:
            record = build_report(ReportName.ART30, snapshot, Language.EN).data.model_dump(include={"sign_off"})
    apply_facts(restored.store, [SignOffReview(restored.now, signatures[-1].time, record["sign_off"]["state"])])


def _changes(published: dict[str, Alert], alerts: list[Alert]) -> Iterator[PreviewedChange]:
    gone = dict(published)
    for alert in alerts:
        before = gone.pop(alert.fingerprint, None)
        if before is None or before.news() != alert.news():
            event = event_of(before, alert) or "updated"
            pages = event in CALLS_FOR_ACTION and alert.severity == "critical"
            relabelled = before is not None and labels_of(before, _ANY_SITE) != labels_of(alert, _ANY_SITE)
            again = relabelled and not alert.handling
            yield PreviewedChange(event=event, pages=pages, notifies_again=again, alert=alert, before=before)
    for alert in by_urgency(gone.values()):
        yield PreviewedChange(event="resolved", pages=False, notifies_again=False, alert=alert, before=alert)


def _statuses_shown(published: dict[str, Alert], told: Mapping[str, TicketUpdate | None]) -> dict[str, str]:
    """Return the statuses that a backup shows. It has no verdicts, only what was announced."""
    statuses = {request_id: said_by(last) for request_id, last in told.items() if last}
    return statuses | {alert.subject: "open" for alert in published.values() if alert.erasure}


def _reopenings(view: View, statuses: Mapping[str, str]) -> Iterator[Reopening]:
    firing = {alert.fingerprint for alert in view.alerts()}
    for request_id, _ in sorted(view.erasures.open.items(), key=lambda pair: pair[::-1]):
        before = statuses.get(request_id)
        if before == "open" or not (report := view.erasures.report(request_id)):
            continue
        if before is None and report.awaits_erasure and all(note.action == "open" for note in report.operator_notes):
            continue  # It was only received, so no release can have closed it.
        alerts = fingerprint(UNPROPAGATED_ERASURE.name, request_id) in firing
        yield Reopening(id=request_id, before=before, deadline=report.deadline, alerts=alerts, causes=_causes(report))


def _causes(report: ErasureReport) -> list[Cause]:
    places: dict[str, list[str]] = {"not_started": []} if report.awaits_erasure else {}
    for verdict in report.datasets:
        if verdict.state in OPEN_STATES:
            places.setdefault(verdict.reason, []).append(verdict.dataset)
    if untold := [notice.recipient for notice in report.notices if notice.state in UNSENT]:
        places["not_notified"] = untold
    # What is about the request and no copy, such as a receipt that is awaited, shows only in its steps.
    places = places or {step.task or step.action: step.datasets for step in report.steps}
    return [
        Cause(reason=reason, places=names[:_MOST_PLACES], omitted=len(names[_MOST_PLACES:]))
        for reason, names in places.items()
    ]
