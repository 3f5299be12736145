"""What every report says of itself: what it covers, as of when, and whether it stands on emitted evidence alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from lineagewatch.common.text import one_line
from lineagewatch.reports.model import (
    Cell,
    Facts,
    Note,
    Report,
    Section,
    Stated,
    Value,
    all_stated,
    count,
    dated,
    in_brief,
    period,
    plain,
    stated_or_none,
)
from lineagewatch.reports.snapshot import DORMANT_AFTER, NOT_CAUGHT_UP
from lineagewatch.reports.snapshot.read import Snapshot
from lineagewatch.reports.words import Words
from lineagewatch.rules.evidence import CorrectionNote, Evidence
from lineagewatch.view import BEING_CORRECTED

REPORT_VERSION = 1

# The facts log describes gaps in English, so for a translation they are told by their form.
GAP_TEXTS = (
    "the lineage topic was recreated or replaced (now {topic}, id {id}): "
    "events that the old one still held unread are lost",
    "{topic}, partition {partition}: offsets {first} to {last} expired or were skipped before they were read",
    "{topic}, partition {partition}: the events before offset {offset} were read once, but the facts topic does not "
    "hold them: it was recreated or cut",
    "{topic}: the records before offset {offset} were deleted before this replica read them",
    "{topic}, offset {offset} holds no facts, and was skipped",
    NOT_CAUGHT_UP,
    # Its usual causes.
    "{count} records of facts to apply",
    "{count} events await ingest",
    "waiting for Kafka",
    BEING_CORRECTED + " ({cause})",
)
_FORMS = {text: re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(text)) for text in GAP_TEXTS}

_EXAMPLES = 3
_MOST_LISTED = 100

_DORMANT = """
    WITH pauses AS (SELECT job, started_at - lag(started_at) OVER (PARTITION BY job ORDER BY started_at) AS pause
                    FROM runs),
         longest AS (SELECT job, coalesce(max(pause), INTERVAL 0 DAY) AS pause FROM pauses GROUP BY job)
    SELECT job FROM longest JOIN jobs ON name = job, manifest WHERE last_event - last_seen > greatest(pause * 2, ?)
"""


class ReportMoment(BaseModel):
    in_future: bool = False
    before_first_event: bool = False
    policy_since: datetime | None = Field(None, description="When the policy that judged was put on record.")
    policy_unknown: bool = Field(False, description="A past date was asked for, and no policy is on record for it.")


class Reason(BaseModel):
    """Why a report does not stand on emitted evidence alone."""

    code: str
    text: str
    count: int
    subjects: list[str] = []


class ReportScope(BaseModel):
    as_of: datetime
    first_event: datetime | None
    last_event: datetime | None
    source: str
    log_position: int | None
    content_hash: str
    policy_hash: str
    events_accepted: int
    events_rejected: int
    events_left_out: int
    skipped_facets: dict[str, int]
    gaps: list[str]
    silent_domains: list[str]
    limits: list[str] = Field(description="What lineage cannot see.")
    emitted_only: bool
    reasons: list[Reason]
    events_implausible: int | None = Field(None, description="Null from a snapshot of format 1.")
    personal_without_upstream: list[str] | None = Field(
        None, description="Personal datasets that jobs write from no known input. Null from a snapshot of format 1."
    )
    runs_without_datasets: list[Evidence] = Field([], description="Runs of erasure jobs that opened no erasure.")
    moment: ReportMoment = ReportMoment()
    only_erasures: list[str] | None = Field(None, description="If set, the content hash covers no other erasures.")
    corrections: list[CorrectionNote] = Field([], description="What operators voided or unlinked.")

    @property
    def being_corrected(self) -> bool:
        return any(BEING_CORRECTED in gap for gap in self.gaps)


class ReportData(BaseModel):
    """The start of each report's JSON."""

    report: str
    version: int = REPORT_VERSION
    scope: ReportScope


class Controller(BaseModel):
    name: Stated | None
    contact: Stated | None
    representative: Stated | None
    dpo: Stated | None
    joint_controllers: list[Stated]


def reason(code: str, text: str, subjects: Iterable[str]) -> Reason:
    listed = sorted(set(subjects))
    return Reason(code=code, text=text, count=len(listed), subjects=listed)


def read_controller(snapshot: Snapshot) -> Controller:
    controller = snapshot.policy.controller
    return Controller(
        **{key: stated_or_none(value, "asserted") for key, value in controller if isinstance(value, str)},
        joint_controllers=all_stated(controller.joint_controllers, "asserted"),
    )


