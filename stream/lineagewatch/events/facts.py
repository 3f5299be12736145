"""Defines the facts: the part of each event that rules and reports need, as the facts topic holds it.

This is a stored format. A field may be added with a default; anything else needs a new FACTS_VERSION
and a reader for the old one. Times are microseconds since 1970 UTC, and names are canonical.
"""

from typing import Literal, NamedTuple

from msgspec import Raw, Struct

FACTS_VERSION = 3

ErasureAction = Literal[
    "open",
    "attest",
    "retract",
    "extend",
    "withdraw",
    "confirm",
    "refuse",
    "hold",
    "keep",
    "no-data",
    "answer",
    "reopen",
    "call-off",
    "correct",
    "ask-identity",
    "identified",
    "notify",
    "acknowledge",
    "waive",
]
RequestKind = Literal["erasure", "access"]
#: What a ticket asks for. One for both is an erasure that needs an answer too.
Asked = Literal[RequestKind, "both"]
CorrectionAction = Literal["void", "unlink", "settle", "reverse"]


class Tag(NamedTuple):
    """A label on a dataset or on one of its columns."""

    key: str  # in lower case
    value: str
    field: str  # the column, or "" for the whole dataset


class Symlink(NamedTuple):
    """Another name of a dataset."""

    name: str
    kind: str  # TABLE or LOCATION


class ErasedFor(NamedTuple):
    """An erasure request that a write served."""

    request: str
    requested_at: int | None


class Parent(NamedTuple):
    """The run that started another."""

    job: str
    run: str


class Blob(Struct, frozen=True, tag="blob"):
    """A list that many events repeat, named by its content. It comes before the facts that name it.

    A schema lists [column, type]. Column lineage lists [output column, input dataset, input column, direct,
    masked], where the output column "" stands for the whole output. Assertions list [assertion, column, success].
    """

    id: str
    rows: Raw


class Mention(Struct, frozen=True, omit_defaults=True, gc=False, cache_hash=True):
    """What one event says about one dataset. None and empty mean that it did not say."""

    name: str
    tags: tuple[Tag, ...] | None = None
    owners: tuple[str, ...] | None = None
    type: str = ""  # VIEW, TEMPORARY, TABLE and so on; DBT_HELPER for an ephemeral model; DBT_TEST
    links: tuple[Symlink, ...] = ()
    schema: str = ""  # a blob id
    assertions: str = ""  # a blob id
    version: str = ""
    # The rest is about a write.
    marks: tuple[str, ...] = ()  # evidence of the write mode: see events/marks.py
    columns: str = ""  # a blob id
    column_inputs: tuple[str, ...] = ()
    stated_inputs: tuple[str, ...] | None = None  # from the `lineage` facet of the job or of the dataset
    previous: str = ""  # the name before a RENAME
    erasures: tuple[ErasedFor, ...] = ()
    # The rest was added in format 2, and is said of inputs too.
    table_format: str = ""  # delta, iceberg or hudi, which keep old versions; PLAIN_FILES; UNKNOWN_FORMAT
    reads_past: bool = False  # the run read an older state of this input, or its changes


class JobFact(Struct, frozen=True, omit_defaults=True, gc=False, tag="job"):
    """A RunEvent or, without `run`, a JobEvent."""

    time: int
    job: str
    run: str = ""
    state: Literal["complete", "failed", ""] = ""
    inputs: tuple[Mention, ...] = ()
    outputs: tuple[Mention, ...] = ()
    parent: Parent | None = None
    streaming: bool = False
    full_refresh: bool = False
    purpose: str = ""
    legal_basis: str = ""
    tagged_purpose: str = ""
    tagged_legal_basis: str = ""
    owners: tuple[str, ...] | None = None
    # Key and value: model_version, code_version, code_repository, code_path, code_branch, code_url,
    # integration, job_type, and each plain value of `cordata_provenance` as provenance.KEY.
    notes: tuple[tuple[str, str], ...] = ()
    skipped: tuple[str, ...] = ()  # the malformed facets
    # The rest was added in format 2.
    starts: bool = False  # a START that, after the run's end, would begin a new attempt
    placeholder: bool = False  # the job's name is a stand-in, so the event belongs to the run with its id
    parent_marks: tuple[str, ...] = ()  # what this event shows of each write of its parent run
    implausible: bool = False  # it gave a request time that cannot be right, which was left out
    midway: bool = False  # since format 3: it is a RUNNING or OTHER event, so the run had begun before it


