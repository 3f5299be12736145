"""The Art. 30 record as a report: by activity on pages, and by job in sheets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lineagewatch.events.names import split_name
from lineagewatch.reports.art30.activities import Activity, OutOfScope, Runs, any_personal
from lineagewatch.reports.art30.cells import (
    cells_of,
    headings,
    period_in_words,
    personal_cell,
    required,
    retention_cell,
    runs_cell,
)
from lineagewatch.reports.art30.record import ActivityGroup, Art30Record, lacking, read_record
from lineagewatch.reports.model import (
    Cell,
    Facts,
    Note,
    Report,
    Section,
    Table,
    Value,
    count,
    in_brief,
    plain,
    stated,
)
from lineagewatch.reports.scope import Controller, assemble
from lineagewatch.reports.sign_off import SignOffStatus, sign_off_section
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.profiles import Origin

_MOST_DATASETS = 20  # of each schema or folder
_MOST_PLACES = 12
_FILE_STORES = ("s3", "gs", "abfs", "wasb", "hdfs", "dbfs", "file")  # where a dot begins a file's ending
_MOST_NAMED = 3

Members = dict[str | None, list[Activity]]  # by group


def build(snapshot: Snapshot, say: Words) -> Report:
    record = read_record(snapshot, say)
    groups, members = record.groups, Members()
    for activity in record.activities:
        members.setdefault(activity.group, []).append(activity)
    uncounted = Note(say("Activities on no personal data are not counted."), "quiet")
    left_out = _left_out(record, say)
    sections = [
        *_sign_off_sections(record.sign_off, say),
        Section(say("(a) Controller"), [_controller(record.controller, say)]),
        Section(say("Completeness"), [_completeness(record, members, say), uncounted]),
        Section(say("Processing activities"), [_cards(groups, members, say)], only_for="pages"),
        Section(say("Processing activities"), [_jobs(record, say), *left_out], only_for="sheets"),
        Section(say("Grouping"), [_grouping(groups, say)], only_for="sheets"),
        *([Section(say("Out of scope"), [_out_of_scope(record.out_of_scope, say)])] if record.out_of_scope else []),
        Section(say("Annex: the jobs of each activity"), [_annex(groups, members, say), *left_out], only_for="pages"),
    ]
    name = record.controller.name
    subtitle = say("Art. 30(1) GDPR") + (f" · {name.value}" if name else "")
    covered = say(
        "Purposes, legal bases, categories and retention stand on emitted evidence alone. "
        "Items (a), (d), (e) and (g) and legal holds always come from the policy."
    )
    title = say("Record of processing activities")
    return assemble(title, subtitle, sections, record, say, Note(covered, "good"), list(_findings(record, say)))


def _findings(record: Art30Record, say: Words) -> Iterator[Note]:
    if jobs := [entry.job for entry in record.out_of_scope if entry.personal_datasets]:
        text = say(
            "This record is incomplete. The policy puts jobs out of scope that touch personal data: {jobs}.",
            jobs=in_brief(jobs, _MOST_NAMED, say),
        )
        yield Note(text, "bad")
    if jobs := [job.name for job in record.activities if any(limit.breached for limit in job.limits)]:
        yield Note(say("These jobs break a limit on their data: {jobs}.", jobs=in_brief(jobs, _MOST_NAMED, say)), "bad")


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


# A workbook can be read back as a register. The next two tables avoid a register's headings, so that they are skipped.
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


def _completeness(record: Art30Record, members: Members, say: Words) -> Table:
    """Count by item the activities, which pages show, and their jobs, which sheets show."""
    lacks = [group.missing for group in record.groups if any(job.personal is not False for job in members[group.name])]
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
        rows.append(
            [
                plain(label),
                count(len(lacks) - without),
                count(without, "warn"),
                count(len(record.missing[letter]), "warn"),
            ]
        )
    columns = [say("Item of Art. 30(1)"), say("Activities that state it"), say("Activities that lack it")]
    return Table([*columns, say("Jobs or listed activities that lack it")], rows)


def _cards(groups: list[ActivityGroup], members: Members, say: Words) -> Table:
    rows = [
        [plain(f"{number}. {group.name}"), *_card(members[group.name], say).values()]
        for number, group in enumerate(groups, 1)
    ]
    return Table([say("Activity"), *headings(say).values()], rows, say("No activity is known."), cards=True)


def _annex(groups: list[ActivityGroup], members: Members, say: Words) -> Table:
    def last(job: Activity) -> Cell:
        day = say.day(job.runs.last) if job.runs.last else None
        return [*plain(day), *plain(say("no longer runs") if job.dormant else None, tone="warn")]

    rows = [
        [count(number), plain(job.name), count(job.runs.total), last(job), plain(" ".join(lacking(job)), tone="warn")]
        for number, group in enumerate(groups, 1)
        for job in members[group.name]
        if job.job
    ]
    return Table([say("No."), say("Job"), say("Runs"), say("Last run"), say("Items lacking")], rows, say("none"))


def _card(members: list[Activity], say: Words) -> dict[str, Cell]:
    each = [cells_of(member, say) for member in members]
    card = {field: _merged([cells[field] for cells in each], say) for field in each[0]}
    card["personal"] = personal_cell(any_personal(member.personal for member in members), say)
    card["retention"] = retention_cell(members, say, in_words=True) or card["retention"]
    card["retention_by_dataset"] = _periods(members, say)
    for field in ("limits", "breaches"):
        if more := len(card[field][_MOST_PLACES:]):
            card[field] = [*card[field][:_MOST_PLACES], Value(say("further ones: {count}", count=more), tone="quiet")]
    for field in ("reads", "writes"):
        card[field] = _by_schema(card[field], say)
    unclassified = plain(*(name for member in members for name in member.unclassified), tone="warn")
    card["unclassified"] = _by_schema(unclassified, say)
    if len(members) > 1:
        card["runs"] = _runs(members, say)
    return card


def _merged(cells: list[Cell], say: Words) -> Cell:
    """Join the members' values. That some of them say "none" or nothing must not read as if all did."""
    counts = Counter(value for cell in cells for value in set(cell))
    values = list(dict.fromkeys(value for cell in cells for value in cell))
    unstated = Value(say("not stated"), tone="warn")
    said = [value for value in values if value != unstated]
    said = [value for value in said if value.text not in ("none", say("none"))] or said
    if unstated in counts and said:
        text = say("not stated for {count} of {total} jobs", count=counts[unstated], total=len(cells))
        return [*said, Value(text, tone="warn")]
    return said or values


