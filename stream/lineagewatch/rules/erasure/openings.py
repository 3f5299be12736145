"""Finds what opens or adds to a request: announced runs, erasure jobs, emptied sources and operators' words."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events import marks
from lineagewatch.events.facts import ErasureCommand, TicketUpdate
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.counts import Count, first_counts
from lineagewatch.rules.erasure.declarations import History, corrected_names
from lineagewatch.rules.erasure.requests import ErasureRun, OpenedBy, Request, Sought, assemble
from lineagewatch.rules.erasure.searches import Search
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.writes import WriteHistory
from lineagewatch.rules.erasure.sources import is_source
from lineagewatch.rules.erasure.tickets import later_of
from lineagewatch.state.changes import Changes
from lineagewatch.state.cow import CowDict
from lineagewatch.state.folders import folders_above
from lineagewatch.state.graph import Graph
from lineagewatch.state.probes import counted
from lineagewatch.state.records import NO_JOB, ErasureClaim, RunRecord, Sighting, Status
from lineagewatch.state.searches import NO_END
from lineagewatch.state.store import Word
from lineagewatch.state.timeline import Tick, first_tick, time_of
from lineagewatch.state.wiring import OutputEdge

#: Pairs of a request's id and something that was done for it.
RequestEvidence = list[tuple[str, ErasureRun]]

# What evidence comes from: ("run", job, run id), ("dataset", name, ""), ("operator", request id, "")
# or ("probe", request id, "").
EvidenceKey = tuple[str, str, str]

#: The job and the id of each run that belongs to a request.
Runs = frozenset[tuple[str, str]]


class Evidence(NamedTuple):
    runs: Runs
    datasets: set[str]  # all that it names, whether or not they count as erased


def named_by(changes: Changes, histories: Histories) -> dict[str, Runs]:
    """Return the ids to whose evidence a batch may have added, or from which it took. Emptied tables aside."""
    named = dict.fromkeys((one.id for one in changes.notices if isinstance(one, Word)), Runs())
    for ids in (*(one.requests for one in changes.searches), *(one.news + one.repeats for one in changes.probes)):
        named.update(dict.fromkeys(ids, Runs()))
    has_jobs = bool(histories.policy.policy.erasure.jobs)
    for pair in changes.attempts:
        for run in pair:
            if run and (run.erasures or (has_jobs and histories.is_erasure_job(run.job))) and not run.declared:
                for request_id in {claim.request for claim in run.erasures} or {_request_of(run)}:
                    named[request_id] = named.get(request_id, Runs()) | {(run.job, run.id)}
    return named


def _request_of(run: RunRecord) -> str:
    """Return the id that a run of an erasure job stands for."""
    return run.parents[0].run if run.parents else run.id


def evidence_of_run(histories: Histories, run: RunRecord) -> RequestEvidence:
    attempts = [attempt for attempt in histories.graph.store.attempts(run) if attempt.end >= PLAUSIBLE_SINCE]
    if not run.erasures:
        # By its own events: a child run may say more exactly what fed an output, but not that it was no erasure.
        wiring = histories.graph.wiring(run.reported_shape)
        outputs = [edge.dataset for edge in wiring.feeds]
        erased = [name for name in outputs if name in wiring.reads] or outputs
        return [(_request_of(run), erasure_run(histories, attempt, "erasure_job", erased)) for attempt in attempts]
    claims: dict[str, list[ErasureClaim]] = {}
    for claim in run.erasures:
        claims.setdefault(claim.request, []).append(claim)
    evidence = []
    for request_id, entries in claims.items():
        datasets = [histories.graph.resolve(claim.dataset) for claim in entries]
        times = [time for claim in entries for time in claim.requested_at]
        evidence += [(request_id, erasure_run(histories, attempt, "facet", datasets, times)) for attempt in attempts]
    return evidence


def names_no_dataset(graph: Graph, run: RunRecord) -> bool:
    """Tell whether a run of an erasure job has no output, and so opens nothing."""
    return not run.erasures and not graph.wiring(run.reported_shape).feeds


def erasure_run(
    histories: Histories, run: RunRecord, opened_by: OpenedBy, datasets: Iterable[str], times: Iterable[int] = ()
) -> ErasureRun:
    """Return what the run did for a request, given the datasets that it erased and the times that it states."""
    erased = tuple(sorted(set(datasets)))
    erasing = ErasureRun(
        start=run.start if run.start >= PLAUSIBLE_SINCE else run.end,
        end=run.end,
        job=run.job,
        run=run.id,
        opened_by=opened_by,
        datasets=erased,
        status=run.status,
        opens=any(not histories.profiles[name].settings.ignore for name in erased),
        requested_at=tuple(sorted(times)),
        shape=run.shape,
        doubted=any(_names_a_member(histories, run, name) for name in erased),
        on_word=any(marks.DECLARED in write.marks for write in histories.graph.store.shapes[run.reported_shape].writes),
    )
    return with_files(histories.graph, erasing)


def _names_a_member(histories: Histories, run: RunRecord, dataset: str) -> bool:
    """Tell whether the run erased in only one of the datasets that the policy folds into this."""
    edge = histories.graph.edge(run.shape, dataset)
    return bool(edge and marks.PARTIAL in edge.marks and histories.profiles[dataset].folded)


def with_files(graph: Graph, erasing: ErasureRun) -> ErasureRun:
    """Add the files that were in its folders by then."""
    folders = set(erasing.datasets)
    if erasing.run:  # A partition or a glob names only some of the files.
        folders -= {edge.dataset for edge in graph.wiring(erasing.shape).feeds if marks.PARTIAL in edge.marks}
    inside = {name for folder in folders for name in graph.files_in(folder)}.difference(erasing.datasets)
    files = {name for name in inside if (seen := graph.first_seen(name)) and seen.time <= erasing.end}
    if not files:
        return erasing
    return replace(erasing, datasets=tuple(sorted(files.union(erasing.datasets))), files=tuple(sorted(files)))


def attested_erasures(graph: Graph, policy: PolicyIndex, history: History) -> Iterator[ErasureRun]:
    """Yield each opening and attestation that counts, as if it were a run."""
    for word in (one for one in history.attestations if one.counts):
        command, members = word.command, set(filter(graph.store.folding.is_member, word.datasets))
        erasing = ErasureRun(
            start=word.at,
            end=word.at,
            job=NO_JOB,
            run="",
            opened_by="operator",
            datasets=tuple(sorted(word.datasets - members)),
            status=Status.FAILED if word.withdrawn else Status.COMPLETED,
            # Cleaning a copy is no erasure of the person: the data is still where the copy came from.
            opens=command.action == "open" or any(is_source(name, graph, policy) for name in word.datasets),
            requested_at=() if command.requested_at is None else (command.requested_at,),
            doubted=bool(members),
        )
        yield with_files(graph, erasing)


def corrected(erasing: ErasureRun, history: History, histories: Histories) -> ErasureRun:
    """Apply the corrections of what a run named as erased. It then rests on somebody's word."""
    for later in (one.command for one in history.ruled("correct") if erasing.run and erasing.start <= one.command.time):
        named = set(erasing.datasets).difference(erasing.files)
        if (names := corrected_names(named, later, histories.graph.resolve)) != named:
            opens = any(not histories.profiles[name].settings.ignore for name in names)
            erasing = replace(erasing, datasets=tuple(sorted(names)), files=(), opens=opens, on_word=True)
            erasing = with_files(histories.graph, erasing)
    return erasing