def _moment(snapshot: Snapshot) -> ReportMoment:
    manifest = snapshot.manifest
    recorded = [row for row in snapshot.optional_rows("policies", "since, document") if row["since"] <= manifest.as_of]
    since = recorded[-1]["since"] if recorded and recorded[-1]["policy_hash"] == manifest.policy_hash else None
    in_future = manifest.as_of > manifest.created_at
    return ReportMoment(
        in_future=in_future,
        before_first_event=manifest.first_event is None and manifest.events_left_out > 0,
        policy_since=since,
        policy_unknown=manifest.as_of_chosen and not in_future and since is None,
    )


def dormant_jobs(snapshot: Snapshot) -> set[str]:
    """Return the jobs that seem to have stopped, since the log itself forgets none.

    Such a job has been silent for over 30 days, and for over twice its longest pause.
    """
    return set(snapshot.values(_DORMANT, timedelta(microseconds=DORMANT_AFTER)))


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
    manifest, evidence, moment = snapshot.manifest, snapshot.evidence(), _moment(snapshot)
    gaps, skipped, silent = evidence.gaps, evidence.skipped_facets, _silent_domains(snapshot)
    holes = [
        Reason(code="no_events", text=say("No event was read"), count=manifest.first_event is None),
        Reason(code="rejected_events", text=say("Rejected events"), count=manifest.events_rejected),
        Reason(code="gaps", text=say("Gaps in the events"), count=len(gaps)),
        Reason(code="corrections", text=say("Voided by an operator"), count=len(evidence.corrections)),
        reason("skipped_facets", say("Kinds of facet that were malformed and skipped"), skipped),
        reason("silent_domains", say("Silent domains"), silent),
        Reason(code="future_clock", text=say("It is judged at a time that had not yet come"), count=moment.in_future),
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
        moment=moment,
        personal_without_upstream=snapshot.personal_without_upstream(),
        runs_without_datasets=snapshot.runs_without_datasets(),
        corrections=evidence.corrections,
    )


def _moment_notes(moment: ReportMoment, as_of: datetime, say: Words) -> Iterator[Note]:
    time = say.when(as_of)
    if moment.in_future:
        text = say(
            "This report is as of {time}, which had not yet come. It shows what would hold if nothing more happened, "
            "and proves nothing about that date.",
            time=time,
        )
        yield Note(text, "bad")
    if moment.before_first_event:
        text = say("This report is as of {time}, before the first event. Nothing is known of that time.", time=time)
        yield Note(text, "bad")
    elif moment.policy_unknown:
        text = say(
            "No policy is on record for {time}. This report uses the policy at hand when it was made, "
            "which may differ from the one in force then.",
            time=time,
        )
        yield Note(text, "warn")


def gap_in_words(description: str, say: Words) -> str:
    """Translate a gap's description. Other text, such as a broker's own error, stays as it is."""
    for text, form in _FORMS.items():
        if match := re.fullmatch(form, description):
            values = match.groupdict()
            if "cause" in values:
                values["cause"] = gap_in_words(values["cause"], say)
            if "count" in values:
                values["count"] = values["count"].replace(",", "")  # In German, that is the decimal sign.
            return say(text, **values)
    return description


def _reason_line(cause: Reason) -> str:
    examples = ", ".join(cause.subjects[:_EXAMPLES]) + (", …" if len(cause.subjects) > _EXAMPLES else "")
    return f"{cause.text}: {cause.count}" + (f" ({examples})" if examples else "")


def _window(scope: ReportScope, say: Words) -> str:
    if not scope.first_event or not scope.last_event:
        return say("No event was read")
    return period(scope.first_event, scope.last_event, say)


def _without_upstream(scope: ReportScope, say: Words) -> Cell:
    if scope.personal_without_upstream is None:
        return plain(say("not recorded in a snapshot of format 1"), tone="quiet")
    if not scope.personal_without_upstream:
        return plain(say("none"), tone="quiet")
    return [
        Value(say("Jobs write these from no known input, so lineage may be missing there."), tone="warn"),
        Value(in_brief(scope.personal_without_upstream, _MOST_LISTED, say)),
    ]


def _without_datasets(scope: ReportScope, say: Words) -> Cell:
    if not scope.runs_without_datasets:
        return []
    runs = [f"{run.job} ({run.run}, {say.when(run.time)})" for run in reversed(scope.runs_without_datasets)]
    return [
        Value(say("These runs opened no request, so nothing follows the copies of what they erased."), tone="warn"),
        Value(in_brief(runs, _EXAMPLES, say)),
    ]