def _by_schema(datasets: Iterable[Value], say: Words) -> Cell:
    """List datasets with a line for each schema or folder, which is then named once."""
    lines: dict[Value, set[str]] = {}
    for dataset in datasets:
        namespace, name = split_name(dataset.text)
        folder = name.rpartition("/" if "/" in name or namespace.startswith(_FILE_STORES) else ".")[0]
        place = f"{namespace}/{folder}" if folder else namespace
        lines.setdefault(Value(place, dataset.origin, dataset.tone), set()).add(
            name[len(folder) + 1 :] if folder else name
        )
    cell = [
        replace(line, text=": ".join(filter(None, (line.text, in_brief(sorted(names), _MOST_DATASETS, say)))))
        for line, names in list(lines.items())[:_MOST_PLACES]
    ]
    if others := sum(map(len, list(lines.values())[_MOST_PLACES:])):
        cell += plain(say("in other places: {count}", count=others), tone="quiet")
    return cell


def _periods(members: list[Activity], say: Words) -> Cell:
    datasets: dict[tuple[str, Origin], set[str]] = {}
    for member in members:
        for period in member.retention_by_dataset:
            datasets.setdefault((period_in_words(period.value, say), period.origin), set()).add(period.dataset)
    return [
        Value(f"{period} ({line.text})", origin)
        for (period, origin), names in sorted(datasets.items())
        for line in _by_schema(plain(*sorted(names)), say)
    ]


def _runs(members: list[Activity], say: Words) -> Cell:
    runs = [member.runs for member in members]
    together = Runs(
        total=sum(run.total for run in runs),
        completed=sum(run.completed for run in runs),
        failed=sum(run.failed for run in runs),
        unfinished=sum(run.unfinished for run in runs),
        first=min((run.first for run in runs if run.first), default=None),
        last=max((run.last for run in runs if run.last), default=None),
    )
    jobs = [member for member in members if member.job]
    whole = members[0].model_copy(update={"runs": together, "dormant": all(job.dormant for job in jobs) and bool(jobs)})
    return [*plain(say("Jobs in the annex: {count}", count=len(jobs))), *runs_cell(whole, say)]


def _sign_off_sections(status: SignOffStatus | None, say: Words) -> list[Section]:
    labels = headings(say) | {
        "without_retention": say("Without a retention period"),
        "dormant": say("no longer runs"),
        "why": say("Out of scope"),
        "groups": say("Grouping"),
        "group": say("Group"),
        "silent_domains": say("Silent domains"),
        "personal_without_upstream": say("Personal datasets with no known upstream"),
    }
    signed = Note(say("This record is signed off as it stands."), "good")
    return [sign_off_section(status, signed, labels, say)] if status else []
