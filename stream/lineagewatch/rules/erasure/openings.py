"""Finds what opens an erasure, and keeps each request's evidence up to date."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events import marks
from lineagewatch.events.facts import DatasetFact, ErasureCommand
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.requests import ErasureRun, OpenedBy, ProbeResult, Request, assemble
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.folders import folders_above
from lineagewatch.state.records import NO_JOB, ErasureClaim, RunRecord, Sighting, Status
from lineagewatch.state.timeline import BEGINNING, Tick, first_tick, time_of
from lineagewatch.state.wiring import OutputEdge

# What evidence comes from: ("run", job, run id), ("dataset", name, ""), ("operator", request id, "")
# or ("probe", request id, "").
EvidenceKey = tuple[str, str, str]
RequestEvidence = list[tuple[str, ErasureRun]]


def _empties(edge: OutputEdge) -> bool:
    emptying = marks.TRUNCATE in edge.marks or (edge.drops and marks.DROP in edge.marks)
    return emptying and edge.whole and marks.KEEPS_ROWS not in edge.marks


class Openings:
    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._graph = histories.graph
        self._store = histories.graph.store
        self._policy = histories.policy
        self._evidence: dict[str, dict[EvidenceKey, list[ErasureRun]]] = {}
        self._requests_of: dict[EvidenceKey, set[str]] = {}
        self._sources_naming: dict[str, set[EvidenceKey]] = {}
        self._commands: dict[str, list[ErasureCommand]] = {}
        self._probes: dict[str, list[ProbeResult]] = {}
        #: The runs of the policy's erasure jobs that name no output, and so open nothing. By job and run id.
        self.runs_without_datasets: dict[tuple[str, str], Sighting] = {}
        self._emptied: set[str] = set()
        self._changed: set[str] = set()

    def find_all(self) -> set[str]:
        """Search the whole store, and return the ids of all requests."""
        jobs = filter(self._histories.is_erasure_job, self._store.jobs)
        for runs in (self._store.erasing_runs(), *map(self._store.runs_of, jobs)):
            for run in runs:
                self._set(("run", run.job, run.id), self._of_run(run))
        self._emptied = {
            edge.dataset for wiring in self._graph.wirings().values() for edge in wiring.feeds if _empties(edge)
        }
        self._note_probes(chain.from_iterable(self._store.observations.values()))
        return self._review({("dataset", name, "") for name in self._emptied}, self._store.notices.values())

    def notice(self, update: Update, written: set[str], redefined: set[str]) -> set[str]:
        """Return the ids whose evidence changed. `redefined` datasets have another name, wiring or profile."""
        changes = update.changes
        for before, run in changes.runs:
            if run and not run.declared:
                if run.erasures or self._histories.is_erasure_job(run.job):
                    self._set(("run", run.job, run.id), self._of_run(run))
                self._emptied.update(edge.dataset for edge in self._graph.wiring(run.shape).feeds if _empties(edge))
            elif before and not run:
                self._set(("run", before.job, before.id), [])
                self.runs_without_datasets.pop((before.job, before.id), None)
        self._emptied.update(name for name in redefined if any(map(_empties, self._graph.feeds_into(name))))
        # A file that turns out to be older than the erasure of its folder was erased with it.
        paths = (path for name in update.restated for path in self._graph.aliases.names(name))
        folders = {self._graph.resolve(folder) for path in paths for folder in folders_above(path)}
        sources = {source for name in redefined | folders for source in self._sources_naming.get(name, ())}
        sources.update(("dataset", name, "") for name in (written | redefined | folders) & self._emptied)
        self._note_probes(changes.observations)
        return self._review(sources, changes.notices)

    def request(self, request_id: str) -> Request | None:
        evidence = (erasing for found in self._evidence.get(request_id, {}).values() for erasing in found)
        probes = {
            replace(probe, dataset=self._graph.resolve(probe.dataset)) for probe in self._probes.get(request_id, ())
        }
        self._depends(("probe", request_id, ""), (probe.dataset for probe in probes))
        commands = self._commands.get(request_id, ())
        return assemble(request_id, evidence, commands, probes, self._policy.policy.timezone)

    def _note_probes(self, observations: Iterable[DatasetFact]) -> None:
        for fact in observations:
            for count in fact.probe.counts if fact.probe else ():
                started = min(fact.probe.started, fact.time) if fact.probe else fact.time
                result = ProbeResult(started, fact.time, fact.dataset.name, count.rows)
                self._probes.setdefault(count.request, []).append(result)
                self._changed.add(count.request)

    def _review(self, sources: set[EvidenceKey], notices: Iterable[object]) -> set[str]:
        for command in notices:
            if isinstance(command, ErasureCommand):
                self._commands.setdefault(command.id, []).append(command)
                self._changed.add(command.id)
                sources.add(("operator", command.id, ""))
        for source in sources:
            kind, name, run_id = source
            if kind == "dataset":
                self._set(source, list(self._of_dataset(name)))
            elif kind == "probe":
                self._changed.add(name)
            elif kind == "operator":
                self._set(source, list(self._of_operator(name)))
            elif run := self._store.run(name, run_id):
                self._set(source, self._of_run(run))
        changed, self._changed = self._changed, set()
        return changed

    def _set(self, source: EvidenceKey, evidence: RequestEvidence) -> None:
        by_request: dict[str, list[ErasureRun]] = {}
        for request_id, erasing in evidence:
            by_request.setdefault(request_id, []).append(erasing)
        for request_id in self._requests_of.pop(source, set()) - by_request.keys():
            del self._evidence[request_id][source]
            self._changed.add(request_id)
        for request_id, erasings in by_request.items():
            self._requests_of.setdefault(source, set()).add(request_id)
            known = self._evidence.setdefault(request_id, {})
            if known.get(source) != erasings:
                known[source] = erasings
                self._changed.add(request_id)

    def _depends(self, source: EvidenceKey, datasets: Iterable[str]) -> None:
        for name in datasets:
            self._sources_naming.setdefault(name, set()).add(source)

    def _with_files(self, erasing: ErasureRun) -> ErasureRun:
        """Add the files that were in its folders by then."""
        graph, folders = self._graph, set(erasing.datasets)
        if erasing.run:  # A partition or a glob names only some of the files.
            folders -= {edge.dataset for edge in graph.wiring(erasing.shape).feeds if marks.PARTIAL in edge.marks}
        inside = {name for folder in folders for name in graph.files_in(folder)}.difference(erasing.datasets)
        files = {name for name in inside if (seen := graph.first_seen(name)) and seen.time <= erasing.end}
        if not files:
            return erasing
        return replace(erasing, datasets=tuple(sorted(files.union(erasing.datasets))), files=tuple(sorted(files)))

    def _erasing(
        self, run: RunRecord, opened_by: OpenedBy, datasets: Iterable[str], times: Iterable[int] = ()
    ) -> ErasureRun:
        erased = tuple(sorted(set(datasets)))
        erasing = ErasureRun(
            start=run.start if run.start >= PLAUSIBLE_SINCE else run.end,
            end=run.end,
            job=run.job,
            run=run.id,
            opened_by=opened_by,
            datasets=erased,
            status=run.status,
            opens=any(not self._histories.profiles[name].settings.ignore for name in erased),
            requested_at=tuple(sorted(times)),
            shape=run.shape,
        )
        return self._with_files(erasing)

    def _of_run(self, run: RunRecord) -> RequestEvidence:
        # By its own events: a child run may say more exactly what fed an output, but not that it was no erasure.
        wiring = self._graph.wiring(run.reported_shape)
        self._depends(("run", run.job, run.id), wiring.datasets)
        attempts = [attempt for attempt in self._store.attempts(run) if attempt.end >= PLAUSIBLE_SINCE]
        if not run.erasures:
            outputs = [edge.dataset for edge in wiring.feeds]
            erased = [name for name in outputs if name in wiring.reads] or outputs
            self.runs_without_datasets.pop((run.job, run.id), None)
            if not erased:
                self.runs_without_datasets[run.job, run.id] = Sighting(run.start, run.job, run.id)
            request_id = run.parents[0].run if run.parents else run.id
            return [(request_id, self._erasing(attempt, "erasure_job", erased)) for attempt in attempts]
        self.runs_without_datasets.pop((run.job, run.id), None)
        claims: dict[str, list[ErasureClaim]] = {}
        for claim in run.erasures:
            claims.setdefault(claim.request, []).append(claim)
        evidence = []
        for request_id, entries in claims.items():
            datasets = [self._graph.resolve(claim.dataset) for claim in entries]
            times = [time for claim in entries for time in claim.requested_at]
            evidence += [(request_id, self._erasing(attempt, "facet", datasets, times)) for attempt in attempts]
        return evidence

    def _of_operator(self, request_id: str) -> Iterator[tuple[str, ErasureRun]]:
        commands, resolve = self._commands[request_id], self._graph.resolve
        self._depends(("operator", request_id, ""), (resolve(name) for one in commands for name in one.datasets))
        withdrawn = max((one.time for one in commands if one.action == "withdraw"), default=BEGINNING)
        for command in commands:
            if command.action not in ("open", "attest"):
                continue
            datasets = set(map(resolve, command.datasets))
            for later in commands:
                if command.action == "attest" and later.action == "retract" and later.time >= command.time:
                    datasets.difference_update(map(resolve, later.datasets))
            if not datasets:
                continue
            at = command.time if command.at is None else command.at
            times = () if command.requested_at is None else (command.requested_at,)
            # What was declared of a request that was then withdrawn must not clear anything if the id comes back.
            status = Status.FAILED if command.time <= withdrawn else Status.COMPLETED
            erasing = ErasureRun(
                start=at,
                end=at,
                job=NO_JOB,
                run="",
                opened_by="operator",
                datasets=tuple(sorted(datasets)),
                status=status,
                requested_at=times,
            )
            yield request_id, self._with_files(erasing)

    def _of_dataset(self, dataset: str) -> Iterator[tuple[str, ErasureRun]]:
        profile = self._histories.profiles[dataset]
        if dataset not in self._graph or profile.settings.ignore:
            return
        named = bool(self._policy.erasure_datasets.matching(self._graph.aliases.names(dataset)))
        if not named and (profile.temporary or not profile.was_personal or profile.not_personal):
            return
        histories = self._histories.reported(dataset)
        emptying = [history for history in histories if history.completed and _empties(history.edge)]
        spans = [
            (start, end, history)
            for history in emptying
            for start, end in zip(history.recorded.starts[: None if named else 1], history.recorded.ends, strict=False)
        ]
        if not named and spans:
            first = min(one[:2] for one in spans)
            spans = [one for one in spans if one[:2] == first and self._ends_a_source(one[2], first[1], histories)]
        for start, end, history in dict.fromkeys(spans):
            # A run that says which erasure it belongs to opens no second one.
            if history.edge.job == NO_JOB or self._histories.is_erasure_job(history.edge.job):
                continue
            if marks.ERASURE in history.edge.marks or time_of(end) < PLAUSIBLE_SINCE:
                continue
            doubted = history.mode in (Mode.UNKNOWN, Mode.PERHAPS_DROP) and marks.DOUBTED in history.edge.marks
            for run in self._store.runs_at(history.edge.shape, Status.COMPLETED, start, end):
                erasing = self._erasing(run, "erasure_dataset" if named else "source_emptied", [dataset])
                yield run.id, replace(erasing, doubted=doubted or history.mode is Mode.APPEND)

    def _ends_a_source(self, emptying: WriteHistory, end: Tick, histories: list[WriteHistory]) -> bool:
        """Tell whether the run read nothing, nothing was derived into the dataset, and no load soon followed."""
        dataset = emptying.edge.dataset
        if set(self._graph.wiring(emptying.edge.shape).reads) - {dataset}:
            return False
        # The last tick of that microsecond, so that a load exactly `warn_after` later still counts.
        window = first_tick(time_of(end) + self._policy.policy.erasure.warn_after + 1)
        for history in histories:
            timeline = history.timeline
            if timeline.starts[0] <= end and set(history.edge.inputs) - {dataset}:
                return False
            loads = not history.edge.drops and marks.ALTER not in history.edge.marks
            if loads and history.status not in (Status.FAILED, Status.DECLARED):
                following = bisect_left(timeline.reach, end + 1)
                if following < len(timeline) and timeline.starts[following] < window:
                    return False
        return True