def empties(edge: OutputEdge) -> bool:
    emptying = marks.TRUNCATE in edge.marks or (edge.drops and marks.DROP in edge.marks)
    return emptying and edge.whole and marks.KEEPS_ROWS not in edge.marks


def emptying_runs(histories: Histories, dataset: str) -> Iterator[tuple[str, ErasureRun]]:
    """Yield the runs whose emptying of the dataset opens an erasure, each with its id as that of the request."""
    profile = histories.profiles[dataset]
    if dataset not in histories.graph or profile.settings.ignore:
        return
    named = bool(histories.policy.erasure_datasets.matching(histories.graph.aliases.names(dataset)))
    if not named and (profile.temporary or not profile.was_personal or profile.not_personal):
        return
    writes = histories.reported(dataset)
    emptying = [history for history in writes if history.completed and empties(history.edge)]
    spans = [
        (start, end, history)
        for history in emptying
        for start, end in zip(history.recorded.starts[: None if named else 1], history.recorded.ends, strict=False)
    ]
    if not named and spans:
        first = min((start, end) for start, end, _ in spans)
        spans = [
            (start, end, history)
            for start, end, history in spans
            if (start, end) == first and _ends_a_source(histories, history, end, writes)
        ]
    for start, end, history in dict.fromkeys(spans):
        # A run that says which erasure it belongs to opens no second one.
        if history.edge.job == NO_JOB or histories.is_erasure_job(history.edge.job):
            continue
        if marks.ERASURE in history.edge.marks or time_of(end) < PLAUSIBLE_SINCE:
            continue
        doubted = history.mode in (Mode.UNKNOWN, Mode.PERHAPS_DROP) and marks.DOUBTED in history.edge.marks
        for run in histories.graph.store.runs_at(history.edge.shape, Status.COMPLETED, start, end):
            erasing = erasure_run(histories, run, "erasure_dataset" if named else "source_emptied", [dataset])
            yield run.id, replace(erasing, doubted=doubted or history.mode is Mode.APPEND)


