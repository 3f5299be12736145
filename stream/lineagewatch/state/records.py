"""What the store keeps of datasets, jobs and runs.

Every field only ever takes a minimum, a maximum or a union, so neither order nor repeats matter.
This is a stored format: see STORE_VERSION. What each event makes is a Struct, which is far quicker than a NamedTuple.
"""

from copy import copy
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple

from lineagewatch.events.facts import JobFact, Parent, Symlink, Tag

# The job of what a DatasetEvent did. It has no record of its own.
NO_JOB = ""


class Sighting(NamedTuple):
    """The event or run that shows something. The job and the run are empty where there is none."""

    time: int
    job: str
    run: str


class TagStatement(NamedTuple):
    """A `tags` facet, and the event that sent it."""

    time: int
    weight: int  # At the same time, personal beats classified, which beats neither.
    tags: tuple[Tag, ...]
    job: str
    run: str


class Statement(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A run's purpose or legal basis."""

    rank: int  # A `processing` facet beats a tag.
    time: int
    value: str


class TypeStatement(NamedTuple):
    time: int
    from_writer: bool
    value: str


class Ownership(NamedTuple):
    time: int
    names: tuple[str, ...]


class SchemaStatement(NamedTuple):
    from_writer: bool
    time: int
    blob: str


class ColumnLineageStatement(NamedTuple):
    time: int
    blob: str


class LineageUse(NamedTuple):
    """The first and the last event that gave one column lineage for a dataset."""

    first: Sighting
    last: Sighting


class ColumnTags(NamedTuple):
    """The tags that one event gave to one column."""

    time: int
    personal: bool  # At the same time, personal wins.
    tags: tuple[Tag, ...]


class JobPurpose(NamedTuple):
    time: int
    purpose: str
    legal_basis: str
    run: str  # empty for a JobEvent


class ErasureClaim(NamedTuple):
    """A run's word that it erased one request's data from one dataset."""

    request: str
    dataset: str
    requested_at: tuple[int, ...]  # empty if it was not given


class DatasetNote(Struct, array_like=True, frozen=True, order=True, gc=False):
    kind: str  # input_version, output_version, or assertions (whose value is a blob id)
    dataset: str
    value: str


class Period(NamedTuple):
    first: int
    last: int


class Transition(IntEnum):
    START = 0
    COMPLETE = 1
    FAIL = 2


class Milestone(Struct, array_like=True, frozen=True, order=True, gc=False):
    """An event that starts or ends an attempt of a run."""

    time: int
    transition: Transition
    claims: int  # how much it said of the outputs: see `runs.count_claims`


class VersionUse(NamedTuple):
    """When one version of a dataset was first reported, and last reported as an input."""

    first_seen: int
    last_read: int | None


class Status(IntEnum):
    COMPLETED = 0
    FAILED = 1
    UNFINISHED = 2
    DECLARED = 3  # no run at all: the edges of a JobEvent


class DatasetRecord(Struct, array_like=True, gc=False):
    """What events said under one name. `Graph.record` joins the aliases."""

    first_seen: Sighting | None = None
    last_seen: int | None = None
    last_write: Sighting | None = None  # An erasure does not count: its job does not own the dataset.
    writer_tags: TagStatement | None = None
    reader_tags: TagStatement | None = None  # the latest that classifies
    first_writer_tags: int | None = None
    first_reader_tags: int | None = None
    writer_classified: bool = False
    was_personal: bool = False
    type: TypeStatement | None = None
    owners: Ownership | None = None
    schema: SchemaStatement | None = None
    links: tuple[Symlink, ...] = ()
    columns: dict[str, ColumnLineageStatement] | None = None  # by writing job
    link_periods: dict[str, Period] | None = None  # by the other name: when events gave the link
    table_format: str = ""
    named: bool = False  # by something other than the announcement of an erasure
    written: bool = False  # a run, an erasure or a DatasetEvent gave it as an output
    shown_to_exist: bool = False  # it was read, or there is other evidence that a dbt test stores it
    lineage_uses: dict[str, LineageUse] | None = None  # by blob: every column lineage that it ever had
    column_tags: dict[str, ColumnTags] | None = None  # the latest for each column and set of keys
    reader_labels: TagStatement | None = None  # a reader's latest that classifies nothing, unless a policy maps it
    labels: tuple[Tag, ...] = ()  # all that it ever had and a policy may map to personal data, without their columns

    def __copy__(self) -> "DatasetRecord":
        return DatasetRecord(*(copy(value) if type(value) is dict else value for value in astuple(self)))  # type: ignore[arg-type]


class JobRecord(Struct, array_like=True, gc=False):
    number: int
    first_seen: int
    last_seen: int
    has_runs: bool = False
    owners: Ownership | None = None
    first_purpose: int | None = None  # the earliest start of a run that stated one itself
    last_purpose: JobPurpose | None = None
    parents: tuple[str, ...] = ()
    declarations: tuple[str, ...] = ()  # ids of the stand-in runs, while the job has no real one
    placeholder: bool = False  # the name stands in for jobs whose own was not known yet


class Write(Struct, array_like=True, frozen=True, gc=False):
    dataset: str
    marks: tuple[str, ...]
    column_inputs: tuple[str, ...]
    stated_inputs: tuple[str, ...] | None
    previous: tuple[str, ...]


class Shape(Struct, array_like=True, frozen=True, gc=False, cache_hash=True):
    """What a run read and wrote, and how. Most runs of a job share one."""

    job: str
    inputs: tuple[str, ...]
    writes: tuple[Write, ...]
    streaming: bool
    full_refresh: bool
    past_inputs: tuple[str, ...] = ()  # those of which it read an older state
    reads_versions: bool = False  # it says which version of an input it read


class RunRecord(Struct, array_like=True, gc=False):
    """One job under one run id. It starts with its first attempt, and has the outcome of its last."""

    job: str
    id: str
    shape: int
    start: int
    last_event: int
    completed_at: int | None = None
    failed: bool = False
    declared: bool = False
    purpose: Statement | None = None
    legal_basis: Statement | None = None
    parents: tuple[Parent, ...] = ()  # more than one only if its events disagree
    erasures: tuple[ErasureClaim, ...] = ()
    notes: tuple[tuple[str, str], ...] = ()  # see JobFact.notes
    dataset_notes: tuple[DatasetNote, ...] = ()
    milestones: tuple[Milestone, ...] = ()
    reported_shape: int = -1  # by its own events. `shape` has what child runs say, and the tables placed.
    first_midway: int | None = None  # its earliest RUNNING or OTHER event

    @property
    def status(self) -> Status:
        if self.failed:
            return Status.FAILED
        if self.completed_at is not None:
            return Status.COMPLETED
        return Status.DECLARED if self.declared else Status.UNFINISHED

    @property
    def end(self) -> int:
        return self.last_event if self.failed or self.completed_at is None else self.completed_at


class ScratchStep(NamedTuple):
    """What one statement of a dbt model did to one of its scratch tables."""

    time: int
    statement: int  # its number
    table: str  # unplaced
    marks: tuple[str, ...]


class RunFamily(Struct, array_like=True, gc=False):
    """What is known under one run id, whatever the job."""

    jobs: tuple[str, ...] = ()  # those that have a run with this id, placeholders aside
    placeholder_events: tuple[JobFact, ...] = ()
    child_shapes: tuple[int, ...] = ()  # of the child runs that say what fed an output
    marks_from_children: tuple[str, ...] = ()
    scratch_steps: tuple[ScratchStep, ...] = ()


class Totals(Struct):
    """Counts of what was applied. An event that was delivered twice counts twice, here and nowhere else."""

    accepted: int = 0
    rejected: int = 0
    left_out: int = 0  # dated after the moment that the store was built for
    skipped_facets: dict[str, int] = field(default_factory=dict)
    implausible: int = 0  # accepted, with a time that cannot be right
    voided: dict[str, int] = field(default_factory=dict)  # by the id of each void that covers them
    settled_rejects: int = 0
    outdated: bool = False  # it holds events that were applied under other corrections, and must be rebuilt
    first_event: int | None = None
    last_event: int | None = None