CommitKind = Literal["replaced", "refilled", "added", "rewrote", "restored", "cloned"]


class Commit(Struct, frozen=True, omit_defaults=True, gc=False):
    """One entry of a table's own log.

    `refilled` left only files that it added. That is a replace if its run says so, and may else be a rewrite.
    """

    time: int
    kind: CommitKind
    version: str = ""
    as_of: int | None = None  # restored or cloned: when the version that it took was committed, if known
    source: str = ""  # cloned: the table


class Inspection(Struct, frozen=True, omit_defaults=True):
    """What a table's log and file listing showed, at the time of the event."""

    format: Literal["delta", "iceberg", "folder", "absent"]
    commits: tuple[Commit, ...] = ()
    # `commits` has every commit between these two. None means from the table's creation, and up to the event.
    since: int | None = None
    until: int | None = None
    oldest_retained: int | None = None  # rows that were removed then or later may still be in files
    oldest_file: int | None = None  # of a plain folder
    newest_file: int | None = None


class Coverage(Struct, frozen=True, array_like=True, order=True, gc=False):
    """Where a probe sought some keys, and the other columns in which they could be."""

    columns: tuple[str, ...]
    unread: tuple[str, ...]
    tied: bool = False  # plain numbers: only columns that are known to hold them were read, and others may exist


class SoughtKey(Struct, frozen=True, array_like=True, order=True, gc=False):
    """One key of a person, under an id that tells nothing about it."""

    id: str
    coverage: int  # its place in `Probe.coverage`
    found_in: tuple[str, ...] = ()


class RowCount(Struct, frozen=True, array_like=True, gc=False):
    """How many rows of a request's person a probe found."""

    request: str
    rows: int
    keys: tuple[SoughtKey, ...] = ()  # since format 3


class Probe(Struct, frozen=True, omit_defaults=True):
    """A count of people's rows in the current version. It ran from `started` to the time of the event."""

    started: int
    counts: tuple[RowCount, ...]
    coverage: tuple[Coverage, ...] = ()  # since format 3


class RosterEntry(Struct, frozen=True, omit_defaults=True, order=True, gc=False):
    """A request whose person a keyring has keys of. Nothing here tells a key."""

    request: str
    key_set: str  # It stays while keys are only added.
    version: int = 0  # It rises with each key that is added.
    keys: tuple[str, ...] = ()  # the ids of those that were given, as in `SoughtKey`
    found: bool = False  # One of those has been found somewhere.
    forgotten: bool = False
    ambiguous: tuple[str, ...] = ()  # the tables in which a given key belongs to several people's rows
    received_at: tuple[int, ...] = ()  # empty if it was not given


class Roster(Struct, frozen=True, tag="roster"):
    """The requests that searches look for from now on, or no longer. See state/searches.py."""

    journal: str
    serial: int
    entries: tuple[RosterEntry, ...]


#: Where a store keeps a value.
Place = Literal[
    "rows", "old_files", "deleted_rows", "dropped_columns", "statistics", "object_versions", "old_records", "names"
]
ValueKind = Literal["address", "phone", "iban", "card", "hashed_address"]
Share = Literal["few", "some", "most"]


class Match(Struct, frozen=True, array_like=True, order=True, gc=False):
    """How often a request's person is in one kind of place of a dataset, in one form."""

    request: str
    place: Place
    columns: tuple[str, ...]
    form: str
    count: int


class Holding(Struct, frozen=True, array_like=True, order=True, gc=False):
    """A sample of a column, or of a text if that is empty, had personal values of one kind."""

    column: str
    kind: ValueKind
    share: Share  # of its filled cells


#: In place of a `history`: old versions stay until somebody removes them.
UNTIL_VACUUM = 2**62


