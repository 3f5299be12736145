"""The register of requests: when each came, when it was due, how it ended, and whether that was in time."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field

from lineagewatch.reports.dossier.outcome import (
    ASKED,
    clock_lines,
    decision_notes,
    kept_text,
    provision_text,
    result_text,
    was_answered_late,
    was_decided_in_time,
)
from lineagewatch.reports.dossier.recipients import notice_remarks
from lineagewatch.reports.dossier.timing import early_erasure_notes, reservation_text
from lineagewatch.reports.model import (
    Cell,
    Columns,
    Facts,
    Medium,
    Note,
    Report,
    Section,
    Table,
    Tone,
    Value,
    count,
    in_brief,
    plain,
    stated,
)
from lineagewatch.reports.scope import Controller, ReportData, assemble, read_controller, read_scope, reason
from lineagewatch.reports.snapshot.read import Row, Snapshot, read_erasure, read_summaries
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.completion import Completion, Reservation, completion_from
from lineagewatch.rules.erasure.model import LIMITS, ErasureSummary, Keeping
from lineagewatch.rules.erasure.recipients import NoticeState

RequestOutcome = Literal["overdue", "late", "open", "in_time", "withdrawn", "after_hold", "held", "refused", "answered"]

_COPIES = """
    SELECT erasure, count(*) FILTER (state IN ('stale', 'unverified')) AS holding,
           count(*) FILTER (state = 'exempt') AS exempt, bool_or(origin = 'asserted') AS asserted,
           list(dataset ORDER BY ordinal) FILTER (reason = 'reappeared') AS reappeared,
           max(cleared_at) AS cleared_at, first(origin ORDER BY cleared_at DESC NULLS LAST, ordinal) AS origin
    FROM verdicts WHERE reason != 'backup_rotated' GROUP BY erasure
"""
_NOT_SEARCHED = "SELECT id, not_searched FROM erasures WHERE id IN (SELECT erasure FROM erasure_stores)"
_KEPT = "FROM verdicts WHERE reason IN ('kept', 'legal_hold') ORDER BY ordinal"
_BACKUPS = """
    SELECT erasure, bool_or(state IN ('stale', 'unverified')) AS outlived,
           bool_or(reason != 'in_backup' AND backup_checked_at IS NULL) AS unchecked
    FROM verdicts WHERE backup_until IS NOT NULL GROUP BY erasure
