"""The one read model of an erasure: the API, the pages, the commands and the reports all show these."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, computed_field
from pydantic.json_schema import SkipJsonSchema

from lineagewatch.events.facts import Asked, ErasureAction, Place, RequestKind
from lineagewatch.rules.erasure.recipients import NoticeState
from lineagewatch.rules.erasure.requests import ErasureStatus, OpenedBy, Outcome
from lineagewatch.rules.evidence import Evidence
from lineagewatch.rules.profiles import Origin

State = Literal["stale", "unverified", "cleared", "exempt"]
OPEN_STATES = ("stale", "unverified")
Action = Literal["run_erasure", "erase_source", "rerun", "state_write_mode", "erase_in_place"]
# Finer than Action, whose values are fixed.
Task = Literal[
    "run_erasure",
    "start_erasure",
    "cover_sources",
    "correct_name",
    "erase_source",
    "vouch_for_reload",
    "rerun",
    "confirm_replace",
    "confirm_drop",
    "join_tables",
    "erase_in_place",
    "erase_and_verify",
    "delete_copy",
    "purge",
    "check_declared",
    "count_all_columns",
    "vouch_for_count",
    "fill_hole",
    "erase_found",
    "search",
    "make_readable",
    "check_key",
    "await_identity",
    "await_second_person",
    "answer_access",
    "support_no_data",
    "rotate_backup",
    "notify",
    "await_receipt",
]
Assurance = Literal["seen", "reported"]

LACKS_EVENTS = "some of its events are missing"
MOST_WITHOUT_UPSTREAM = 100
LIMITS = (
    "Verdicts cover only what emitted lineage, and the stores that were searched.",
    "A search finds the person by their keys, such as an address or a number, and not by their name.",
    "An event is a claim. Only a verdict marked as observed rests on a search, or on the table's log or rows.",
    "Events show nothing from before the first of them.",
)

DECLARED: dict[ErasureAction, str] = {
    "open": "opened",
    "attest": "attested as erased",
    "retract": "attestation retracted",
    "extend": "extended",
    "withdraw": "withdrawn",
    "confirm": "confirmed by a second person",
    "refuse": "refused",
    "hold": "put on hold",
    "keep": "kept",
    "no-data": "no data is held",
    "answer": "answered",
    "reopen": "reopened",
    "call-off": "called off",
    "correct": "corrected",
    "ask-identity": "proof of identity was asked for",
    "identified": "proof of identity came",
    "notify": "notice sent",
    "acknowledge": "notice confirmed by its recipient",
    "waive": "notice waived",
}
WITHDRAWN = (
    "The request was withdrawn. It raises no alert, whatever the verdicts say, "
    "and what operators declared under it clears nothing."
)


@dataclass(frozen=True)
class Names:
    """The first names of a list, and how many more it has."""

    first: tuple[str, ...]
    more: int = 0


@dataclass(frozen=True)
class Sentences:
    """Sentences by their keys in `explain.advice`, and what fills their blanks. Snapshots store it as JSON."""

    sentences: tuple[str, ...]
    values: dict[str, str | Names]

    def followed_by(self, sentence: str, **values: str | Names) -> "Sentences":
        return Sentences((*self.sentences, sentence), self.values | values)


class NextStep(BaseModel):
    action: Action
    dataset: str
    job: str | None
    advice: str
    task: str | None = Field(None, description="What to do, more exactly than `action`. More values may come.")
    datasets: list[str] = Field([], description="All that the step is about. `dataset` is the first, or empty.")
    owner: str | None = Field(None, description="The team that owns the job.")
    policy: str | None = Field(None, description="The policy lines that would settle it, if they are true.")
    commands: list[str] = Field([], description="The commands that the advice names.")


class SearchMatch(BaseModel):
    place: Place = Field(description="`rows` are the current ones. More values may come.")
    columns: list[str] = Field(description="Empty for a text.")
    form: str = Field(description="How the key stands there, such as `SHA-256 of an address`.")
    count: int = Field(description="Rows or lines.")


class SearchedStore(BaseModel):
    store: str
    searched_at: datetime | None = Field(description="When its last whole search with all the person's keys ended.")
    problem: str | None = Field(None, description="Why a later one does not count.")


class Keeping(BaseModel):
    dataset: str
    ground: str | None = Field(None, description="Why it is kept for this request alone, if it is.")
    ground_provision: str | None = None
    kept_until: datetime | None = None


class DatasetVerdict(Keeping):
    state: State
    reason: str = Field(description="A code, which `explanation` words. More values may come.")
    explanation: str
    evidence: Evidence
    origin: Origin
    cleared_at: datetime | None = Field(description="When the data went. Null unless it is cleared.")
    path: list[str] = Field(description="From an erased dataset to this one. Of a very long path, the end.")
    path_omitted: int = Field(description="How many datasets are left out after the first of `path`.")
    clears_at: datetime | None = Field(None, description="When it will clear by itself, if it only waits.")
    settled_by: str | None = Field(None, description="For an unverified dataset, the one thing that settles it.")
    observed: bool = Field(False, description="It rests on a search or the table's log or rows, and not on a claim.")
    inspected_at: datetime | None = Field(None, description="When its log or files were last inspected.")
    probed_at: datetime | None = Field(None, description="When this person's rows in it were last counted.")
    rows_found: int | None = Field(None, description="That count, or an earlier one that it does not take back.")
    writes_without_lineage: int = Field(0, description="Commits since the opening that no run reported.")
    aliases: list[str] = Field([], description="Its other names, by links or the policy, on which the verdict rests.")
    searched_at: datetime | None = Field(None, description="When a search last looked for the person in it.")
    matches: list[SearchMatch] = Field([], description="What searches found, and have not taken back.")
    former_matches: list[SearchMatch] = Field([], description="What searches found, and later ones no longer did.")
    unread: list[str] = Field([], description="What the search could not read, and why.")
    search_can_tell: bool = Field(True, description="If false, it has personal columns and no key to search by.")
    backup_until: datetime | None = Field(None, description="Of a backup: by when it expires. Null while it is fed.")
    backup_checked_at: datetime | None = Field(None, description="When a search or an inspection saw that it had.")


class RecipientNotice(BaseModel):
    """What Art. 19 wants an outside recipient told."""

    recipient: str
    state: NoticeState = Field(description="`due` and `due_again` keep the request open.")
    through: list[str] = Field(description="The jobs and listed activities for which the policy names it.")
    datasets: list[str]
    sent_at: datetime | None
    confirmed_at: datetime | None
    waived_because: str | None


class OperatorNote(BaseModel):
    action: ErasureAction
    by: str
    time: datetime
    reason: str
    datasets: list[str]
    at: datetime | None
    verified: bool = Field(False, description="A named token or a trusted proxy gave `by`. If false, it was typed.")
    awaits_confirmation: bool = Field(
        False, description="By `four_eyes`, it counts only once a second person confirms it."
    )
    kind: Asked | None = None
    law: str | None = None
    requested_at: datetime | None = None
    instead_of: datetime | None = Field(None, description="The time of receipt that a correction replaces.")
    due_at: datetime | None = Field(None, description="The ticket system's deadline.")
    not_due: bool = Field(False, description="It takes the ticket system's deadline away.")
    ground: str | None = None
    until: datetime | None = None
    wrong: list[str] = Field([], description="The datasets that a correction replaces with `datasets`.")
    confirmed: str | None = Field(None, description="What is confirmed or called off. Null for attestations.")
    recipients: list[str] = []


class ErasureSummary(BaseModel):
    id: str
    status: ErasureStatus
    opened_at: datetime = Field(description="When its first erasure run started, or the time that an operator gave.")
    requested_at: datetime | None = Field(description="When it was received, if anybody has said.")
    deadline: datetime
    extended: bool
    opened_by: OpenedBy
    origin: Origin
    evidence: Evidence
    owner: str | None
    erased: list[str] = Field(description="The datasets in which the person was erased.")
    first_deadline: datetime | None = Field(None, description="The deadline before any extension.")
    timezone: str = Field("UTC", description="The deadline is the end of a day in this zone.")
    assurance: Assurance | None = Field(
        None, description="Of a complete request: `seen` if a search saw every copy clear, and else `reported`."
    )
    kind: RequestKind = "erasure"
    asks_access: bool = Field(False, description="If the kind is `erasure`, the person asked for both.")
    awaits_answer: bool = Field(False, description="Access is still owed, also if the erasure is held or refused.")
    answered_at: datetime | None = Field(None, description="When access was given.")
    result: Outcome | None = Field(None, description="Its outcome. Null until it has one.")
    ground: str | None = Field(None, description="Of the refusal or the hold that stands.")
    ground_provision: str | None = Field(None, description="Such as `Art. 17(3)(e) GDPR`, if the law gives one.")
    decided_at: datetime | None = Field(
        None, description="When it was refused, held, answered or said to have no data, or when a copy was kept."
    )
    held_until: datetime | None = Field(None, description="When the hold that stands ends.")
    held_past_deadline: bool = Field(False, description="It was on hold, or a copy was kept, at its deadline.")
    overtaken: str | None = Field(None, description="`no-data` or `refuse`, if later evidence has undone that.")
    law: str = "gdpr"
    law_stated: bool = Field(False, description="If false, it is the policy's default.")
    law_name: str = "GDPR"
    provision: str = Field("Art. 17 GDPR", description="The right that is exercised, or else the law's name.")
    deadline_provision: str = "Art. 12(3) GDPR"
    extension_period: str | None = Field("2 months", description="What the law allows.")
    legal_deadline: datetime | None = Field(None, description="`deadline` is this, or the ticket's if that is earlier.")
    ticket_deadline: datetime | None = None
    missed_deadline: datetime | None = Field(None, description="One that had passed when somebody's word put it off.")
    identity_asked_at: datetime | None = Field(None, description="When proof of identity was last asked for.")
    identity_given_at: datetime | None = None
    identity_days: int = Field(0, description="By how much waiting for such proof has put off the deadline.")
    notified_at: datetime | None = Field(None, description="Of a complete request: when its last recipient was told.")
    backups_until: datetime | None = Field(None, description="Of a complete request: when its last backup expires.")
    clock_stopped: bool = Field(False, description="The proof is awaited, and the law lets the clock wait.")

    @computed_field(description="It was received, and nothing has been erased for it.")  # type: ignore[prop-decorator]
    @property
    def awaits_erasure(self) -> bool:
        return not self.erased and self.kind == "erasure" and self.result is None

    @property
    def asked(self) -> Asked:
        return "both" if self.asks_access and self.kind == "erasure" else self.kind

    def is_overdue(self, now: datetime) -> bool:
        return (self.status == "open" or self.awaits_answer) and self.is_late(now + timedelta.resolution)

    def is_late(self, time: datetime) -> bool:
        """While the law's clock waits, only the ticket system's deadline can pass."""
        running = self.ticket_deadline if self.clock_stopped else self.deadline
        return running is not None and time > running


class ErasureReport(ErasureSummary):
    datasets: list[DatasetVerdict]
    steps: list[NextStep] = Field(description="What remains to do, in dependency order.")
    rerun: list[str] = Field(description="The jobs among the steps that need only run again, in that order.")
    operator_notes: list[OperatorNote]
    first_seen_after_opening: list[str] = Field(
        description="Descendants that may be older than the events: first seen in a write that did not replace them."
    )
    sources_not_erased: list[str] = Field(description="Upstream of the erased datasets, and not erased themselves.")
    personal_without_upstream: list[str] = Field(
        [], description="Personal datasets that jobs write from no known input: lineage may be missing. The first 100."
    )
    personal_without_upstream_omitted: int = 0
    notices: list[RecipientNotice] = Field([], description="One for each outside recipient that got the data.")
    stores: list[SearchedStore] = Field([], description="Where the person was searched for.")
    not_searched: list[str] = Field(
        [], description="The cleared copies that rest on events or somebody's word. For `no_data`, what was left out."
    )
    #: By its English text, how each `advice` and `settled_by` was worded. It is for translation, and not published.
    wordings: SkipJsonSchema[dict[str, Sentences]] = Field({}, exclude=True)


class OpenDataset(BaseModel):
    dataset: str
    state: str = Field(description="stale or unverified")


class ErasureDetail(BaseModel):
    deadline: datetime
    overdue: bool
    stale: int
    unverified: int
    datasets: list[OpenDataset] = Field(description="The first few, in dependency order.")
    steps: list[NextStep] = Field(description="The first few, in dependency order, each with its first few datasets.")
    rerun: list[str] = Field(description="The jobs among the steps that need only run again, in that order.")
    cut: bool = Field(description="Whether a list was cut. The erasure's own report has all.")
    datasets_omitted: int = 0
    steps_omitted: int = 0
    report: str | None = Field(None, description="The path at which a monitor serves the erasure's own report.")
    waits_for: str | None = Field(None, description="The dataset to mend first. Notifications are grouped by it.")


def report_path(request_id: str) -> str:
    """Return the path at which a monitor serves a request's report."""
    # A client would take an id of `..` for a step up.
    return f"/api/v1/erasures/{quote(request_id, safe='').replace('.', '%2E')}"


def path_of(verdict: DatasetVerdict, arrow: str, gap: str) -> str:
    """Word how the data got into a copy, with `gap` for what is left out. An erased dataset has no path."""
    first, *rest = verdict.path
    if not rest:
        return ""
    return arrow.join([first, gap, *rest] if verdict.path_omitted else verdict.path)
