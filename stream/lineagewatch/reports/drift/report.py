"""The drift report: what imported files declare, against what events have shown."""

from collections import Counter

from lineagewatch.reports.drift.differences import DriftEntry, DriftFinder, DriftKind
from lineagewatch.reports.model import Facts, Note, Report, Section, Table, count, plain
from lineagewatch.reports.scope import ReportData, assemble, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words


class Drift(ReportData):
    files: list[str]
    differences: list[DriftEntry]


def build(snapshot: Snapshot, say: Words) -> Report:
    headings, files = _headings(say), snapshot.policy.declared.files
    order = list(headings)
    limits = [
        say("A declared job counts as running once a job of its name has sent an event, or another builds its output."),
        say("Only values that both sides state are compared."),
    ]
    data = Drift(
        report="drift",
        scope=read_scope(snapshot, say, [reason("imports", say("Imported files"), files)], limits),
        files=files,
        differences=sorted(
            DriftFinder(snapshot).differences(),
            key=lambda entry: (order.index(entry.kind), entry.subject, entry.about, entry.observed, entry.file or ""),
        ),
    )
    counts = Counter(entry.kind for entry in data.differences)
    summary = [(heading, count(counts[kind], "warn" if counts[kind] else "")) for kind, heading in headings.items()]
    rows = [
        [
            plain(headings[entry.kind]),
            plain(entry.subject),
            plain(entry.about),
            plain(entry.declared),
            plain(entry.observed),
            plain(entry.file),
            plain(entry.owner),
        ]
        for entry in data.differences
    ]
    columns = [
        say("Finding"),
        say("Subject"),
        say("About"),
        say("Declared"),
        say("Observed"),
        say("File"),
        say("Owner"),
    ]
    nothing = say("The policy imports nothing, so there is nothing to compare.")
    table = Table(columns, rows, say("No difference was found.") if files else nothing, main=True)
    sections = [Section(say("Summary"), [Facts(summary)]), Section(say("Differences"), [table])]
    title, subtitle = say("Declared against observed"), say("Where imported files and events disagree")
    return assemble(title, subtitle, sections, data, say, findings=[] if files else [Note(nothing, "warn")])


def _headings(say: Words) -> dict[DriftKind, str]:
    return {
        "silent_job": say("Silent job"),
        "overdue": say("Not written in time"),
        "undeclared_flow": say("Undeclared flow"),
        "unobserved_flow": say("Flow never seen"),
        "purpose_differs": say("Purpose or basis differs"),
        "tag_differs": say("Tag differs"),
        "unknown_value": say("Not in the vocabulary"),
    }
