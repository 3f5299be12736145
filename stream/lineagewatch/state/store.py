"""What the facts add up to. Datasets, jobs and shapes are also held in memory. What grows with age is only on disk."""

from collections.abc import Iterator
from copy import copy, deepcopy
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import msgspec
from cachetools import LRUCache
from msgspec import msgpack

from lineagewatch.events.corrections import Corrections
from lineagewatch.events.facts import (
    AlertCommand,
    Correction,
    ErasureCommand,
    Gap,
    Parent,
    PolicyChange,
    Rejection,
    Respelling,
    SignOff,
    SignOffReview,
    TicketUpdate,
)
from lineagewatch.policy.model import FoldSettings
from lineagewatch.policy.patterns import Folding
from lineagewatch.state import keys
from lineagewatch.state.cow import CowCache, CowDict
from lineagewatch.state.database import CorruptStore, Database, Entries, StoreError
from lineagewatch.state.inspections import InspectionSummary
from lineagewatch.state.packing import Packing, read_timeline
from lineagewatch.state.probes import NamedProbes
from lineagewatch.state.records import (
    NO_JOB,
    DatasetRecord,
    JobRecord,
    RunFamily,
    RunRecord,
    Shape,
    Status,
    Totals,
    VersionUse,
)
from lineagewatch.state.runs import attempts_of
from lineagewatch.state.searches import Shelves, load_journals
from lineagewatch.state.timeline import Tick, Timeline, span

#: What is said of one request.
Word = ErasureCommand | TicketUpdate
CommandOrGap = Word | AlertCommand | Gap | PolicyChange | SignOff | SignOffReview | Respelling

_read_run = msgpack.Decoder(RunRecord).decode
_read_word = msgpack.Decoder(Word).decode
_read_family = msgpack.Decoder(RunFamily).decode
_MAX_CACHED_SPANS, _MAX_CACHED_ANSWERS = 4_000_000, 1_000_000


def _cached_size(timeline: Timeline) -> int:
    return min(len(timeline) + 1, _MAX_CACHED_SPANS)


def _cache_of_probes() -> LRUCache[str, NamedProbes]:
    return LRUCache(_MAX_CACHED_ANSWERS, lambda probes: min(probes.size + 1, _MAX_CACHED_ANSWERS))


class RecordedPolicy(NamedTuple):
    """A `PolicyChange` whose document is read when it is asked for."""

    time: int
    key: bytes
    database: Database

    def read(self) -> str:
        return (self.database.get(keys.POLICY + self.key) or b"").decode()


