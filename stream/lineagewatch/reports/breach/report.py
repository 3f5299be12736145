"""The report on a breach. It gives evidence for the notification, and says which of its items lineage cannot give."""

import re
from collections.abc import Iterator, Sequence

from pydantic import Field

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import from_datetime, local_time, parse_moment, to_datetime
from lineagewatch.reports.art30.activities import any_asserted
from lineagewatch.reports.art30.cells import period_in_words, personal_cell, required
from lineagewatch.reports.breach.findings import Contents, Copy, Findings, Standing, Unfinished, Use, find
from lineagewatch.reports.model import (
    Cell,
    Columns,
    Facts,
    Note,
    Report,
    Section,
    Table,
    Value,
    count,
    dated,
    in_brief,
    period,
    plain,
    stated,
)
from lineagewatch.reports.scope import Controller, Reason, ReportData, assemble, read_controller, read_scope, reason
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Language, Words
from lineagewatch_emit import LEGAL_BASES

_MOST_NAMED, _MOST_COLUMNS = 10, 100


class Breach(Findings, ReportData):
    controller: Controller = Field(description="As it is now, since that is whom to contact.")
    unknown: list[str] = Field(description="What this report cannot say.")


def build(snapshot: Snapshot, language: Language, datasets: Sequence[str], between: tuple[str, str]) -> Report:
    say = Words(language, snapshot.policy.timezone)
    start, end = _read_period(snapshot, between)
    now = snapshot.manifest.as_of
    found = find(snapshot, datasets, start, min(end, from_datetime(now)))
    doubts = list(_doubts(found, snapshot, say))
    if to_datetime(end) > now:
        doubts.append(say("The period was not over at {time}, and the report ends there.", time=say.when(now)))
    unknown = [
        say("How many people and records are concerned, Art. 33(3)(a): lineage does not count them."),
        say("The likely consequences and the measures taken, Art. 33(3)(c) and (d): only you can describe them."),
        say("Who had access, and what they took: only runs that report lineage are seen."),
        say("Copies that were made before the period, and whether a later copy still holds the data."),
        say("Requests that were neither imported nor announced."),
    ]
    data = Breach(
        **dict(found),
        report="breach",
        scope=read_scope(snapshot, say, _reasons(found, snapshot, say)),
        controller=read_controller(snapshot),
        unknown=[*doubts, *unknown],
    )
    sections = [
        Section(say("Period and contact"), [_overview(data, say)]),
        Section(say("What the datasets held"), [_contents(data.datasets, say)]),
        Section(say("Purposes"), [_uses(data.uses, say)]),
        Section(say("Copies made since the period began"), [_copies(data.copies, say)]),
        Section(say("Unfinished erasures"), [_requests(data.unfinished, say)]),
        Section(say("What is not known"), list(map(Note, unknown))),
    ]
    subtitle = f"{say('Art. 33 GDPR')} · {period(data.start, data.end, say)}"
    covered = Note(say("The categories stand on emitted evidence alone. The controller always comes from the policy."))
    notes = [*_findings(data, say), *(Note(doubt, "warn") for doubt in doubts)]
    return assemble(say("Evidence on a personal data breach"), subtitle, sections, data, say, covered, notes)


def _read_period(snapshot: Snapshot, between: tuple[str, str]) -> tuple[int, int]:
    """Read two times as people mean them: in the policy's zone, and with the whole of a last day."""
    zone, (first, last) = snapshot.policy.timezone, map(str.strip, between)
    try:
        start = parse_moment(first, zone)
        end = parse_moment(f"{last}T23:59:59.999999" if re.fullmatch(r"\d{4}-\d\d-\d\d", last) else last, zone)
    except ValueError as error:
        raise UserError(f"the period: {error}") from None
    if end < start:
        raise UserError(f"the period ends before it begins, at {local_time(start, zone)}")
    if to_datetime(start) > (now := snapshot.manifest.as_of):
        raise UserError(f"the period begins after {local_time(now, zone)}, and nothing is known of later times")
    return start, end