def _ends_a_source(histories: Histories, emptying: WriteHistory, end: Tick, writes: list[WriteHistory]) -> bool:
    """Tell whether the run read nothing, nothing was derived into the dataset, and no load soon followed."""
    dataset = emptying.edge.dataset
    if set(histories.graph.wiring(emptying.edge.shape).reads) - {dataset}:
        return False
    # The last tick of that microsecond, so that a load exactly `warn_after` later still counts.
    window = first_tick(time_of(end) + histories.policy.policy.erasure.warn_after + 1)
    for history in writes:
        timeline = history.timeline
        if timeline.starts[0] <= end and set(history.edge.inputs) - {dataset}:
            return False
        loads = not history.edge.drops and marks.ALTER not in history.edge.marks
        if loads and history.status not in (Status.FAILED, Status.DECLARED):
            following = bisect_left(timeline.reach, end + 1)
            if following < len(timeline) and timeline.starts[following] < window:
                return False
    return True


def _by_request(evidence: RequestEvidence) -> dict[str, list[ErasureRun]]:
    by_request: dict[str, list[ErasureRun]] = {}
    for request_id, erasing in evidence:
        by_request.setdefault(request_id, []).append(erasing)
    return by_request


class Openings:
    """Indexes the evidence of every request by where it comes from, so that a batch revises only its own part.

    It holds nothing of the settled requests, though one may share a run with others.
    """

    def __init__(self, histories: Histories, is_settled: Callable[[str], bool] = lambda _: False) -> None:
        self._is_settled = is_settled
        self._histories = histories
        self._graph = histories.graph
        self._store = histories.graph.store
        self._policy = histories.policy
        self._evidence: CowDict[str, dict[EvidenceKey, list[ErasureRun]]] = CowDict()
        self._requests_of: dict[EvidenceKey, set[str]] = {}
        self._sources_naming: dict[str, set[EvidenceKey]] = {}
        self._said: CowDict[str, History] = CowDict()
        self._probes: CowDict[str, set[str]] = CowDict()  # the emitted names under which each id was counted
        self._spellings: CowDict[str, set[str]] = CowDict()  # the ids that differ only in letter case
        #: The runs of the policy's erasure jobs that name no output, and so open nothing. By job and run id.
        self.runs_without_datasets: dict[tuple[str, str], Sighting] = {}
        #: By request: the last message to its ticket. They are in the facts log, so every replica knows them.
        self.tickets: CowDict[str, TicketUpdate] = CowDict()
        self._stored_evidence = lru_cache(8)(self._read_evidence)  # One run may stand for thousands of requests.
        self._emptied: set[str] = set()
        self._changed: set[str] = set()

    def frozen(self, histories: Histories) -> "Openings":
        openings = Openings(histories)
        openings.runs_without_datasets = self.runs_without_datasets.copy()
        vars(openings).update({name: one.frozen() for name, one in vars(self).items() if isinstance(one, CowDict)})
        return openings

    def find_all(self, awake: Mapping[str, Runs] | None) -> set[str]:
        """Search the store, and return the ids of all requests. Once some are settled, `awake` has the others."""
        self._emptied = {
            edge.dataset for wiring in self._graph.wirings().values() for edge in wiring.feeds if empties(edge)
        }
        emptied = self._review({("dataset", name, "") for name in self._emptied}, ())
        if awake is not None:
            return emptied | self.recall(awake)
        jobs = filter(self._histories.is_erasure_job, self._store.jobs)
        for runs in (self._store.erasing_runs(), *map(self._store.runs_of, jobs)):
            for run in runs:
                self._set(("run", run.job, run.id), self._of_run(run))
        for request_id, name in counted(self._store.database):
            self._note_counts(name, [request_id])
        self._changed.update(self._store.shelves.requests())
        return emptied | self._review(set(), self._store.words())

    def recall(self, requests: Mapping[str, Runs]) -> set[str]:
        """Read the evidence of these requests from the store, and return the ids whose evidence changed."""
        for request_id in requests:
            for spelling, name in counted(self._store.database, request_id):
                self._note_counts(name, [spelling])
        self._changed.update(requests)
        runs = {("run", job, run) for own in requests.values() for job, run in own}
        return self._review(runs, chain.from_iterable(map(self._store.words, requests)))

    def notice(self, update: Update, written: set[str], redefined: set[str]) -> set[str]:
        """Return the ids whose evidence changed. `redefined` datasets have another name, wiring or profile."""
        changes = update.changes
        self._stored_evidence.cache_clear()
        for before, run in changes.runs:
            if run and not run.declared:
                if run.erasures or self._histories.is_erasure_job(run.job):
                    self._set(("run", run.job, run.id), self._of_run(run))
                self._emptied.update(edge.dataset for edge in self._graph.wiring(run.shape).feeds if empties(edge))
            elif before and not run:
                self._set(("run", before.job, before.id), [])
                self.runs_without_datasets.pop((before.job, before.id), None)
        self._emptied.update(name for name in redefined if any(map(empties, self._graph.feeds_into(name))))
        # A file that turns out to be older than the erasure of its folder was erased with it.
        paths = (path for name in update.restated for path in self._graph.aliases.names(name))
        folders = {self._graph.resolve(folder) for path in paths for folder in folders_above(path)}
        sources = {source for name in redefined | folders for source in self._sources_naming.get(name, ())}
        refed = {target for _, target in update.rewiring.added | update.rewiring.removed}
        sources.update(one for name in refed for one in self._sources_naming.get(name, ()) if one[0] == "operator")
        sources.update(("dataset", name, "") for name in (written | redefined | folders) & self._emptied)
        for probed in changes.probes:
            self._note_counts(probed.dataset, probed.news)
        self._changed.update(*(news.requests for news in changes.searches))
        return self._review(sources, changes.notices)

    def request(self, request_id: str) -> Request | None:
        evidence = (erasing for found in self._evidence.get(request_id, {}).values() for erasing in found)
        counts = self._counts(request_id)
        self._depends(("probe", request_id, ""), (count.dataset for count in counts))
        return self._assembled(request_id, evidence, self._said.get(request_id, History()), counts)

    def supposing(self, command: ErasureCommand) -> Request | None:
        """Return the request as it would be with one more command."""
        history, own = self._history(command.id, [command]), ("operator", command.id, "")
        others = (found for source, found in self._evidence.get(command.id, {}).items() if source != own)
        evidence = chain(*others, attested_erasures(self._graph, self._policy, history))
        return self._assembled(command.id, evidence, history, self._counts(command.id))

    def read(self, request_id: str, runs: Runs, *more: ErasureCommand) -> Request | None:
        """Put a settled request together from the store, perhaps with more commands, and keep nothing of it."""
        history = self._history(request_id, [*self._store.commands(request_id), *more])
        of_runs = (self._stored_evidence(*run).get(request_id, ()) for run in runs)
        evidence = chain(*of_runs, attested_erasures(self._graph, self._policy, history))
        return self._assembled(
            request_id, evidence, history, self._first_counts(counted(self._store.database, request_id))
        )

    def _read_evidence(self, job: str, run_id: str) -> dict[str, list[ErasureRun]]:
        run = self._store.run(job, run_id)
        return _by_request(evidence_of_run(self._histories, run)) if run else {}

    def runs_by_request(self) -> dict[str, Runs]:
        """Return each id that some fact names."""
        return {one: self._runs_of(one) for one in chain(*self._spellings.values(), self.tickets)}

    def _runs_of(self, request_id: str) -> Runs:
        return Runs((job, run) for kind, job, run in self._evidence.get(request_id, ()) if kind == "run")

    def evidence_of(self, request_id: str) -> Evidence | None:
        """Return what a request's evidence consists of. None if `read` would miss some, or lists need it at hand."""
        own, runs = self._evidence.get(request_id, {}), self._runs_of(request_id)
        history = self._said.get(request_id, History())
        if any(kind == "dataset" for kind, _, _ in own) or len(self._spellings[request_id.casefold()]) > 1:
            return None
        if history.unconfirmed or not runs.isdisjoint(self.runs_without_datasets):
            return None
        datasets = {self._graph.resolve(name) for one in history.commands for name in (*one.datasets, *one.wrong)}
        for erasing in chain(*own.values()):
            datasets.update(erasing.datasets, self._graph.wiring(erasing.shape).datasets if erasing.run else ())
        return Evidence(runs, datasets)

    def forget(self, request_id: str) -> None:
        """Drop a request that is settled."""
        evidence, sources = self.evidence_of(request_id), {("operator", request_id, ""), ("probe", request_id, "")}
        for source in self._evidence.pop(request_id, ()):
            self._requests_of[source].discard(request_id)
            if not self._requests_of[source]:
                del self._requests_of[source]
                sources.add(source)
        for name in chain(
            evidence.datasets if evidence else (), map(self._graph.resolve, self._probes.pop(request_id, ()))
        ):
            self._sources_naming.get(name, set()).difference_update(sources)
        self._said.pop(request_id, None)
        self.tickets.pop(request_id, None)
        del self._spellings[request_id.casefold()]

    def _assembled(
        self, request_id: str, evidence: Iterable[ErasureRun], history: History, counts: set[Count]
    ) -> Request | None:
        evidence = (corrected(erasing, history, self._histories) for erasing in evidence)
        return assemble(request_id, evidence, history, counts, self._policy.policy, self._sought(request_id))

    def _sought(self, request_id: str) -> Sought | None:
        if not self._store.searches or not ((search := Search(request_id, self._graph)).listings or search.found):
            return None
        found = search.rows_found(self._histories.profiles)
        firsts = (finds[0] for name, finds in found.items() if finds[0].dataset == name)
        went = [one.answer.end if one.answer else NO_END for finds in search.found.values() for one in finds]
        return Sought(
            listed_at=min(
                [*(one.time for one in search.listings), *(finds[0].start for finds in search.found.values())]
            ),
            received_at=[time for listing in search.listings for time in listing.entry.received_at],
            found_in=list(found),
            erasings=[
                ErasureRun(one.last_seen, one.answer.start, NO_JOB, "", "search", (one.dataset,))
                for one in firsts
                if one.answer
            ],
            there_until=max(went, default=NO_END) if search.was_found else None,
        )

    def _counts(self, request_id: str) -> set[Count]:
        """Return the request's counts, with those under an id that differs in letter case and means nothing else."""
        spellings = self._spellings.get(request_id.casefold(), set())
        on_record = {one for one in spellings if self._evidence.get(one) or one in self._said}
        if on_record and request_id not in on_record:
            return set()
        ids = {request_id} | (spellings - on_record if on_record else set())
        return self._first_counts((spelling, name) for spelling in ids for name in self._probes.get(spelling, ()))

    def _first_counts(self, places: Iterable[tuple[str, str]]) -> set[Count]:
        counts: set[Count] = set()
        for spelling, emitted in places:
            name = self._graph.resolve(emitted)
            is_held = bool(self._histories.profiles[name].settings.hold)
            counts.update(first_counts(self._store.probes(emitted), name, spelling, expected=is_held))
        return counts

    def _note_counts(self, emitted: str, request_ids: Iterable[str]) -> None:
        for request_id in request_ids:
            self._probes.own(request_id, set).add(emitted)
            self._changed.add(request_id)

    def _review(self, sources: set[EvidenceKey], notices: Iterable[object]) -> set[str]:
        fresh: dict[str, list[ErasureCommand]] = {}
        for command in notices:
            if isinstance(command, ErasureCommand):
                fresh.setdefault(command.id, []).append(command)
                sources.add(("operator", command.id, ""))
            elif isinstance(command, TicketUpdate):
                self.tickets[command.id] = later_of(command, self.tickets.get(command.id))
        for source in sources:
            kind, name, run_id = source
            if kind == "dataset":
                self._set(source, list(emptying_runs(self._histories, name)))
            elif kind == "probe":
                self._changed.add(name)
            elif kind == "operator":
                self._set(source, self._of_operator(name, fresh.get(name, [])))
            elif run := self._store.run(name, run_id):
                self._set(source, self._of_run(run))
        changed, self._changed = self._changed, set()
        for request_id in changed:
            self._spellings.own(request_id.casefold(), set).add(request_id)
        return changed.union(*(self._spellings[request_id.casefold()] for request_id in changed))

    def _set(self, source: EvidenceKey, evidence: RequestEvidence) -> None:
        by_request = _by_request(evidence)
        if source[0] == "run":
            by_request = {one: erasings for one, erasings in by_request.items() if not self._is_settled(one)}
        for request_id in self._requests_of.pop(source, set()) - by_request.keys():
            del self._evidence.own(request_id)[source]
            self._changed.add(request_id)
        for request_id, erasings in by_request.items():
            self._requests_of.setdefault(source, set()).add(request_id)
            known = self._evidence.own(request_id, dict)
            if known.get(source) != erasings:
                known[source] = erasings
                self._changed.add(request_id)

    def _depends(self, source: EvidenceKey, datasets: Iterable[str]) -> None:
        for name in datasets:
            self._sources_naming.setdefault(name, set()).add(source)

    def _of_run(self, run: RunRecord) -> RequestEvidence:
        self._depends(("run", run.job, run.id), self._graph.wiring(run.reported_shape).datasets)
        if names_no_dataset(self._graph, run):
            self.runs_without_datasets[run.job, run.id] = Sighting(run.start, run.job, run.id)
        else:
            self.runs_without_datasets.pop((run.job, run.id), None)
        return evidence_of_run(self._histories, run)

    def _of_operator(self, request_id: str, fresh: list[ErasureCommand]) -> RequestEvidence:
        history = self._history(request_id, fresh)
        if history != self._said.get(request_id):
            self._said[request_id] = history
            self._changed.add(request_id)
        names = (self._graph.resolve(name) for one in history.commands for name in (*one.datasets, *one.wrong))
        self._depends(("operator", request_id, ""), names)
        return [(request_id, erasing) for erasing in attested_erasures(self._graph, self._policy, history)]

    def _history(self, request_id: str, more: list[ErasureCommand]) -> History:
        commands = {*self._said.get(request_id, History()).commands, *more}
        return History.of(commands, self._graph.resolve, self._policy.policy.four_eyes)