def _voided(note: CorrectionNote, say: Words) -> str:
    if note.action == "unlink":
        what = say("The link between {one} and {other}", one=note.datasets[0], other=note.datasets[1])
    elif note.until is None:
        what = say("Run {run} of {job}", run=note.run, job=note.job)
    else:
        during = period(note.since, note.until, say) if note.since else say("up to {last}", last=say.when(note.until))
        if note.job:
            what = say("The events of {job}, {period}", job=note.job, period=during)
        else:
            what = say("The DatasetEvents of {dataset}, {period}", dataset=note.datasets[0], period=during)
    return f"{what} ({note.by}, {say.when(note.time)}: {note.reason})"


def scope_facts(scope: ReportScope, say: Words) -> Facts:
    none = plain(say("none"), tone="quiet")
    source = say("event files")
    if scope.source == "monitor":
        source = say("a monitor, at log position {position}", position=scope.log_position)
    alone: Cell = plain(say("yes"), tone="good")
    if not scope.emitted_only:
        alone = [Value(say("no"), tone="warn"), *plain(*map(_reason_line, scope.reasons))]
    only = in_brief(scope.only_erasures or (), _EXAMPLES, say)
    extract = only and say("It covers no other request than {ids}.", ids=only)
    implausible = scope.events_implausible
    rows: list[tuple[str, Cell]] = [
        (say("Emitted evidence alone"), alone),
        (say("As of"), dated(scope.as_of, say)),
        (say("Window"), plain(_window(scope, say))),
        (say("Source"), plain(source)),
        (say("Accepted events"), count(scope.events_accepted)),
        (say("Rejected events"), count(scope.events_rejected, "bad")),
        (say("Events with an implausible time"), [] if implausible is None else count(implausible, "warn")),
        (say("Later events, left out"), count(scope.events_left_out) if scope.events_left_out else []),
        (say("Gaps in the events"), plain(*(gap_in_words(gap, say) for gap in scope.gaps), tone="bad") or none),
        (say("Voided by an operator"), plain(*(_voided(note, say) for note in scope.corrections), tone="warn")),
        (say("Silent domains"), plain(*scope.silent_domains, tone="bad") or none),
        (say("Personal datasets with no known upstream"), _without_upstream(scope, say)),
        (say("Erasure runs that name no dataset"), _without_datasets(scope, say)),
        (say("Limits"), plain(*scope.limits)),
        (say("Content hash"), plain(scope.content_hash, extract)),
        (say("Policy on record since"), dated(scope.moment.policy_since, say)),
        (say("Policy hash"), plain(scope.policy_hash)),
    ]
    return Facts([(label, cell) for label, cell in rows if cell])


def assemble(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    data: ReportData,
    say: Words,
    if_emitted: Note | None = None,
    findings: Sequence[Note] = (),
) -> Report:
    """Put a report together: its `findings` and a word on its evidence, then its sections, then its scope.

    A report with values that can only come from the policy says in `if_emitted` what that word covers.
    """
    scope = data.scope
    standing = if_emitted or Note(say("This report stands on emitted evidence alone."), "good")
    if not scope.emitted_only:
        standing = Note(say("This report does not stand on emitted evidence alone. Its scope says why."), "warn")
    if scope.being_corrected:
        text = say(
            "The monitor was being corrected. This report shows the state before the correction: "
            "do not sign it, and take nothing in it for complete."
        )
        findings = [Note(text, "bad"), *(note for note in findings if note.tone != "good")]
    elif behind := [gap for gap in scope.gaps if re.fullmatch(_FORMS[NOT_CAUGHT_UP], gap)]:
        # An event that is still on its way may open a request again, so nothing is green.
        so_far = (replace(note, tone="") if note.tone == "good" else note for note in findings)
        findings = [Note(f"{gap_in_words(behind[0], say)}.", "bad"), *so_far]
    legend = say(
        "Origins: an emitted value was reported by a pipeline, an asserted one is written in the policy, "
        "and a declared one is a person's word."
    )
    footer = say("As of {time}, content hash {hash}", time=say.when(scope.as_of), hash=scope.content_hash[:16])
    reasons = "; ".join(f"{cause.text}: {cause.count}" for cause in scope.reasons)
    alone = say("yes") if scope.emitted_only else f"{say('no')} ({reasons})"
    return Report(
        title=title,
        subtitle=one_line(subtitle),
        footer=footer,
        scope_line=f"{footer}. {say('Window')}: {_window(scope, say)}. {say('Emitted evidence alone')}: {alone}.",
        sections=[
            Section("", [*_moment_notes(scope.moment, scope.as_of, say), *findings, standing, Note(legend, "quiet")]),
            *sections,
            Section(say("Scope"), [scope_facts(scope, say)]),
        ],
        data=data,
        say=say,
    )