class Store:
    """Holds what the facts add up to, for one thread at a time.

    After a StoreError from a write, memory is ahead of the disk: open it anew.
    """

    def __init__(self, path: Path, durable: bool = True) -> None:
        """Open the store, which must be new or of today's format: see `migration.migrate`."""
        self.database = Database(path, durable)
        self.timelines = CowCache[tuple[int, Status], Timeline](_MAX_CACHED_SPANS, _cached_size)
        self.cached_probes = _cache_of_probes()
        self._caches_lock = Lock()  # Many threads read a frozen store, and even a hit changes the cache.
        self.known_blobs: set[str] = set()  # some of those on disk, to spare the look-up
        self.cached_versions: CowDict[str, dict[str, VersionUse]] = CowDict()
        try:
            self._load()
        except BaseException as error:
            self.database.close()
            if isinstance(error, msgspec.DecodeError):
                raise CorruptStore(f"the store in {path} is damaged: {error}") from None
            raise

    def _load(self) -> None:
        version = self.meta("version")
        if version is None:
            self.set_meta("version", keys.STORE_VERSION)
        elif version != keys.STORE_VERSION:
            raise StoreError(
                f"the store in {self.database.path} has format {version}, and this release reads format "
                f"{keys.STORE_VERSION}: upgrade Lineagewatch, or use an empty data directory"
            )
        #: The next offset to read from the facts topic.
        self.offset: int = self.meta("offset") or 0
        self.folding = Folding(FoldSettings.model_validate(self.meta("fold")))
        self.totals = msgspec.convert(self.meta("totals") or {}, Totals)
        self.datasets: CowDict[str, DatasetRecord] = CowDict(
            (name.decode(), record) for name, record in self.database.read(keys.DATASET, DatasetRecord)
        )
        self.jobs: CowDict[str, JobRecord] = CowDict(
            (name.decode(), job) for name, job in self.database.read(keys.JOB, JobRecord)
        )
        self.shapes: list[Shape] = [shape for _, shape in self.database.read(keys.SHAPE, Shape)]
        self.shape_numbers = {shape: number for number, shape in enumerate(self.shapes)}
        #: For each shape, how many runs have it, by Status.
        self.shape_runs: CowDict[int, list[int]] = CowDict(
            enumerate(counts for _, counts in self.database.read(keys.SHAPE_RUNS, list[int]))
        )
        self.packing = Packing(self.database)
        #: How many batches have yet to be held against the settled requests. None while no request was settled.
        self.unreviewed: int | None = None
        if self.database.get(keys.SETTLED_BY) is not None:
            self.unreviewed = sum(1 for _ in self.database.scan(keys.UNREVIEWED))
        #: Gaps, changes of the policy and operators' commands, by their keys. For those on a request, see `words`.
        self.notices: dict[bytes, CommandOrGap] = dict(self.database.read(keys.NOTICE, CommandOrGap))
        self.corrections = Corrections(correction for _, correction in self.database.read(keys.CORRECTION, Correction))
        self.inspections: CowDict[str, InspectionSummary] = CowDict(
            (name.decode(), summary) for name, summary in self.database.read(keys.INSPECTED, InspectionSummary)
        )
        self.shelves = Shelves(self.database)
        #: What searches of the data have reported, by the id of their journal. Those that sought nobody are kept
        #: apart, so that no verdict can rest on one.
        self.searches, self.samplings = load_journals(self.shelves)

    def frozen(self) -> Self:
        """Return the store as it is now, to be read by any thread while this one goes on."""
        store = copy(self)
        store.database, store.totals = self.database.frozen(), deepcopy(self.totals)
        store.shapes, store.notices = self.shapes.copy(), self.notices.copy()
        store.timelines, store.cached_probes, store._caches_lock = self.timelines.frozen(), _cache_of_probes(), Lock()
        vars(store).update({name: index.frozen() for name, index in vars(self).items() if isinstance(index, CowDict)})
        store.shelves = Shelves(store.database)
        for journals in (store.searches, store.samplings):
            journals.update({name: journal.over(store.shelves) for name, journal in journals.items()})
        return store

    def fold_by(self, settings: FoldSettings) -> None:
        """Have names folded by these globs. A store that has events under others is outdated from then on."""
        if settings == self.folding.settings:
            return
        if self.offset or self.totals.accepted:
            self.totals.outdated = True
        else:
            self.set_meta("fold", settings.model_dump())
            self.folding = Folding(settings)

    def reviewed(self) -> Entries:
        """Return the writes that put on record that all batches are reviewed."""
        batches, self.unreviewed = self.unreviewed or 0, 0
        return {keys.UNREVIEWED + keys.number(batch): None for batch in range(batches)}

    def forget_settled(self) -> None:
        """Have all requests judged afresh."""
        self.database.write({}, clearing=keys.SETTLED)
        self.unreviewed = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def meta(self, name: str) -> Any:
        value = self.database.get(keys.META + name.encode())
        return None if value is None else msgpack.decode(value)

    def set_meta(self, name: str, value: object) -> None:
        self.database.write({keys.META + name.encode(): msgpack.encode(value)})

    def job_number(self, job: str) -> int:
        return 0 if job == NO_JOB else self.jobs[job].number

    def run(self, job: str, run_id: str) -> RunRecord | None:
        if job != NO_JOB and job not in self.jobs:
            return None
        value = self.database.get(keys.run(self.job_number(job), run_id))
        return None if value is None else _read_run(value)

    def family(self, run_id: str) -> RunFamily:
        value = self.database.get(keys.RUN_FAMILY + run_id.encode())
        return RunFamily() if value is None else _read_family(value)

    def parent(self, parent: Parent) -> RunRecord | None:
        """Return a run's parent. If the job's name does not match, that is the only run with the id."""
        if run := self.run(parent.job, parent.run):
            return run
        jobs = self.family(parent.run).jobs
        return self.run(jobs[0], parent.run) if len(jobs) == 1 else None

    def attempts(self, run: RunRecord) -> list[RunRecord]:
        return attempts_of(run, self.shapes[run.reported_shape])

    def versions(self, dataset: str) -> dict[str, VersionUse]:
        """Return the versions that events gave under this name. Not to be changed."""
        if (versions := self.cached_versions.get(dataset)) is None:
            found = self.database.read(keys.versions(dataset), VersionUse)
            versions = self.cached_versions[dataset] = {version.decode(): use for version, use in found}
        return versions

    def run_starts(self, job: str, until: int | None = None) -> Iterator[tuple[int, str]]:
        """Yield start and id of the job's runs, the last started first."""
        prefix = keys.NEWEST_FIRST + keys.number(self.job_number(job))
        for rest, _ in self.database.scan(prefix, b"" if until is None else keys.backwards(until)):
            yield keys.read_newest_first(rest)

    def runs_of(self, job: str) -> Iterator[RunRecord]:
        """Yield the job's runs, the last started first."""
        return (run for _, run_id in self.run_starts(job) if (run := self.run(job, run_id)))

    def runs(self) -> Iterator[RunRecord]:
        """Yield every run of every job, in no useful order. Stand-ins for JobEvents and DatasetEvents are left out."""
        every = (_read_run(value) for _, value in self.database.scan(keys.RUN))
        return (run for run in every if not run.declared and run.job != NO_JOB)

    def erasing_runs(self) -> Iterator[RunRecord]:
        """Yield the runs that sent the erasure facet."""
        for rest, _ in self.database.scan(keys.ERASING_RUN):
            if value := self.database.get(keys.RUN + rest):
                yield _read_run(value)

    def timeline(self, shape: int, status: Status) -> Timeline:
        """Return the spans of a writing shape's runs. Valid until a batch brings a run with that shape."""
        with self._caches_lock:
            if (timeline := self.timelines.get((shape, status))) is None:
                runs = self.shape_runs[shape][status]
                timeline = self.timelines[shape, status] = read_timeline(self.database, shape, status, runs)
            return timeline

    def probes(self, dataset: str) -> NamedProbes:
        """Return what was counted under this name. Valid until a batch brings another count of it."""
        with self._caches_lock:
            if (probes := self.cached_probes.get(dataset)) is None:
                probes = self.cached_probes[dataset] = NamedProbes(dataset, self.database)
            return probes

    def words(self, request_id: str | None = None) -> Iterator[Word]:
        """Yield the commands on one request and the messages to its ticket, or those of all, request by request."""
        prefix = keys.WORD if request_id is None else keys.named(keys.WORD, request_id)
        return (_read_word(word) for _, word in self.database.scan(prefix))

    def commands(self, request_id: str | None = None) -> Iterator[ErasureCommand]:
        return (word for word in self.words(request_id) if isinstance(word, ErasureCommand))

    def commanded(self) -> set[str]:
        """Return the datasets that those commands name."""
        return {name.decode() for name, _ in self.database.scan(keys.COMMANDED)}

    def runs_at(self, shape: int, status: Status, start: Tick, end: Tick) -> Iterator[RunRecord]:
        """Yield the attempts behind one span of a timeline."""
        job = self.shapes[shape].job
        for rest, _ in self.database.scan(keys.timeline(shape, status) + keys.ticks(start, end)):
            if run := self.run(job, rest.decode()):
                attempts = self.attempts(run)
                yield from (one for one in attempts if span(one.start, one.end, one.status) == (start, end))

    def blob(self, blob_id: str) -> list[list[Any]]:
        """Return the rows of a schema, of column lineage or of assertions: see Blob."""
        rows: list[list[Any]] = msgspec.json.decode(self.database.get(keys.BLOB + blob_id.encode()) or b"[]")
        return rows

    def rejections(self) -> Iterator[Rejection]:
        """Yield the rejected events that nobody has sent again."""
        return (rejection for _, rejection in self.database.read(keys.REJECTION, Rejection))

    def submitted_at(self, key: str) -> int | None:
        """Return the time of the submission that counts for this key."""
        value = self.database.get(keys.SUBMISSION + key.encode())
        return None if value is None else msgpack.decode(value, type=int)

    def policies(self) -> list[RecordedPolicy]:
        """Return the policies on record, the oldest first."""
        changes = sorted((one.time, key) for key, one in self.notices.items() if isinstance(one, PolicyChange))
        return [RecordedPolicy(time, key, self.database) for time, key in changes]

    def gaps(self) -> list[Gap]:
        return sorted((one for one in self.notices.values() if isinstance(one, Gap)), key=lambda gap: gap.time)
