"""Merges what the events of one batch say about datasets."""

from msgspec import msgpack

from lineagewatch.events import marks
from lineagewatch.events.facts import DatasetFact, JobFact, Mention
from lineagewatch.events.sql.words import is_unplaced
from lineagewatch.state import keys, merge
from lineagewatch.state.changes import Changes, encode
from lineagewatch.state.database import PendingWrites
from lineagewatch.state.inspections import InspectionSummary, Purge
from lineagewatch.state.merge import add_lineage, add_tags
from lineagewatch.state.probes import NamedProbes
from lineagewatch.state.records import DatasetRecord, RunRecord, Shape, Sighting, VersionUse
from lineagewatch.state.store import Store


class DatasetBatch:
    """Changes the datasets' records in memory, and adds them to the batch's writes at `commit`."""

    def __init__(self, store: Store, entries: PendingWrites, changes: Changes) -> None:
        self.store = store
        self.entries = entries
        self.changes = changes
        self._probes: dict[str, NamedProbes] = {}  # The store's cache must not drop them before they are written.
        # By dataset and version.
        self._first_seen: dict[tuple[str, str], int] = {}
        self._last_read: dict[tuple[str, str], int] = {}

    def add_inputs_and_outputs(self, fact: JobFact) -> None:
        seen = Sighting(fact.time, fact.job, fact.run)
        erased = {said.name for said in fact.outputs if said.erasures}
        copies = len(erased) < len(fact.outputs)
        for said in fact.inputs:
            self.add_mention(said, seen, is_writer=False, witness=said.name not in erased or copies)
        for said in fact.outputs:
            self.add_mention(said, seen, is_writer=True, witness=not said.erasures)

    def add_mention(self, said: Mention, seen: Sighting, is_writer: bool, witness: bool = True) -> None:
        if is_unplaced(name := said.name):
            return
        record = self.store.datasets.own(name, DatasetRecord)
        self.changes.mentioned.add(name)
        if seen.job or said.tags is not None or said.type or said.owners or said.schema or said.columns:
            self.changes.described.add(name)
        if merge.add_mention(record, said, seen, is_writer, witness):
            self.changes.datasets.add(name)
        if said.links and merge.add_links(record, said, seen.time):
            self.changes.linked.add(name)
            for link in said.links:  # It is a dataset of its own if the link does not join it.
                self.store.datasets.setdefault(link.name, DatasetRecord())
                self.changes.mentioned.add(link.name)
                self.changes.datasets.add(link.name)
        if said.tags and add_tags(record, said.tags, seen.time):
            self.changes.datasets.add(name)
        if said.columns:
            is_news = add_lineage(record, said.columns, seen)
            (self.changes.relineaged if is_news else self.changes.lineage_repeated).add(name)
        if said.previous:
            self.add_mention(Mention(said.previous), seen, is_writer=False)
        for source in said.stated_inputs or ():
            self.add_mention(Mention(source), seen, is_writer=False)

    def add_placed(self, placed: Shape, reported: Shape, run: RunRecord) -> None:
        """Add the datasets that a run filled by a statement, without naming them."""
        for write in set(placed.writes).difference(reported.writes):
            if marks.MOVED not in write.marks:
                for time in (run.start, run.last_event):
                    self.add_mention(Mention(write.dataset), Sighting(time, run.job, run.id), is_writer=True)

    def add_version(self, said: Mention, time: int, is_read: bool) -> None:
        """Add that an event gave this version of the dataset."""
        key = (said.name, said.version)
        if time < self._first_seen.setdefault(key, time):
            self._first_seen[key] = time
        if is_read and time > self._last_read.setdefault(key, time):
            self._last_read[key] = time

    def _write_version(self, name: str, version: str, use: VersionUse) -> None:
        self.changes.versions.setdefault(name, {})[version] = use.first_seen
        key = keys.versions(name) + version.encode()
        if (stored := self.entries.read(key)) is not None:
            use = merge.join_version_uses(use, msgpack.decode(stored, type=VersionUse))
        self.entries[key] = encode(use)
        if name in self.store.cached_versions:
            self.store.cached_versions.own(name)[version] = use

    def add_observations(self, fact: DatasetFact) -> None:
        name, store, changes = fact.dataset.name, self.store, self.changes
        if fact.inspection:
            summary = store.inspections.own(name, InspectionSummary)
            if inspected := summary.add(name, fact.time, fact.inspection, self.entries):
                changes.inspections.append(inspected)
        if fact.purged_before is not None:
            purge = Purge(fact.time, fact.purged_before)
            if store.inspections.own(name, InspectionSummary).add_purge(name, purge, self.entries):
                changes.purges.append((name, purge))
        if fact.probe and fact.probe.counts:
            if name not in self._probes:
                self._probes[name] = store.probes(name)
            if probed := self._probes[name].add(fact.time, fact.probe, self.entries):
                changes.probes.append(probed)

    def commit(self) -> None:
        self.store.cached_probes.update(self._probes)
        for (name, version), time in self._first_seen.items():
            if not is_unplaced(name):
                self._write_version(name, version, VersionUse(time, self._last_read.get((name, version))))
        for name in self.changes.mentioned:
            self.entries[keys.DATASET + name.encode()] = encode(self.store.datasets[name])
