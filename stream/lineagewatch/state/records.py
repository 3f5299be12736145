"""What the store keeps of datasets, jobs and runs.

Every field only ever takes a minimum, a maximum or a union, so neither order nor repeats matter.
This is a stored format: see STORE_VERSION.
"""

from enum import IntEnum

from msgspec import Struct, field

from lineagewatch.events.facts import Tag

# The job of what a DatasetEvent did. It has no record of its own.
NO_JOB = ""

# Time, job and run id.
Sighting = tuple[int, str, str]
# Time, weight (personal beats classified beats neither, at the same time), the tags, job and run id.
TagStatement = tuple[int, int, tuple[Tag, ...], str, str]
# Rank of the source (a `processing` facet beats a tag), time and value.
Statement = tuple[int, int, str]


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
    type: tuple[int, bool, str] | None = None  # time, whether a run's output said it, value
    owners: tuple[int, tuple[str, ...]] | None = None
    schema: tuple[bool, int, str] | None = None  # whether a writer said it, time, blob id
    links: tuple[tuple[str, str], ...] = ()
    columns: dict[str, tuple[int, str]] | None = None  # by writing job: time and blob id of its column lineage


class JobRecord(Struct, array_like=True, gc=False):
    number: int
    first_seen: int
    last_seen: int
    has_runs: bool = False
    owners: tuple[int, tuple[str, ...]] | None = None
    first_purpose: int | None = None  # the earliest start of a run that stated one itself
    last_purpose: tuple[int, str, str, str] | None = None  # time, purpose, basis, run id ("" for a JobEvent)
    parents: tuple[str, ...] = ()
    declarations: tuple[str, ...] = ()  # ids of the stand-in runs, while the job has no real one


class Write(Struct, array_like=True, frozen=True, gc=False):
    dataset: str
    marks: tuple[str, ...]
    column_inputs: tuple[str, ...]
    stated_inputs: tuple[str, ...] | None
    previous: tuple[str, ...]


class Shape(Struct, array_like=True, frozen=True, gc=False):
    """What a run read and wrote, and how. Most runs of a job share one."""

    job: str
    inputs: tuple[str, ...]
    writes: tuple[Write, ...]
    streaming: bool
    full_refresh: bool


class RunRecord(Struct, array_like=True, gc=False):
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
    parents: tuple[tuple[str, str], ...] = ()  # job and run id; more than one only if its events disagree
    erasures: tuple[tuple[str, str, tuple[int, ...]], ...] = ()  # request id, dataset, request time if given
    notes: tuple[tuple[str, str], ...] = ()  # see JobFact.notes
    # Kind, dataset and value. The kinds: input_version, output_version, and assertions (a blob id).
    dataset_notes: tuple[tuple[str, str, str], ...] = ()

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


class Totals(Struct):
    """Counts of what was folded. An event that was delivered twice counts twice, here and nowhere else."""

    accepted: int = 0
    rejected: int = 0
    left_out: int = 0  # dated after the moment that the store was built for
    skipped_facets: dict[str, int] = field(default_factory=dict)
    first_event: int | None = None
    last_event: int | None = None