"""
_LAST_WORDS = "SELECT erasure, max(recorded_at) AS recorded_at FROM erasure_commands GROUP BY erasure"
_DECLARATIONS = "FROM erasure_commands WHERE action IN ('extend', 'withdraw') ORDER BY ordinal"

OUTCOMES: dict[RequestOutcome, tuple[str, Tone]] = {
    "overdue": ("overdue", "bad"),
    "late": ("late", "bad"),
    "open": ("open", "warn"),
    "in_time": ("in time", "good"),
    "withdrawn": ("withdrawn", "quiet"),
    "after_hold": ("completed after a hold", "warn"),
    "held": ("held", "warn"),
    "refused": ("refused", "warn"),
    "answered": ("answered", "good"),
}
_ALWAYS_COUNTED = ("overdue", "late", "open", "in_time", "withdrawn")
_MOST_NAMED, _NAMED_IN_REMARKS = 10, 3


class RequestEntry(ErasureSummary):
    outcome: RequestOutcome = Field(description="Only a complete erasure is `in_time`, `late` or `after_hold`.")
    decided_late: bool = Field(False, description="It was refused, held or answered after its deadline.")
    kept: list[Keeping] = Field([], description="The copies that remain under a hold, or for this request.")
    completion: Completion | None = Field(description="Null unless it is complete.")
    open_copies: int = Field(description="Stale or unverified.")
    exempt_copies: int
    not_searched: list[str] | None = Field(
        description="The cleared copies that no search saw to be clear. Null if none has looked for the person."
    )
    reappeared: list[str] = Field(description="The datasets in which the person has come back.")
    backup_outlived: bool = Field(False, description="A backup with the person was seen after its date.")
    backup_unchecked: bool = Field(False, description="A backup's date has passed, and nobody has looked since.")
    notices: dict[str, NoticeState] = Field({}, description="By recipient.")
    extension_reason: str | None
    withdrawal_reason: str | None
    doubts: list[str] = Field([], description="The reservations of `completion`, in words.")

    @property
    def reservations(self) -> list[Reservation]:
        return self.completion.reservations if self.completion else []

    @property
    def received(self) -> datetime:
        return self.requested_at or self.opened_at


def read_entries(snapshot: Snapshot) -> list[RequestEntry]:
    """Return every request, in the order in which they were received."""
    snapshot.require_all_requests()
    copies = {row["erasure"]: row for row in snapshot.rows(_COPIES)}
    declarations = snapshot.grouped("erasure", _DECLARATIONS)
    last_words = {row["erasure"]: row["recorded_at"] for row in snapshot.rows(_LAST_WORDS)}
    hindsight, alert_ends = snapshot.hindsight, snapshot.alert_ends()
    not_searched = (
        {row["id"]: row["not_searched"] for row in snapshot.rows(_NOT_SEARCHED)} if snapshot.has("stores") else {}
    )
    entries, kept = [], snapshot.grouped("erasure", _KEPT)
    backups = {row["erasure"]: row for row in snapshot.rows(_BACKUPS)} if snapshot.has("notices") else {}
    notices = snapshot.grouped("erasure", "FROM notices ORDER BY recipient") if snapshot.has("notices") else {}
    for summary in read_summaries(snapshot):
        own = copies.get(summary.id, {}) | backups.get(summary.id, {})
        completion = completion_from(summary, [(own["cleared_at"], own["origin"])] if own.get("cleared_at") else [])
        alerted_until = alert_ends.get(summary.id)
        if hindsight.may_reserve(summary, alerted_until, last_words.get(summary.id), own.get("asserted", False)):
            completion = hindsight.completion(read_erasure(snapshot, summary.id), alerted_until)
        counting = (row for row in declarations.get(summary.id, ()) if _counts(row, summary))
        reasons = {row["action"]: row["reason"] for row in counting}
        entries.append(
            RequestEntry(
                **dict(summary),
                outcome=_outcome(summary, completion, snapshot.manifest.as_of),
                decided_late=summary.status in ("held", "refused", "answered")
                and (not was_decided_in_time(summary) or was_answered_late(summary)),
                kept=kept.get(summary.id, []),
                completion=completion,
                open_copies=own.get("holding", 0),
                exempt_copies=own.get("exempt", 0),
                not_searched=not_searched.get(summary.id),
                reappeared=own.get("reappeared") or [],
                backup_outlived=own.get("outlived", False),
                backup_unchecked=own.get("unchecked", False),
                notices={row["recipient"]: row["state"] for row in notices.get(summary.id, ())},
                extension_reason=reasons.get("extend"),
                withdrawal_reason=reasons.get("withdraw") if summary.status == "withdrawn" else None,
            )
        )
    return sorted(entries, key=lambda entry: (entry.received, entry.id))


def _counts(declaration: Row, summary: ErasureSummary) -> bool:
    """An extension that came in time and moved nothing was called off, or is under a law that has none."""
    is_in_time = declaration["recorded_at"] <= (summary.first_deadline or summary.deadline) or summary.clock_stopped
    is_void = declaration["action"] == "extend" and is_in_time and not summary.extended
    return not (is_void or declaration.get("awaits_confirmation"))


def _outcome(summary: ErasureSummary, completion: Completion | None, now: datetime) -> RequestOutcome:
    if completion:
        return "in_time" if completion.within_deadline else "after_hold" if summary.held_past_deadline else "late"
    if summary.is_overdue(now):
        return "overdue"
    return summary.status if summary.status in ("withdrawn", "held", "refused", "answered") else "open"


def waiting_in(snapshot: Snapshot, dataset: str) -> list[str]:
    """Return the ids of the open requests for which the dataset is stale or unverified, by deadline."""
    judged = snapshot.values("SELECT dataset FROM verdicts WHERE dataset = ? LIMIT 1", dataset)
    return snapshot.values(
        "SELECT id FROM erasures JOIN verdicts ON erasure = id "
        "WHERE status = 'open' AND dataset = ? AND state IN ('stale', 'unverified') ORDER BY deadline, id",
        dataset if judged else snapshot.find_dataset(dataset),
    )


class RequestRegister(ReportData):
    controller: Controller
    timezone: str
    totals: dict[RequestOutcome, int]
    requests: list[RequestEntry]


def build(snapshot: Snapshot, say: Words) -> Report:
    entries = read_entries(snapshot)
    for entry in entries:
        entry.doubts = [reservation_text(one, say) for one in entry.reservations]

    def resting_on(origin: str) -> list[str]:
        return snapshot.values("SELECT DISTINCT erasure FROM verdicts WHERE origin = ?", origin)

    declared = snapshot.values("SELECT DISTINCT erasure FROM erasure_commands")
    reasons = [
        reason("asserted_verdicts", say("Requests with verdicts that rest on the policy"), resting_on("asserted")),
        reason("declared_verdicts", say("Requests with verdicts that rest on somebody's word"), resting_on("declared")),
        reason("declarations", say("Requests on which operators declared something"), declared),
    ]
    unseen = say("A request that was neither imported nor announced is missing here.")
    outcomes = Counter(entry.outcome for entry in entries)
    data = RequestRegister(
        report="requests",
        scope=read_scope(snapshot, say, reasons, [unseen, *(say(limit) for limit in LIMITS)]),
        controller=read_controller(snapshot),
        timezone=snapshot.policy.timezone,
        totals={outcome: outcomes[outcome] for outcome in OUTCOMES if outcomes[outcome] or outcome in _ALWAYS_COUNTED},
        requests=entries,
    )
    sections = [Section(say("Summary"), [_summary(data, say)]), *_requests(data, say)]
    covered = Note(say("The verdicts stand on emitted evidence alone. The controller always comes from the policy."))
    title, subtitle = say("Register of erasure requests"), say("Art. 12(3) and 17 GDPR")
    if any(entry.asks_access for entry in entries):
        title, subtitle = say("Register of erasure and access requests"), say("Art. 12(3), 15 and 17 GDPR")
    if (laws := sorted({entry.law_name for entry in entries})) not in ([], ["GDPR"]):
        subtitle = ", ".join(provision_text(name, say) for name in laws)
    return assemble(title, subtitle, sections, data, say, covered, list(_findings(data, say)))


def _findings(register: RequestRegister, say: Words) -> Iterator[Note]:
    def named(outcome: RequestOutcome) -> str:
        return in_brief([entry.id for entry in register.requests if entry.outcome == outcome], _MOST_NAMED, say)

    totals = register.totals
    if totals["overdue"]:
        yield Note(say("Not complete, and past the deadline: {names}.", names=named("overdue")), "bad")
    if back := [entry.id for entry in register.requests if entry.reappeared and entry.status == "open"]:
        yield Note(
            say("Open again, since the person has come back: {names}.", names=in_brief(back, _MOST_NAMED, say)), "bad"
        )
    if totals["late"]:
        yield Note(say("Completed after the deadline: {names}.", names=named("late")), "bad")
    if found := [entry.id for entry in register.requests if entry.overtaken == "no-data" and entry.status == "open"]:
        names = in_brief(found, _MOST_NAMED, say)
        yield Note(say("Open again, since data was found where none was said to be held: {names}.", names=names), "bad")
    if decided_late := [entry.id for entry in register.requests if entry.decided_late]:
        names = in_brief(decided_late, _MOST_NAMED, say)
        yield Note(say("Answered, refused or put on hold after the deadline: {names}.", names=names), "bad")
    if "after_hold" in totals:
        yield Note(
            say("Completed after a hold that outlasted the deadline: {names}.", names=named("after_hold")), "warn"
        )
    if doubted := [entry.id for entry in register.requests if entry.doubts]:
        names = in_brief(doubted, _MOST_NAMED, say)
        yield Note(say("In time with reservations, which the remarks give: {names}.", names=names), "warn")
    elif register.requests and not (totals["overdue"] or totals["late"] or decided_late or "after_hold" in totals):
        yield Note(say("No request on record has missed its deadline."))
    if undated := sum(not entry.requested_at and entry.status != "withdrawn" for entry in register.requests):
        text = say("Requests with no date of receipt, whose true deadline may be earlier: {count}.", count=undated)
        yield Note(text, "warn")


def _summary(register: RequestRegister, say: Words) -> Facts:
    totals, requests = register.totals, register.requests
    doubted = sum(bool(entry.doubts) for entry in requests)
    assurances = Counter(entry.assurance for entry in requests if entry.status == "complete")
    results = Counter(result_text(entry, say) for entry in requests if entry.result not in (None, entry.status))
    access = sum(entry.asks_access for entry in requests)
    controller = [*stated(register.controller.name), *stated(register.controller.contact)]
    return Facts(
        [
            (say("Controller"), controller or plain(say("not stated"), tone="quiet")),
            (say("Requests"), count(len(requests))),
            *([(say("Of those, for access"), count(access))] if access else []),
            *((say(OUTCOMES[outcome][0]), count(total, OUTCOMES[outcome][1])) for outcome, total in totals.items()),
            *((say("Outcome: {what}", what=what), count(total)) for what, total in sorted(results.items())),
            (say("Of those in time, with reservations"), count(doubted, "warn")),
            (say("Complete, and seen by a search"), count(assurances["seen"])),
            (say("Complete as reported"), count(assurances["reported"])),
            (say("With an extension"), count(sum(entry.extended for entry in requests))),
            (say("Time zone of the dates"), plain(register.timezone)),
        ]
    )


def _requests(register: RequestRegister, say: Words) -> Iterator[Section]:
    def day(time: datetime | None) -> Cell:
        return plain(say.day(time)) if time else []

    columns: Columns[RequestEntry] = {
        say("Request id"): lambda entry: plain(entry.id),
        say("Received"): lambda entry: day(entry.requested_at) or plain(say("not stated"), tone="warn"),
        say("Deadline"): lambda entry: day(min(entry.first_deadline or entry.deadline, entry.deadline)),
        say("Extended to"): lambda entry: day(
            entry.deadline if entry.deadline > (entry.first_deadline or entry.deadline) else None
        ),
        say("Completed"): lambda entry: day(entry.completion.at) if entry.completion else [],
        say("Outcome"): lambda entry: _outcome_cell(entry, say),
        say("Remarks"): lambda entry: list(map(Value, _remarks(entry, say))),
    }
    # A page has no room for one more column.
    additions: dict[Medium, Columns[RequestEntry]] = {
        "pages": {say("Outcome"): lambda entry: [*_outcome_cell(entry, say), *plain(_basis(entry, say))]},
        "sheets": {
            say("Assurance"): lambda entry: plain(say(entry.assurance or "")),
            say("Kind"): lambda entry: plain(say(ASKED[entry.asked])),
            say("Law"): lambda entry: plain(provision_text(entry.law_name, say)),
            say("Result"): lambda entry: plain(result_text(entry, say)),
            say("Decided"): lambda entry: day(entry.decided_at),
            say("Backups expire"): lambda entry: day(entry.backups_until),
        },
    }
    for medium, added in additions.items():
        shown = {**columns, **added}
        if medium == "pages" and not any(entry.extended for entry in register.requests):
            del shown[say("Extended to")]
        table = Table.of(register.requests, shown, say("No request is on record."), main=medium == "sheets")
        yield Section(say("Requests"), [table], only_for=medium)


def _basis(entry: RequestEntry, say: Words) -> str:
    if entry.result == "no_data":
        return result_text(entry, say)
    in_part = result_text(entry, say) if entry.result == "erased_in_part" else ""
    return ", ".join(filter(None, (in_part, say(entry.assurance or ""))))


def _outcome_cell(entry: RequestEntry, say: Words) -> Cell:
    if entry.doubts:
        return plain(say("in time, with reservations"), tone="warn")
    text, tone = OUTCOMES[entry.outcome]
    if entry.decided_late:
        return plain(say(text), say("late"), tone="bad")
    return plain(say(text), tone=tone)


def _remarks(entry: RequestEntry, say: Words) -> Iterator[str]:
    if entry.withdrawal_reason is not None:
        yield entry.withdrawal_reason
        return
    if entry.asked == "both":
        yield f"{say('Access and erasure')}, {provision_text(entry.law_name, say)}."
    elif entry.kind == "access" or entry.law != "gdpr":
        right = say("Access") if entry.kind == "access" else say("Erasure")
        yield f"{right}, {provision_text(entry.provision, say)}."
    yield from (note.text for note in decision_notes(entry, say) if entry.result != "no_data" or note.tone == "bad")
    for copy in entry.kept[:_NAMED_IN_REMARKS]:
        yield f"{copy.dataset}: {kept_text(copy, say) or say('under a legal hold')}."
    yield from clock_lines(entry, say, with_extension=False)
    if entry.awaits_erasure:
        yield say("Nothing erased yet.")
    elif entry.open_copies:
        yield say("Copies left: {count}.", count=entry.open_copies)
    if entry.reappeared:
        yield say("Found again in: {names}.", names=in_brief(entry.reappeared, _NAMED_IN_REMARKS, say))
    if entry.assurance and entry.not_searched:
        yield say("Not seen by a search: {names}.", names=in_brief(entry.not_searched, _NAMED_IN_REMARKS, say))
    if entry.exempt_copies > len(entry.kept[:_NAMED_IN_REMARKS]):
        yield say("Exempt copies: {count}.", count=entry.exempt_copies)
    if entry.backup_outlived:
        yield say("A backup has outlived its date.")
    elif entry.backups_until:
        yield say("The last backup expires on {day}.", day=say.day(entry.backups_until))
    if entry.backup_unchecked and not entry.backup_outlived:
        yield say("Nobody has looked at a backup since its date.")
    yield from notice_remarks(entry.notices, say)
    if entry.extension_reason is not None and entry.extended:
        yield say("Extended: {reason}", reason=entry.extension_reason)
    elif entry.extension_reason is not None:
        yield say("An extension was recorded after the deadline, and so does not move it.")
    if entry.opened_by == "source_emptied":
        yield say("Opened by emptying a personal source.")
    yield from (note.text for note in early_erasure_notes(entry, say))
    yield from entry.doubts