def _reasons(found: Findings, snapshot: Snapshot, say: Words) -> list[Reason]:
    datasets = found.datasets
    asserted = (
        one.dataset
        for one in datasets
        if any_asserted(
            one.subjects, one.data_categories, one.special_categories, one.residency, one.retention, one.owners
        )
    )
    by_policy = (use.name for use in found.uses if any_asserted(use.purposes, use.legal_bases))
    declared = {one.id for one in found.unfinished}.intersection(
        snapshot.values("SELECT erasure FROM erasure_commands")
    )
    return [
        reason("asserted_classification", say("Datasets that the policy describes"), asserted),
        reason("unclassified", say("Unclassified datasets"), (one.dataset for one in datasets if one.personal is None)),
        reason("asserted_purpose", say("Jobs whose purpose or legal basis only the policy gives"), by_policy),
        reason("declarations", say("Requests on which operators declared something"), declared),
    ]


def _doubts(found: Findings, snapshot: Snapshot, say: Words) -> Iterator[str]:
    def named(datasets: list[Contents]) -> str:
        return in_brief([one.dataset for one in datasets], _MOST_NAMED, say)

    if (first := snapshot.manifest.first_event) and found.start < first:
        yield say("The first event is of {time}. Nothing is known of the period before that.", time=say.when(first))
    if unseen := [one for one in found.datasets if not one.known]:
        yield say(
            "No event had named these by the end of the period, though they may have existed: {names}.",
            names=named(unseen),
        )
    if unclassified := [one for one in found.datasets if one.known and one.personal is None]:
        yield say(
            "These were not classified throughout the period, and may have held personal data: {names}.",
            names=named(unclassified),
        )
    if later := [one for one in found.datasets if one.stated_later]:
        yield say("These have further categories today, which they may have held then: {names}.", names=named(later))
    if found.without_policy:
        yield say(
            "No policy is on record for {time}. This report uses the policy at hand when it was made, "
            "which may differ from the one in force then.",
            time=say.when(found.without_policy[-1]),
        )
    if found.moments_omitted:
        yield say(
            "Changes of the policy or of a dataset that were not looked at: {count}. Ask for shorter periods.",
            count=found.moments_omitted,
        )


def _findings(breach: Breach, say: Words) -> Iterator[Note]:
    if personal := [one.dataset for one in breach.datasets if one.personal]:
        yield Note(say("Personal data was in: {names}.", names=in_brief(personal, _MOST_NAMED, say)), "bad")
    special = {
        value.value for one in breach.datasets for value in one.special_categories if value.value.lower() != "none"
    }
    if special:
        yield Note(say("It includes special categories: {names}.", names=", ".join(sorted(special))), "bad")
    placed = dict.fromkeys(one.id for one in breach.unfinished if one.dataset)
    if placed:
        text = say(
            "People who had asked for erasure were still in it, or may have been: {names}.",
            names=in_brief(list(placed), _MOST_NAMED, say),
        )
        yield Note(text, "bad")
    if unplaced := [one.id for one in breach.unfinished if not one.dataset]:
        text = say(
            "Nothing was erased for these requests, so their people may have been anywhere: {names}.",
            names=in_brief(unplaced, _MOST_NAMED, say),
        )
        yield Note(text, "warn")
    yield Note(say("Copies made since the period began: {count}.", count=len(breach.copies)))
    yield Note(say("This is evidence for a notification. It does not judge whether one is due."), "quiet")


def _overview(breach: Breach, say: Words) -> Facts:
    controller = breach.controller
    return Facts(
        [
            (say("Period of the breach"), plain(period(breach.start, breach.end, say))),
            (say("Judged at"), plain(*map(say.when, breach.moments))),
            (say("Controller"), required([*stated(controller.name), *stated(controller.contact)], say)),
            (say("Data protection officer, Art. 33(3)(b)"), required(stated(controller.dpo), say)),
        ]
    )


