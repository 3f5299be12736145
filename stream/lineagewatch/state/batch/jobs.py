"""Merges the job events of one batch into their jobs, and gives each event to its run."""

from collections.abc import Hashable
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.events.facts import JobFact, Mention
from lineagewatch.state import keys, merge
from lineagewatch.state.batch.datasets import DatasetBatch
from lineagewatch.state.batch.runs import RunBatch
from lineagewatch.state.changes import Changes, digest, encode
from lineagewatch.state.database import PendingWrites
from lineagewatch.state.records import JobRecord
from lineagewatch.state.runs import RunEvidence, dataset_notes, evidence_of
from lineagewatch.state.store import Store

_OF_THE_RUN = ("time", "run", "state", "starts", "midway", "parent", "inputs", "outputs")
_of_the_job = attrgetter(*(name for name in JobFact.__struct_fields__ if name not in _OF_THE_RUN))


class _Group(Struct, gc=False):
    """The events of one batch that differ only in their time, their run, its state and their datasets' versions.

    A record keeps only the earliest and the latest of what is said, so a group's first and last event say all there
    is about its job and its datasets, but for those versions. In a backlog, that spares most of the work.
    """

    first: JobFact
    last: JobFact
    job: JobRecord
    evidence: RunEvidence


class JobBatch:
    """Changes the jobs' records in memory, and adds them to the batch's writes at `commit`."""

    def __init__(
        self, store: Store, entries: PendingWrites, changes: Changes, runs: RunBatch, datasets: DatasetBatch
    ) -> None:
        self.store = store
        self.entries = entries
        self.changes = changes
        self.runs = runs
        self.datasets = datasets
        self._groups: dict[Hashable, _Group] = {}

    def add(self, fact: JobFact) -> None:
        """Give the event to its group, and to its run."""
        inputs = self._take_versions(fact.inputs, fact.time, are_read=True)
        outputs = self._take_versions(fact.outputs, fact.time, are_read=False)
        # A run's word outranks a declaration's, so the two are no repeats of each other.
        key = (_of_the_job(fact), not fact.run, inputs, outputs)
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = _Group(fact, fact, self._record(fact), self._evidence(fact))
        elif (fact.time, fact.run) > (group.last.time, group.last.run):
            group.last = fact
        elif (fact.time, fact.run) < (group.first.time, group.first.run):
            group.first = fact
        evidence = group.evidence
        if inputs is not fact.inputs or outputs is not fact.outputs:
            evidence = replace(evidence, dataset_notes=dataset_notes(fact))
        self._add_run(group.job, fact, evidence)

    def _take_versions(self, mentions: tuple[Mention, ...], time: int, are_read: bool) -> tuple[Mention, ...]:
        """Add the versions to their datasets. Return the mentions with one for all, or else the same tuple."""
        for said in mentions:
            if said.version:
                break
        else:
            return mentions
        general = []
        for said in mentions:
            if said.version:
                self.datasets.add_version(said, time, are_read)
            general.append(replace(said, version="any") if said.version else said)
        return tuple(general)

    def _evidence(self, fact: JobFact) -> RunEvidence:
        """Return it with the store's own object for a known shape, which each run then finds with no comparison."""
        evidence = evidence_of(fact)
        number = self.store.shape_numbers.get(evidence.shape)
        return evidence if number is None else replace(evidence, shape=self.store.shapes[number])

    def merge_groups(self) -> None:
        """Add what the earliest and the latest event of each group say of their job and their datasets."""
        for group in self._groups.values():
            for fact in (group.first,) if group.last is group.first else (group.first, group.last):
                self.datasets.add_inputs_and_outputs(fact)
                self._describe(group.job, fact)

    def _describe(self, job: JobRecord, fact: JobFact) -> None:
        self.changes.jobs.add(fact.job)
        if merge.add_to_job(job, fact):
            self.changes.reowned_jobs.add(fact.job)

    def _add_run(self, job: JobRecord, fact: JobFact, evidence: RunEvidence) -> None:
        """Give the event to its run. An event without one declares the job's edges."""
        if fact.parent and fact.parent.job not in job.parents:
            job.parents = merge.union(job.parents, (fact.parent.job,))
        if not fact.run:
            if not job.has_runs:
                self._declare(job, fact)
        elif fact.placeholder:
            self._add_placeholder_event(job, fact, evidence)
        else:
            self._add_run_event(job, fact, evidence)

    def _record(self, fact: JobFact) -> JobRecord:
        jobs = self.store.jobs
        if fact.job not in jobs:
            jobs[fact.job] = JobRecord(number=len(jobs) + 1, first_seen=fact.time, last_seen=fact.time)
        return jobs.own(fact.job)

    def _add_run_event(self, job: JobRecord, fact: JobFact, evidence: RunEvidence) -> None:
        family = self.runs.family(fact.run)
        run = self.runs.add(fact, evidence, may_be_stored=bool(family.jobs or family.placeholder_events))
        if run.purpose and (job.first_purpose is None or run.start < job.first_purpose):
            job.first_purpose = run.start
        if not job.has_runs:
            self._replace_declarations(job, fact.job)
        if fact.job not in family.jobs:
            self._claim_run_id(fact.job, fact.run)

    def _replace_declarations(self, job: JobRecord, name: str) -> None:
        """Note the job's first real run, which says more than any declaration."""
        for stand_in in job.declarations:
            self.runs.remove(name, stand_in)
        job.has_runs, job.declarations = True, ()

    def _add_placeholder_event(self, job: JobRecord, fact: JobFact, evidence: RunEvidence) -> None:
        """Give the event to the run with its id. Until there is one, the placeholder job keeps it."""
        family = self.runs.change_family(fact.run)
        if fact not in family.placeholder_events:
            family.placeholder_events += (fact,)
        self._replace_declarations(job, fact.job)
        for name in family.jobs:
            self._hand_over(fact, name)
        if not family.jobs:
            self.runs.add(fact, evidence)

    def _claim_run_id(self, job: str, run_id: str) -> None:
        family = self.runs.change_family(run_id)
        family.jobs = merge.union(family.jobs, (job,)) if family.jobs else (job,)
        for event in family.placeholder_events:
            self.runs.remove(event.job, run_id)
            self.changes.jobs.add(event.job)
            self._hand_over(event, job)

    def _hand_over(self, placeholder_event: JobFact, job: str) -> None:
        fact = replace(placeholder_event, job=job, placeholder=False)
        self._describe(record := self._record(fact), fact)
        self._add_run(record, fact, evidence_of(fact))

    def _declare(self, job: JobRecord, fact: JobFact) -> None:
        """Add one stand-in run for each output, so that a second output does not move the first's declaration."""
        parts: list[tuple[Mention, ...]] = [(replace(said, erasures=()),) for said in fact.outputs]
        for outputs in parts or [()]:
            part = JobFact(time=fact.time, job=fact.job, inputs=fact.inputs, outputs=outputs)
            evidence = evidence_of(part)
            stand_in = "\x01" + digest(evidence.shape).hex()  # No real id has a control character.
            run = self.runs.add(replace(part, run=stand_in), evidence)
            run.declared, run.last_event = True, run.start
            job.declarations = merge.union(job.declarations, (stand_in,))

    def commit(self) -> None:
        for name in self.changes.jobs:
            self.entries[keys.JOB + name.encode()] = encode(self.store.jobs[name])
