"""The record of processing activities under Art. 30(1) GDPR."""

import re
from collections.abc import Callable, Sequence

from pydantic import Field

from lineagewatch.reports.art30.activities import Activity, purpose_reasons, read_activities
from lineagewatch.reports.controller import Controller, read_controller
from lineagewatch.reports.model import (
    Cell,
    Facts,
    Note,
    Report,
    Section,
    Table,
    Value,
    count,
    plain,
    stated,
)
from lineagewatch.reports.scope import ReportData, assemble, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.rules.purpose.stated import LEGAL_BASES

PERIOD_UNITS = {"Y": ("year", "years"), "M": ("month", "months"), "W": ("week", "weeks"), "D": ("day", "days")}


class Art30Record(ReportData):
    controller: Controller
    activities: list[Activity]
    missing: dict[str, list[str]] = Field(
        description="By letter of Art. 30(1), (b) to (g): the activities that lack it."
    )
    orchestrators: list[str] = Field(description="Parent jobs without datasets, which are no activities.")
    aliases: dict[str, str] = Field(description="Other names of datasets, each with the name that is shown.")


_ITEMS: dict[str, Callable[[Activity], object]] = {
    "b": lambda activity: activity.purpose,
    "c": lambda activity: activity.subjects and (activity.data_categories or activity.special_categories),
    "d": lambda activity: activity.recipients is not None,
    "e": lambda activity: activity.transfers is not None,
    "f": lambda activity: activity.retention,
    "g": lambda activity: activity.security_measures is not None,
}


def read_record(snapshot: Snapshot, say: Words) -> Art30Record:
    activities = read_activities(snapshot)
    jobs = {activity.job for activity in activities}
    reasons = [
        *purpose_reasons(activities, say),
        reason(
            "unclassified",
            say("Unclassified datasets"),
            (name for activity in activities for name in activity.unclassified),
        ),
        reason(
            "asserted_classification",
            say("Activities with categories, residency or retention from the policy"),
            (activity.name for activity in activities if activity.job and _classified_by_policy(activity)),
        ),
        reason(
            "no_lineage",
            say("Activities without lineage"),
            (activity.name for activity in activities if not activity.job),
        ),
        reason(
            "no_datasets",
            say("Jobs that report no datasets"),
            (activity.name for activity in activities if activity.job and not activity.reads and not activity.writes),
        ),
        reason(
            "no_runs",
            say("Jobs with no run"),
            (activity.name for activity in activities if activity.job and not activity.runs.total),
        ),
    ]
    limit = say(
        "Controller, recipients, transfers and security measures always come from the policy, since no run reports "
        "them. They are left aside in the answer on emitted evidence."
    )
    return Art30Record(
        report="art30",
        scope=read_scope(snapshot, say, reasons, [limit]),
        controller=read_controller(snapshot),
        activities=activities,
        missing={
            letter: [activity.name for activity in activities if activity.personal is not False and not given(activity)]
            for letter, given in _ITEMS.items()
        },
        orchestrators=[job for job in snapshot.values("SELECT name FROM jobs ORDER BY name") if job not in jobs],
        aliases={
            row["alias"]: row["name"] for row in snapshot.rows("SELECT unnest(aliases) AS alias, name FROM datasets")
        },
    )


def _classified_by_policy(activity: Activity) -> bool:
    said = (
        *activity.subjects,
        *activity.data_categories,
        *activity.special_categories,
        *activity.residency,
        *activity.retention,
    )
    return any(value.origin != "emitted" for value in said)


def build(snapshot: Snapshot, say: Words) -> Report:
    record = read_record(snapshot, say)
    rows = [_row(activity, say) for activity in record.activities]
    columns = [say("Activity"), *headings(say).values()]
    blocks: list[Table | Note] = [Table(columns, rows, say("No activity is known."), cards=True, main=True)]
    if record.orchestrators:
        text = say(
            "Jobs that only start other jobs are no activities: {count} left out.", count=len(record.orchestrators)
        )
        blocks.append(Note(text, "quiet"))
    uncounted = Note(say("Activities on no personal data are not counted."), "quiet")
    sections = [
        Section(say("(a) Controller"), [_controller(record.controller, say)]),
        Section(say("Completeness"), [_completeness(record, say), uncounted]),
        Section(say("Processing activities"), blocks),
    ]
    name = record.controller.name
    subtitle = say("Art. 30(1) GDPR") + (f" · {name.value}" if name else "")
    covered = say(
        "Purposes, legal bases, categories and retention stand on emitted evidence alone. "
        "Items (a), (d), (e) and (g) and legal holds always come from the policy."
    )
    return assemble(say("Record of processing activities"), subtitle, sections, record, say, Note(covered, "good"))