def _contents(datasets: list[Contents], say: Words) -> Table:
    def needed(contents: Contents, cell: Cell) -> Cell:
        cell = [Value(say("none"), one.origin) if one.text.lower() == "none" else one for one in cell]
        return cell if contents.personal is False else required(cell, say)

    columns: Columns[Contents] = {
        say("Dataset"): lambda one: plain(one.dataset),
        say("Personal data"): lambda one: personal_cell(one.personal, say),
        say("Data subjects"): lambda one: needed(one, stated(one.subjects)),
        say("Categories of data"): lambda one: needed(one, stated(one.data_categories)),
        say("Special categories"): lambda one: needed(one, stated(one.special_categories)),
        say("Stated only later"): lambda one: [Value(value.value, value.origin, "warn") for value in one.stated_later],
        say("Columns"): lambda one: plain(in_brief(one.columns, _MOST_COLUMNS, say)),
        say("Residency"): lambda one: stated(one.residency),
        say("Retention"): lambda one: [Value(period_in_words(kept.value, say), kept.origin) for kept in one.retention],
        say("Owner"): lambda one: required(stated(one.owners), say),
    }
    return Table.of(datasets, columns, cards=True, main=True)


def _uses(uses: list[Use], say: Words) -> Table:
    columns: Columns[Use] = {
        say("Job or activity"): lambda use: plain(use.name),
        say("Purpose"): lambda use: required(stated(use.purposes), say),
        say("Legal basis"): lambda use: [
            Value(say(one.value) if one.value in LEGAL_BASES else one.value, one.origin) for one in use.legal_bases
        ],
        say("Owner"): lambda use: stated(use.owners),
        say("Recipients"): lambda use: stated(use.recipients),
        say("Runs in the period"): lambda use: count(use.runs),
    }
    return Table.of(uses, columns, say("No job is known to have read or written them by then."))


def _copies(copies: list[Copy], say: Words) -> Table:
    def remarks(copy: Copy) -> Iterator[str]:
        if not copy.completed:
            yield say("no run completed") if copy.run else say("a view or a declared flow, which no run shows")
        if copy.personal is False:
            yield say("classified as not personal")
        if copy.dropped:
            yield say("dropped")

    columns: Columns[Copy] = {
        say("Copy"): lambda copy: plain(copy.dataset),
        say("Made from"): lambda copy: plain(copy.source),
        say("Job"): lambda copy: plain(copy.job),
        say("Not before"): lambda copy: dated(copy.since, say),
        say("Owner"): lambda copy: stated(copy.owner),
        say("Remarks"): lambda copy: plain(*remarks(copy), tone="quiet"),
    }
    return Table.of(copies, columns, say("No run has reported a copy."))


def _requests(unfinished: list[Unfinished], say: Words) -> Table:
    standings: dict[Standing, Value] = {
        "stale": Value(say("The data was there."), tone="bad"),
        "exempt": Value(say("The data was kept under an exemption."), tone="warn"),
        "unverified": Value(say("The data may have been there."), tone="warn"),
        "not_covered": Value(say("No verdict covers this dataset, so it may have held the data."), tone="warn"),
        "not_started": Value(say("Nothing erased yet."), tone="warn"),
    }

    def standing(one: Unfinished) -> Cell:
        return [
            standings[one.standing],
            *plain(None if one.known_then else say("This became known later."), tone="quiet"),
        ]

    columns: Columns[Unfinished] = {
        say("Request id"): lambda one: plain(one.id),
        say("Received"): lambda one: plain(say.day(one.received)),
        say("Dataset"): lambda one: plain(one.dataset or say("not known")),
        say("In the period"): standing,
        say("Cleared at"): lambda one: dated(one.cleared_at, say),
        say("Status now"): lambda one: plain(say(one.status)),
    }
    return Table.of(unfinished, columns, say("No request on record was unfinished in these datasets."))