class SearchResult(Struct, frozen=True, omit_defaults=True, tag="result"):
    """What a search found in one dataset, which it read from `started` to the time of the event."""

    journal: str
    serial: int
    store: str
    started: int
    gone: bool = False
    part: str = ""  # the emitter's name for the dataset, if ours is not the same
    identifies: bool = True  # It has a column or text in which a key could show.
    personal_columns: tuple[str, ...] = ()  # if it has none
    unread: tuple[tuple[str, str], ...] = ()  # what, and why
    matches: tuple[Match, ...] = ()
    sample: tuple[Holding, ...] | None = None  # None if none could be taken
    sample_only: bool = False  # Nobody was sought.
    history: int | None = None  # how long its store says that it keeps old versions, which the search cannot read


class Sweep(Struct, frozen=True, omit_defaults=True, tag="sweep"):
    """A search of a whole store, from `started` to the time of the event."""

    journal: str
    serial: int
    store: str
    started: int
    failed: str = ""  # why the store could not be listed
    sample_only: bool = False


class DatasetFact(Struct, frozen=True, omit_defaults=True, tag="dataset"):
    """A DatasetEvent."""

    time: int
    dataset: Mention
    skipped: tuple[str, ...] = ()
    # The rest was added in format 2.
    inspection: Inspection | None = None
    probe: Probe | None = None
    purged_before: int | None = None  # the rows that were removed before then are in no old version
    search: Roster | SearchResult | Sweep | None = None  # since format 3. Such an event says nothing else.


class Rejection(Struct, frozen=True, omit_defaults=True, tag="rejection"):
    """An event that could not be used: a hole in the evidence."""

    time: int
    place: str  # unique: a topic with partition and offset, or a file with its line
    reason: str
    field: str = ""
    # The rest was added in format 3: what could still be read of the event. Junk has none of it.
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()  # also the dataset of a DatasetEvent
    requests: tuple[str, ...] = ()  # the erasures that it announces, or counts rows for
    job: str = ""
    run: str = ""
    state: Literal["complete", "failed", ""] = ""
    event_time: int | None = None
    names_more: bool = False  # it looks like lineage, and not all its datasets could be read or kept


class Retry(Struct, frozen=True, tag="retry"):
    """The event rejected at `place` was sent again, and now counts at its new place."""

    time: int
    place: str


class Gap(Struct, frozen=True, tag="gap"):
    """Events that were never read, such as those that expired first."""

    time: int
    id: str  # the same for the same gap, whoever reports it
    description: str


class ErasureCommand(Struct, frozen=True, omit_defaults=True, tag="erasure"):
    """An operator's word on an erasure request.

    `open` and `attest` erase `datasets` at the instant `at`. `retract` takes back earlier attestations of them.
    An `open` without datasets only says that the request was received, at `requested_at`.
    `confirm` is a second person's word on the commands that were given at the times in `confirms`.
    `call-off` names commands in the same way, and they then never count.
    `refuse`, `hold` and `keep` give a `ground`, and the last two an end. `reopen` takes them back, as it does `no-data`
    and `answer`. `correct` replaces each field of the opening that it gives, and the datasets in `wrong`.
    `notify`, `acknowledge` and `waive` are about the notices to `recipients`, and so is a `retract` that has any.
    """

    time: int
    action: ErasureAction
    id: str
    by: str
    reason: str = ""
    datasets: tuple[str, ...] = ()
    at: int | None = None
    requested_at: int | None = None
    verified: bool = False  # a named token or a trusted proxy gave `by`, and nobody typed it
    confirms: tuple[int, ...] = ()
    # The rest was added in format 3.
    kind: Literal[Asked, ""] = ""
    law: str = ""  # a key of the policy's laws
    due_at: int | None = None  # a time on the day of the ticket system's deadline
    ground: str = ""
    until: int | None = None
    wrong: tuple[str, ...] = ()
    confirmed: str = ""  # the action that a `confirm` or `call-off` is of. Empty for openings and attestations.
    recipients: tuple[str, ...] = ()


class TicketUpdate(Struct, frozen=True, omit_defaults=True, tag="ticket"):
    """A message to the ticket system about one request: on record before it is sent, and again once it is taken."""

    time: int
    id: str
    sequence: int  # counts the messages about this request
    complete: bool
    delivered: bool = False
    # Since format 3: what the message says. Without it, `complete` says all.
    kind: str = ""
    status: str = ""
    outcome: str = ""
    assurance: str = ""
    until: int | None = None  # the end of a hold
    late: bool = False  # It was complete only after its deadline.
    backups_until: int | None = None