def headings(say: Words) -> dict[str, str]:
    """Return the column headings by field of Activity, in the record's order."""
    return {
        "purpose": say("(b) Purpose"),
        "legal_basis": say("Legal basis"),
        "earlier_purposes": say("Other purposes stated"),
        "personal": say("Personal data"),
        "subjects": say("(c) Data subjects"),
        "data_categories": say("(c) Categories of data"),
        "special_categories": say("(c) Special categories"),
        "recipients": say("(d) Recipients"),
        "transfers": say("(e) Transfers to third countries"),
        "residency": say("Residency"),
        "retention": say("(f) Retention"),
        "retention_by_dataset": say("Retention by dataset"),
        "legal_holds": say("Legal holds"),
        "security_measures": say("(g) Security measures"),
        "reads": say("Reads"),
        "writes": say("Writes"),
        "unclassified": say("Unclassified"),
        "runs": say("Runs"),
        "model_versions": say("Model versions"),
        "domain": say("Domain"),
        "owner": say("Owner"),
    }


def required(values: Sequence[Value], say: Words) -> Cell:
    return values or plain(say("not stated"), tone="warn")


def personal_cell(personal: bool | None, say: Words) -> Cell:
    return plain({True: say("yes"), False: say("no"), None: say("not known")}[personal])


def basis_cell(activity: Activity, say: Words) -> list[Value]:
    if not (basis := activity.legal_basis):
        return []
    if not activity.legal_basis_valid:
        return [Value(say("{basis} (no basis under Art. 6(1))", basis=basis.value), basis.origin, "bad")]
    letter = "abcdef"[LEGAL_BASES.index(basis.value)]
    return [Value(say("{basis}, Art. 6(1)({letter})", basis=say(basis.value), letter=letter), basis.origin)]


def _controller(controller: Controller, say: Words) -> Facts:
    optional = plain(say("not stated"), tone="quiet")
    return Facts(
        [
            (say("Name"), required(stated(controller.name), say)),
            (say("Contact"), required(stated(controller.contact), say)),
            (say("Data protection officer"), required(stated(controller.dpo), say)),
            (say("Representative"), stated(controller.representative) or optional),
            (say("Joint controllers"), stated(controller.joint_controllers) or optional),
        ]
    )


def _completeness(record: Art30Record, say: Words) -> Table:
    labels = headings(say)
    items = {
        "b": labels["purpose"],
        "c": say("(c) Categories of subjects and data"),
        "d": labels["recipients"],
        "e": labels["transfers"],
        "f": labels["retention"],
        "g": labels["security_measures"],
    }
    total = sum(activity.personal is not False for activity in record.activities)
    rows = [
        [plain(items[letter]), count(total - len(lacking)), count(len(lacking), "warn" if lacking else "")]
        for letter, lacking in record.missing.items()
    ]
    return Table([say("Item of Art. 30(1)"), say("Activities that state it"), say("Activities that lack it")], rows)


def _row(activity: Activity, say: Words) -> list[Cell]:
    cells: dict[str, Cell] = {
        "legal_basis": basis_cell(activity, say),
        "personal": personal_cell(activity.personal, say),
        "transfers": [Value(transfer.in_full, transfer.origin) for transfer in activity.transfers or ()],
        "retention_by_dataset": [
            Value(f"{period.dataset}: {_in_words(period.value, say)}", period.origin)
            for period in activity.retention_by_dataset
        ],
        "unclassified": plain(*activity.unclassified, tone="warn"),
        "runs": _runs(activity, say),
    }
    for field in headings(say).keys() - cells.keys():
        cells[field] = stated(getattr(activity, field))
    for field in ("recipients", "transfers", "security_measures"):
        if getattr(activity, field) == []:
            cells[field] = plain(say("none"), origin="asserted")
    if activity.personal is not False:
        for field in (
            "purpose",
            "legal_basis",
            "subjects",
            "recipients",
            "transfers",
            "retention",
            "security_measures",
        ):
            cells[field] = required(cells[field], say)
        if not activity.special_categories:
            cells["data_categories"] = required(cells["data_categories"], say)
    return [plain(activity.name), *(cells[field] for field in headings(say))]


def _in_words(period: str, say: Words) -> str:
    """Spell out a period: `P14D` becomes `14 days (P14D)`. Other spellings stay as they are."""
    if not (match := re.fullmatch(r"P([0-9]+)([YMWD])", period)):
        return period
    number, (singular, plural) = match[1], PERIOD_UNITS[match[2]]
    return f"{number} {say(singular if number == '1' else plural)} ({period})"


def _runs(activity: Activity, say: Words) -> Cell:
    runs = activity.runs
    if not runs.first or not runs.last:
        return plain(
            say("no run was reported") if activity.job else say("no lineage: listed in the policy"), tone="warn"
        )
    counts = say("{completed} completed, {failed} failed, {unfinished} unfinished", **dict(runs))
    span = (
        when(runs.first) if runs.total == 1 else say("{first} to {last}", first=when(runs.first), last=when(runs.last))
    )
    stopped = say("It seems to have stopped running.") if activity.dormant else None
    return [*plain(counts, say("started {time}", time=span), origin="emitted"), *plain(stopped, tone="warn")]
