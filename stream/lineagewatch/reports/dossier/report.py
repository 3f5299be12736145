"""The dossier of one request."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field

from lineagewatch.events.facts import ErasureAction
from lineagewatch.reports.art30.cells import required
from lineagewatch.reports.dossier.backups import backups_sections
from lineagewatch.reports.dossier.copies import (
    TONES,
    Clearance,
    clearance_note,
    clearance_of,
    copies_sections,
    draw_tree,
    explanation,
)
from lineagewatch.reports.dossier.outcome import ASKED, outcome_notes, particulars, provision_text, result_text
from lineagewatch.reports.dossier.recipients import Recipients, read_recipients, recipients_blocks, recipients_cell
from lineagewatch.reports.dossier.searches import not_anonymous, search_notes, searches_sections
from lineagewatch.reports.dossier.steps import steps_sections, who_must_act
from lineagewatch.reports.dossier.timing import (
    completion_notes,
    deadline_cell,
    deadline_notes,
    deadline_text,
    early_erasure_notes,
)
from lineagewatch.reports.model import (
    Cell,
    Columns,
    Facts,
    Note,
    Report,
    Section,
    SignatureLines,
    Table,
    Value,
    dated,
    in_brief,
    plain,
    stated,
)
from lineagewatch.reports.scope import (
    Controller,
    Reason,
    ReportData,
    ReportScope,
    assemble,
    read_controller,
    read_scope,
    reason,
)
from lineagewatch.reports.sign_off import SignOffStatus, read_sign_off, sign_off_section, verification
from lineagewatch.reports.snapshot.read import Snapshot, read_erasure
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.completion import Completion
from lineagewatch.rules.erasure.model import DECLARED, LIMITS, OPEN_STATES, WITHDRAWN, ErasureReport, OperatorNote

OPENED_BY = {
    "facet": "a run that announced the erasure",
    "erasure_job": "a job that the policy names as an erasure job",
    "erasure_dataset": "emptying a dataset that the policy names",
    "source_emptied": "emptying a personal source",
    "operator": "an operator",
    "count": "a count that found the person's rows",
    "search": "a search for the person",
}
_MOST_NAMED = 5
_OF_THE_CLOCK = re.compile("deadline|extend|extension|identity|clock|law")


class Dossier(ReportData):
    erasure: ErasureReport
    overdue: bool
    completion: Completion | None = Field(description="Null unless it is complete.")
    controller: Controller
    clearance: Clearance
    recipients: Recipients
    not_anonymous: list[str] = Field(
        description="Where the person was found as a hash, or in a dataset that is classified as not personal."
    )
    sign_off: SignOffStatus | None = None


def build(snapshot: Snapshot, say: Words, request_id: str) -> Report:
    erasure = read_erasure(snapshot, request_id)
    scope = read_scope(snapshot, say, _reasons(erasure, say), [say(limit) for limit in LIMITS])
    data = Dossier(
        report="erasure",
        scope=scope,
        erasure=erasure,
        overdue=erasure.is_overdue(snapshot.manifest.as_of),
        completion=snapshot.completion(erasure),
        clearance=clearance_of(erasure),
        recipients=read_recipients(snapshot, erasure),
        controller=read_controller(snapshot),
        not_anonymous=not_anonymous(erasure, set(snapshot.values("SELECT name FROM datasets WHERE NOT personal"))),
    )
    data.sign_off = signed = read_sign_off(snapshot, data, request_id)
    exempt = [verdict for verdict in erasure.datasets if verdict.state == "exempt"]
    exemptions = [
        [plain(verdict.dataset), plain(explanation(verdict, say), origin=verdict.origin)] for verdict in exempt
    ]
    of_copies = [
        Section(say("Recipients to notify"), recipients_blocks(data.recipients, erasure.notices, say)),
        *backups_sections(erasure, say),
        Section(
            say("Where the data went"), [draw_tree(erasure, say)] if erasure.erased else [Note(say("Not known yet."))]
        ),
        *searches_sections(erasure, say),
        *copies_sections(erasure, say),
        Section(say("Exemptions"), [Table([say("Dataset"), say("Why")], exemptions, say("No copy is exempt."))]),
        Section(say("Not covered by the verdicts"), [_uncovered(erasure, say)]),
    ]
    sections = [
        *_sign_off_sections(signed, say),
        Section(say("Request"), [_request(data, say)]),
        *(steps_sections(erasure, say) if erasure.status != "held" else []),  # Its steps come when the hold ends.
        # Sheets keep the table of copies even so: it is what a CSV file holds.
        *(of_copies if _has_copies(erasure) else [*searches_sections(erasure, say), copies_sections(erasure, say)[-1]]),
        Section(say("Declarations"), [_declarations(erasure, say)]),
    ]
    # Never green: in a dossier, that colour says that the data is gone.
    covered = Note(say("The verdicts stand on emitted evidence alone. The controller always comes from the policy."))
    title = say("Dossier of an access request") if erasure.kind == "access" else say("Erasure dossier")
    subtitle = f"{provision_text(erasure.provision, say)} · {erasure.id}"
    report = assemble(title, subtitle, sections, data, say, covered, list(_findings(data, say)))
    standing = [
        (say("Request id"), erasure.id),
        (say("Status"), say(erasure.status)),
        (say("Deadline"), deadline_text(erasure)),
        (say("Assurance"), say(erasure.assurance or "")),
        (say("Outcome"), result_text(erasure, say)),
    ]
    to_sign = [] if scope.being_corrected else [_signature(erasure, scope, signed, say)]
    return replace(report, sections=[*report.sections, *to_sign], on_each_row=standing)


def _has_copies(erasure: ErasureReport) -> bool:
    """Tell whether it is about copies, known or not. An access request is not, nor one that ended without any."""
    return bool(erasure.datasets or erasure.erased or erasure.awaits_erasure)


def _reasons(erasure: ErasureReport, say: Words) -> list[Reason]:
    def having(origin: str) -> Iterator[str]:
        return (verdict.dataset for verdict in erasure.datasets if verdict.origin == origin)

    unverified = (verdict.dataset for verdict in erasure.datasets if verdict.state == "unverified")
    return [
        reason("asserted_verdicts", say("Verdicts that rest on the policy"), having("asserted")),
        reason("declared_verdicts", say("Verdicts that rest on somebody's word"), having("declared")),
        reason("unverified", say("Copies that are unverified"), unverified),
        Reason(code="declarations", text=say("Declarations by operators"), count=len(erasure.operator_notes)),
        Reason(code="asserted_opening", text=say("The policy made it an erasure"), count=erasure.origin == "asserted"),
    ]


def _findings(dossier: Dossier, say: Words) -> Iterator[Note]:
    erasure = dossier.erasure
    states = Counter(verdict.state for verdict in erasure.datasets)
    if erasure.status == "withdrawn":
        yield Note(say(WITHDRAWN), "warn")
    elif erasure.status == "open":
        holding = sum(verdict.state in OPEN_STATES for verdict in erasure.datasets)
        text = say("Not complete. Copies that still hold the data, or may: {count}.", count=holding)
        if erasure.awaits_erasure:
            text = say("Not complete. The request was received, and nothing has been erased for it.")
        elif not holding and erasure.kind == "access":
            text = say("The access request is open.")
        elif not holding:
            text = say("Not complete.")
        yield Note(f"{text} {say('The deadline has passed.') if dossier.overdue else ''}".strip(), "bad")
        yield from who_must_act(erasure, say)
    elif erasure.status == "complete" and erasure.result not in ("no_data", "erased_in_part"):
        text = say("Complete: each known copy is cleared or exempt.")
        yield Note(text if states["exempt"] else say("Complete: each known copy is cleared."), "good")
    yield from outcome_notes(erasure, say)
    if dossier.completion:
        yield from completion_notes(dossier.completion, say)
        if dossier.completion.within_deadline and not erasure.requested_at:
            yield Note(say("The time of the request is not stated, so the true deadline may be earlier."), "warn")
    yield from search_notes(erasure, say)
    if dossier.not_anonymous:
        text = say(
            "These datasets are not anonymous. The person was found in them as a hash, or though they are classified "
            "as not personal: {names}.",
            names=in_brief(dossier.not_anonymous, _MOST_NAMED, say),
        )
        yield Note(text, "warn")
    yield from early_erasure_notes(erasure, say)
    if erasure.sources_not_erased or erasure.first_seen_after_opening:
        yield Note(
            say("Some related datasets have no verdict and may hold the data too. They are listed below."), "warn"
        )
    if unreported := sum(verdict.writes_without_lineage for verdict in erasure.datasets):
        yield Note(say("The tables' logs show writes that no run reported: {count}.", count=unreported), "warn")
    yield from deadline_notes(erasure, dossier.completion, dossier.scope.as_of, say)
    if erasure.datasets:
        yield clearance_note(dossier.clearance, say)


def _request(dossier: Dossier, say: Words) -> Facts:
    erasure, controller, completion = dossier.erasure, dossier.controller, dossier.completion
    states = Counter(verdict.state for verdict in erasure.datasets)
    imported = any(note.action == "open" and not note.datasets for note in erasure.operator_notes)
    unknown = plain(say("not stated, so the deadline counts from the opening"), tone="warn")
    run = plain(erasure.evidence.job, erasure.evidence.run and say("run {id}", id=erasure.evidence.run))
    erased = erasure.erased if len(erasure.erased) <= _MOST_NAMED else [in_brief(erasure.erased, 3, say)]
    copies = [Value(f"{states[state]} {say(state)}", tone=TONES[state]) for state in TONES if states[state]]
    of_copies = [
        (say("Recipients to notify, Art. 19"), recipients_cell(dossier.recipients, say)),
        (say("Erased datasets"), plain(*erased)),
        (say("Copies"), copies),
    ]
    rows = [
        (say("Request id"), plain(erasure.id)),
        (say("Controller"), required([*stated(controller.name), *stated(controller.contact)], say)),
        *([(say("Kind"), plain(say(ASKED["both"])))] if erasure.asked == "both" else []),
        (say("Status"), plain(say(erasure.status))),
        *([(say("Outcome"), plain(result_text(erasure, say)))] if erasure.result else []),
        *([(say("Assurance"), plain(say(erasure.assurance)))] if erasure.assurance else []),
        (say("Requested"), dated(erasure.requested_at, say, "declared" if imported else erasure.origin) or unknown),
        (say("Opened"), dated(erasure.opened_at, say, erasure.origin)),
        (
            say("Deadline, {provision}", provision=provision_text(erasure.deadline_provision, say)),
            deadline_cell(erasure, say),
        ),
        *([(say("Completed"), dated(completion.at, say, completion.origin))] if completion else []),
        (say("Opened by"), [Value(say(OPENED_BY[erasure.opened_by]), erasure.origin), *run]),
        *(of_copies if _has_copies(erasure) else []),
        (say("Owner"), plain(erasure.owner) or plain(say("not stated"), tone="quiet")),
    ]
    return Facts(rows)


def _uncovered(erasure: ErasureReport, say: Words) -> Facts:
    lists = {
        say("Sources upstream that were not erased"): erasure.sources_not_erased,
        say("Datasets first seen after the opening, which may hold older data"): erasure.first_seen_after_opening,
    }
    if erasure.stores:
        lists[say("Cleared copies that no search saw to be clear")] = erasure.not_searched
    none = plain(say("none"), tone="quiet")
    return Facts([(label, plain(*names, tone="warn") or none) for label, names in lists.items()])


def _awaited(action: ErasureAction, say: Words) -> str:
    if action == "withdraw":
        return say("It counts only once a second person withdraws it too.")
    return say("It counts only once a second person confirms it.")


def _declarations(erasure: ErasureReport, say: Words) -> Table:
    def declaration(note: OperatorNote) -> Cell:
        return [
            Value(say(DECLARED[note.action]), "declared"),
            *plain(*note.datasets, *particulars(note, say)),
            *plain(_awaited(note.action, say) if note.awaits_confirmation else None, tone="warn"),
        ]

    columns: Columns[OperatorNote] = {
        say("Recorded"): lambda note: dated(note.time, say),
        say("By"): lambda note: plain(note.by) + plain(verification(note.verified, say), tone="quiet"),
        say("Declaration"): declaration,
        say("Reason"): lambda note: plain(note.reason),
    }
    return Table.of(erasure.operator_notes, columns, say("No operator has declared anything."))


def _sign_off_sections(status: SignOffStatus, say: Words) -> list[Section]:
    labels = {"status": say("Status"), "assurance": say("Assurance"), "state": say("Verdict")}
    found_under = {
        **dict.fromkeys(("steps", "rerun"), say("What remains to do")),
        **dict.fromkeys(("recipients", "notices"), say("Recipients to notify")),
        **dict.fromkeys(("reason", "explanation", "evidence", "settled_by"), say("Why")),
        **{name: say("Deadline") for name in ErasureReport.model_fields if _OF_THE_CLOCK.search(name)},
        **dict.fromkeys(("completion", "result", "ground", "ground_provision", "decided_at"), say("Outcome")),
        **dict.fromkeys(("backups_until", "backup_until"), say("Backups")),
        **dict.fromkeys(("awaits_answer", "answered_at"), say("Outcome")),
        "asks_access": say("Kind"),
        "overdue": say("Deadline"),
        "requested_at": say("Requested"),
        "notified_at": say("Recipients to notify"),
        "clearance": say("Copies"),
        "operator_notes": say("Declarations"),
    }
    # Not green either, since an open request's dossier can be signed.
    section = sign_off_section(status, Note(say("This dossier is signed as it stands.")), labels, say, found_under)
    return [section] if status.signatures or status.earlier else []


def _signature(erasure: ErasureReport, scope: ReportScope, signed: SignOffStatus, say: Words) -> Section:
    said = [result_text(erasure, say) if erasure.result not in ("erased", erasure.status) else ""]
    more = ", ".join(filter(None, [*said, say(erasure.assurance or "") if erasure.result != "no_data" else ""]))
    # The status is repeated, so that a signed last page of an open request cannot pass for that of a complete one.
    statement = [
        say(
            "I have read this dossier of request {id}, with its scope and limits. Its status at {time} is: {status}.",
            id=erasure.id,
            time=say.when(scope.as_of),
            status=f"{say(erasure.status)} ({more})" if more else say(erasure.status),
        ),
        f"{say('Hash of what it states')}: {signed.hash}",
        f"{say('Content hash')}: {scope.content_hash}",
    ]
    lines = SignatureLines(statement, [say("Name and role"), say("Place and date"), say("Signature")])
    return Section(say("Signature"), [lines], only_for="pages")