class AlertCommand(Struct, frozen=True, omit_defaults=True, tag="alert"):
    """An operator's word on an alert. It never changes a verdict."""

    time: int
    action: Literal["ack", "silence"]
    fingerprint: str
    by: str
    reason: str
    until: int
    severity: str = ""  # the alert's, at the time
    verified: bool = False


class HashedText(Struct, frozen=True):
    """What is kept of a removed text: enough to know its letters and digits again, and not to read them."""

    salt: bytes
    length: int
    checksum: int  # one byte
    digest: bytes
    key_id: str = ""  # since format 3: which secret keys the checksum and the digest


class Correction(Struct, frozen=True, omit_defaults=True, tag="correction"):
    """An operator's word on the evidence itself.

    `void` covers the `runs` of `job`. With `until`, it also covers a period of that job's events, or of the
    DatasetEvents of `datasets`. `unlink` parts two `datasets`. `settle` marks rejections and gaps as dealt with,
    and `reverse` takes back other corrections: both name theirs in `targets`. `redact` keeps the `removed` text
    out for good, and stands in the first record of the log.
    """

    time: int
    action: Literal[CorrectionAction, "confirm", "redact"]
    id: str
    by: str
    reason: str
    job: str = ""
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None
    targets: tuple[str, ...] = ()
    verified: bool = False
    removed: HashedText | None = None
    needs_confirmation: bool = False  # since format 3: it stands only once a `confirm` has it among its `targets`


class PolicyChange(Struct, frozen=True, tag="policy"):
    """The policy by which the leading monitor judges from this time on."""

    time: int
    document: str  # as JSON, without its defaults


class SignOff(Struct, frozen=True, omit_defaults=True, tag="sign_off"):
    """A person's word that the Art. 30 record, or a request's dossier, is right as it stood."""

    time: int
    hash: str  # of the statement
    by: str
    reason: str
    statement: str  # as JSON, so that a later change can be named
    verified: bool = False
    erasure: str = ""  # since format 3: the request, if it is a dossier


class SignOffReview(Struct, frozen=True, tag="review"):
    """What the leading monitor found when it held the Art. 30 record against its sign-offs."""

    time: int
    after: int  # the time of the last signature that it knew
    state: Literal["unsigned", "awaits_confirmation", "signed", "outdated", "expired", "partial"]


OperatorsFact = ErasureCommand | AlertCommand | Correction | SignOff


class Submission(Struct, frozen=True, tag="submission"):
    """The facts of one action of an operator, which count all or not at all. Only the first with a key counts."""

    time: int
    key: str  # a hash of the idempotency key, and of what was asked under it
    facts: tuple[OperatorsFact, ...]


class Respelling(Struct, frozen=True, tag="respelling"):
    """A dataset that an earlier release spelled otherwise. The acks and silences of that time name it so."""

    former: str
    name: str


class Piece(Struct, frozen=True, tag="piece"):
    """A slice of a record that was too large for Kafka. Nothing counts until all its pieces are there."""

    id: str
    index: int
    count: int
    data: bytes


OtherFact = (
    Blob
    | DatasetFact
    | Rejection
    | Retry
    | Gap
    | OperatorsFact
    | Submission
    | TicketUpdate
    | PolicyChange
    | SignOffReview
    | Respelling
    | Piece
)
Fact = JobFact | OtherFact
#: A view of an earlier moment leaves these out. All other facts count for any moment.
DatedFact = JobFact | DatasetFact | ErasureCommand | AlertCommand | PolicyChange | SignOff | SignOffReview


def unwrapped(fact: Fact) -> tuple[Fact, ...]:
    """Return the facts of a submission, or else the fact itself."""
    return fact.facts if isinstance(fact, Submission) else (fact,)


def is_after(fact: Fact, moment: int) -> bool:
    """Tell whether a view of that moment leaves the fact out."""
    if isinstance(fact, Submission):
        return all(is_after(one, moment) for one in fact.facts)
    return isinstance(fact, DatedFact) and fact.time > moment
