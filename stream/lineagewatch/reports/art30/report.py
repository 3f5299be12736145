"""The Art. 30 record as a report: by activity on pages, and by job in sheets."""

from lineagewatch.reports.art30 import pages
from lineagewatch.reports.art30.cells import cells_of, headings, required
from lineagewatch.reports.art30.groups import ActivityGroup, lacking
from lineagewatch.reports.art30.left_out import OutOfScope
from lineagewatch.reports.art30.record import Art30Record, read_record
from lineagewatch.reports.art30.signatures import sign_off_sections
from lineagewatch.reports.controller import Controller
from lineagewatch.reports.model import (
    Facts,
    Note,
    Report,
    Section,
    Table,
    count,
    in_brief,
    plain,
    stated,
)
from lineagewatch.reports.scope import assemble
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words

_MOST_NAMED = 3


def build(snapshot: Snapshot, say: Words) -> Report:
    record = read_record(snapshot, say)
    groups, members = record.groups, pages.members_of(record.activities)
    by_group = [group.missing for group in groups if any(job.personal is not False for job in members[group.name])]
    by_job = [lacking(activity) for activity in record.activities if activity.personal is not False]
    uncounted = Note(say("Activities on no personal data are not counted."), "quiet")
    left_out = _left_out(record, say)
    sections = [
        *sign_off_sections(record.sign_off, say),
        Section(say("(a) Controller"), [_controller(record.controller, say)]),
        Section(say("Completeness"), [_completeness(by_group, say), uncounted], only_for="pages"),
        Section(say("Completeness"), [_completeness(by_job, say), uncounted], only_for="sheets"),
        Section(say("Processing activities"), [pages.cards(groups, members, say)], only_for="pages"),
        Section(say("Processing activities"), [_jobs(record, say), *left_out], only_for="sheets"),
        Section(say("Grouping"), [_grouping(groups, say)], only_for="sheets"),
        *([Section(say("Out of scope"), [_out_of_scope(record.out_of_scope, say)])] if record.out_of_scope else []),
        Section(
            say("Annex: the jobs of each activity"), [pages.annex(groups, members, say), *left_out], only_for="pages"
        ),
    ]
    name = record.controller.name
    subtitle = say("Art. 30(1) GDPR") + (f" · {name.value}" if name else "")
    covered = say(
        "Purposes, legal bases, categories and retention stand on emitted evidence alone. "
        "Items (a), (d), (e) and (g) and legal holds always come from the policy."
    )
    return assemble(
        say("Record of processing activities"),
        subtitle,
        sections,
        record,
        say,
        Note(covered, "good"),
        _objections(record, say) + _breaches(record, say),
    )


def _objections(record: Art30Record, say: Words) -> list[Note]:
    if not (jobs := [entry.job for entry in record.out_of_scope if entry.personal_datasets]):
        return []
    text = say(
        "This record is incomplete. The policy puts jobs out of scope that touch personal data: {jobs}.",
        jobs=in_brief(jobs, _MOST_NAMED, say),
    )
    return [Note(text, "bad")]


def _breaches(record: Art30Record, say: Words) -> list[Note]:
    if not (jobs := [job.name for job in record.activities if any(limit.breached for limit in job.limits)]):
        return []
    return [Note(say("These jobs break a limit on their data: {jobs}.", jobs=in_brief(jobs, _MOST_NAMED, say)), "bad")]


def _left_out(record: Art30Record, say: Words) -> list[Note]:
    notes = []
    if parents := len(record.orchestrators):
        notes.append(say("Jobs that only start other jobs are no activities: {count} left out.", count=parents))
    if steps := len(record.statements):
        notes.append(
            say("Statements and plan nodes that touch no dataset are no activities: {count} left out.", count=steps)
        )
    return [Note(text, "quiet") for text in notes]


def _jobs(record: Art30Record, say: Words) -> Table:
    rows = [
        [plain(activity.name), *cells_of(activity, say).values(), plain(activity.group)]
        for activity in record.activities
    ]
    columns = [say("Activity"), *headings(say).values(), say("Group")]
    return Table(columns, rows, say("No activity is known."), cards=True, main=True)


# A workbook also serves as a register, so the next two tables avoid the headings by which one is known.
def _grouping(groups: list[ActivityGroup], say: Words) -> Table:
    rows = [
        [count(number), plain(group.name), count(len(group.members)), plain(" ".join(group.missing), tone="warn")]
        for number, group in enumerate(groups, 1)
    ]
    return Table([say("No."), say("Group"), say("Members"), say("Items lacking")], rows, say("No activity is known."))


def _out_of_scope(entries: list[OutOfScope], say: Words) -> Table:
    rows = []
    for entry in entries:
        personal, unclassified = (
            in_brief(names, _MOST_NAMED, say) for names in (entry.personal_datasets, entry.unclassified)
        )
        objections = [
            *plain(personal and say("touches personal data: {names}", names=personal), tone="bad"),
            *plain(unclassified and say("touches unclassified data: {names}", names=unclassified), tone="warn"),
        ]
        rows.append(
            [plain(entry.job), plain(entry.why, origin="asserted"), objections or plain(say("none"), tone="quiet")]
        )
    return Table([say("Left out"), say("Why"), say("Objections")], rows)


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


def _completeness(lacks: list[list[str]], say: Words) -> Table:
    """Count by item. `lacks` has, for each activity that needs them, the letters of those that it lacks."""
    labels = headings(say)
    items = {
        "b": labels["purpose"],
        "c": say("(c) Categories of subjects and data"),
        "d": labels["recipients"],
        "e": labels["transfers"],
        "f": labels["retention"],
        "g": labels["security_measures"],
    }
    rows = []
    for letter, label in items.items():
        without = sum(letter in letters for letters in lacks)
        rows.append([plain(label), count(len(lacks) - without), count(without, "warn" if without else "")])
    return Table([say("Item of Art. 30(1)"), say("Activities that state it"), say("Activities that lack it")], rows)
