"""`forbidden_flow`: a job uses data for a purpose that it may not serve, or takes it out of its region."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from msgspec import Struct

from lineagewatch.events import marks
from lineagewatch.policy.model import Transfer
from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, DirtySet, Finding, Rule, RuleContext, Trace, Update, Wording
from lineagewatch.rules.profiles import Profile
from lineagewatch.rules.purpose import Likeness, ancestors_of, judged_run, likeness, stated_purpose
from lineagewatch.rules.spread import Key, Spread
from lineagewatch.state.records import RunRecord, Sighting, Status
from lineagewatch.state.timeline import FOREVER, Tick, last_tick
from lineagewatch.state.wiring import JUNCTION_PREFIX, OutputEdge

AllowedPurposes = tuple[str, ...]

_MOST_LISTED, _MOST_LINES = 3, 50


class Residence(NamedTuple):
    regions: tuple[str, ...]
    personal: bool  # or else not classified


@lru_cache(maxsize=4096)
def allows(allowed: AllowedPurposes, purpose: str) -> bool:
    """Tell whether the purpose is listed, or falls under a listed one as `marketing.email` does under `marketing`."""
    return any(f"{purpose}.".casefold().startswith(f"{listed}.".casefold()) for listed in allowed)


def regions_of(profile: Profile) -> tuple[str, ...]:
    return _regions(*profile.tag_values("residency"))


@lru_cache(maxsize=1024)
def _regions(*written: str) -> tuple[str, ...]:
    return tuple(sorted(set(map(str.casefold, written))))


class _RowSpread(Spread[Key]):
    """Follows every edge, and stays in a dataset until that is replaced from elsewhere."""

    @abstractmethod
    def _ends_at(self, dataset: str) -> bool: ...

    def _may_arrive_at(self, node: str) -> bool:
        return node in self.arrived or node.startswith(JUNCTION_PREFIX) or not self._ends_at(node)

    def _offers(self, node: str) -> Iterator[tuple[Key, Trace]]:
        sources = [name for name in self._graph.predecessors(node) if name in self.own or name in self.arrived]
        if node.startswith(JUNCTION_PREFIX):
            yield from (offer for source in sources for offer in self.at(source).items())
            return
        if not sources or self._ends_at(node):
            return
        stays = None
        for source in sources:
            for key, trace in self.at(source).items() if source != node else ():
                until: Tick | None = FOREVER
                if trace.until != FOREVER or not self._always_reads(node, source):
                    stays = stays or self._stays(node)
                    reading = (history for history in stays.writes if source in history.edge.sources)
                    ends = (stays.until(history, trace.until) for history in reading)
                    until = max((end for end in ends if end is not None), default=None)
                if trace.until != FOREVER or until is None:
                    self._fading.add(node)
                if until is not None:
                    yield key, trace.onward(node, until)

    def _always_reads(self, dataset: str, source: str) -> bool:
        """Tell whether every write reads the source. Then none can have removed its rows, whenever they ran."""
        graph = self._graph
        if graph.was_inspected(dataset):
            return False
        return all(source in edge.sources for edge in graph.feeds_into(dataset))

    def _renews(self, edge: OutputEdge, run: RunRecord) -> bool:
        others = self._graph.predecessors(edge.dataset) - {edge.dataset, *edge.sources}
        return not any(source in self.own or source in self.arrived for source in others)


class PurposeLimits(_RowSpread[AllowedPurposes]):
    """Knows the lists of purposes that bind each dataset. A purpose must be on all of them."""

    def _starting_at(self, dataset: str) -> dict[AllowedPurposes, Trace]:
        purposes = self._profiles[dataset].settings.purposes
        return {} if purposes is None else {tuple(sorted(set(purposes))): Trace((dataset,))}

    def _ends_at(self, dataset: str) -> bool:
        profile = self._profiles[dataset]
        return profile.not_personal or bool(profile.settings.declassified)


class Residences(_RowSpread[Residence]):
    """Knows where each dataset's rows last resided. That lasts through the datasets that state no residency."""

    def _starting_at(self, dataset: str) -> dict[Residence, Trace]:
        profile = self._profiles[dataset]
        if profile.not_personal or not (regions := regions_of(profile)):
            return {}
        return {Residence(regions, profile.personal): Trace((dataset,))}

    def _ends_at(self, dataset: str) -> bool:
        return bool(self.stated_for(dataset)) or self._profiles[dataset].not_personal

    def stated_for(self, dataset: str) -> Collection[Residence]:
        """Return the dataset's own residence, if it has one."""
        return self.own.get(dataset) or self._starting_at(dataset)


class Restriction(Struct, frozen=True, order=True, gc=False):
    """One limit that a run is under, and whether the run keeps it."""

    kind: Literal["purpose", "residency"]
    dataset: str  # the one that it reads or, for residency, writes
    allowed: tuple[str, ...]  # purposes or regions
    actual: str  # the run's purpose, which may be empty, or the output's region
    breached: bool
    trace: Trace  # from where the limit was set, to `dataset`


class Restrictions:
    """Finds the limits that runs are under. A spread is None unless the policy asks for it."""

    def __init__(self, context: RuleContext) -> None:
        self._graph = graph = context.graph
        self._profiles = context.profiles
        self._policy = context.policy
        policy = context.policy.policy
        limited = any(settings.purposes is not None for settings in policy.datasets.values())
        # With any rule on flows in force, a first limit need not have everything judged anew.
        self.purposes = PurposeLimits(context, graph.datasets()) if limited or policy.enforce else None
        self.residences = Residences(context, graph.datasets()) if "residency" in policy.enforce else None
        self._around: dict[str, set[str]] = {}

    def forget_paths(self) -> None:
        """Note that a batch may have brought new files or folders."""
        self._around.clear()

    def around(self, dataset: str) -> set[str]:
        """Return the folders above a dataset and the files below it, which a read of it gets at too."""
        if (found := self._around.get(dataset)) is None:
            graph = self._graph
            found = self._around[dataset] = (
                graph.containers(dataset) | graph.contents(dataset) if graph.has_places(dataset) else set()
            )
        return found

    def of_run(self, run: RunRecord, purpose: str) -> list[Restriction]:
        """Return the breached ones first, each kind with its shortest path first."""
        found = {*self._on_purpose(run, purpose), *self._on_residency(run)}
        return sorted(found, key=lambda limit: (not limit.breached, limit.kind, limit.trace.steps, limit))

    def _on_purpose(self, run: RunRecord, purpose: str) -> Iterator[Restriction]:
        if self.purposes is None:
            return
        wiring = self._graph.wiring(run.shape)
        reads = set(wiring.reads).union(*map(self.around, wiring.reads))
        for edge in wiring.feeds:
            # The law itself asks for an erasure, which must read the table that it deletes from.
            if edge.dataset in reads and (marks.ERASURE in edge.marks or self._policy.erasure_jobs.matching([run.job])):
                reads.remove(edge.dataset)
        for dataset in reads:
            for allowed, trace in self.purposes.at(dataset).items():
                if last_tick(run.start) < trace.until:
                    breached = bool(purpose) and not allows(allowed, purpose)
                    yield Restriction("purpose", dataset, allowed, purpose, breached, trace)

    def _on_residency(self, run: RunRecord) -> Iterator[Restriction]:
        if self.residences is None:
            return
        for edge in self._graph.wiring(run.shape).feeds:
            for target, source in product(self.residences.stated_for(edge.dataset), edge.sources):
                for residence, trace in self.residences.at(source).items():
                    if residence.regions == target.regions or last_tick(run.start) >= trace.until:
                        continue
                    if residence.personal or target.personal:
                        way, safeguarded = trace.onward(edge.dataset, trace.until), self._safeguarded(run.job)
                        for region in set(target.regions).difference(residence.regions):
                            breached = region not in safeguarded
                            yield Restriction("residency", edge.dataset, residence.regions, region, breached, way)

    def transfers(self, job: str) -> tuple[Transfer, ...]:
        """Return the job's own transfers, or else those of the whole policy."""
        own = self._policy.job(job).transfers
        return (self._policy.policy.transfers or ()) if own is None else own

    def _safeguarded(self, job: str) -> set[str]:
        transfers = self.transfers(job)
        return {transfer.country.casefold() for transfer in transfers if transfer.safeguards}


class ForbiddenFlow(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `purpose` or, if no purpose is forbidden, `residency`."""

    breaches: tuple[Restriction, ...]
    transfers: tuple[Transfer, ...]  # that the policy has for the job


class FlowRule(Rule[ForbiddenFlow]):
    def __init__(self, context: RuleContext) -> None:
        self._graph = context.graph
        self._store = context.graph.store
        self._profiles = context.profiles
        self._policy = context.policy
        self._restrictions = restrictions = Restrictions(context)
        self.spreads = [spread for spread in (restrictions.purposes, restrictions.residences) if spread]
        self.dirty = DirtySet(self._store.jobs if self.spreads else ())
        self._judged_runs = context.judged_runs
        self._judged_runs.update(dict.fromkeys(self.dirty.touched if context.shortcuts else (), (None, 0)))
        self._sound: dict[str, Likeness] = {}  # of the judged run, for the jobs that have no finding
        self._heirs: dict[str, set[str]] = {}  # by run id: the jobs whose judged run may inherit its purpose
        self._ancestors: dict[str, set[str]] = {}  # the same, by job
        self._readers: dict[str, set[str]] = {}  # by dataset: the jobs whose judged run can get at it

    @property
    def follows_purposes(self) -> bool:
        """Tell whether it would notice a new limit on a restated dataset."""
        return self._restrictions.purposes is not None

    def notice(self, update: Update) -> None:
        if not self.spreads:
            return
        self._restrictions.forget_paths()
        touched, shapes, changes = self.dirty.touched, self._store.shapes, update.changes
        datasets = update.restated.union(*(spread.follow(update) for spread in self.spreads))
        for name in datasets:
            touched.update(shapes[shape].job for shape in self._graph.shapes_with(name))
            touched.update(self._readers.pop(name, ()))
        touched.update(shapes[shape].job for shape in update.rewiring.relinked)
        touched |= changes.reowned_jobs
        for before, run in changes.runs:
            if version := run or before:
                if not (run and self._changes_nothing(before, run)):
                    touched.add(version.job)
                touched.update(self._heirs.get(version.id, ()))

    def _changes_nothing(self, before: RunRecord | None, run: RunRecord) -> bool:
        """Tell whether the job would be just as sound if it were judged on this run. Nearly every run is such a one."""
        if run.failed or (before and (before.start != run.start or before.status is not Status.UNFINISHED)):
            return False
        return self._sound.get(run.job) == likeness(run) and bool(run.purpose or not run.parents)

    def restrictions(self, job: str, now: int) -> list[Restriction]:
        """Return the limits that the job's judged run is under, kept or not."""
        run, _ = judged_run(self._store, job, now, self._policy.policy.grace) if self.spreads else (None, None)
        return self._of_run(run) if run else []

    def _of_run(self, run: RunRecord) -> list[Restriction]:
        purpose = stated_purpose(self._store, run)[0] or self._policy.job(run.job).purpose or ""
        return self._restrictions.of_run(run, purpose)

    def judge(self, job: str, now: int) -> ForbiddenFlow | None:
        self._sound.pop(job, None)
        if not self.spreads or job not in self._store.jobs or self._policy.job(job).ignore:
            return None
        run, due = self._judged_runs.get(job, (None, now))
        if due is not None and due <= now:
            run, due = judged_run(self._store, job, now, self._policy.policy.grace)
        if due is not None:
            self.dirty.wake(job, due)
        if run is None:
            return None
        self._watch(run)
        if not (breaches := tuple(limit for limit in self._of_run(run) if limit.breached)):
            self._sound[job] = likeness(run)
            return None
        return ForbiddenFlow(
            subject=job,
            reason=breaches[0].kind,
            severity="critical",
            evidence=Sighting(run.start, job, "" if run.declared else run.id),
            owner=self._profiles.job_owner(job),
            co_owners=self._profiles.job_co_owners(job),
            breaches=breaches,
            transfers=self._restrictions.transfers(job),
        )

    def _watch(self, judged: RunRecord) -> None:
        """Have the job judged again when an ancestor's run changes, or a folder or file that it can get at."""
        job = judged.job
        for run_id in self._ancestors.pop(job, ()):
            self._heirs[run_id].discard(job)
            if not self._heirs[run_id]:
                del self._heirs[run_id]
        if judged.parents and not judged.purpose:
            line = (judged, *ancestors_of(self._store, judged))
            self._ancestors[job] = {parent.run for run in line for parent in run.parents}
            for run_id in self._ancestors[job]:
                self._heirs.setdefault(run_id, set()).add(job)
        for read in self._graph.wiring(judged.shape).reads:
            for dataset in self._restrictions.around(read):
                self._readers.setdefault(dataset, set()).add(job)


def _sentence(job: str, breach: Restriction) -> str:
    allowed = ", ".join(breach.allowed)
    if breach.kind == "residency":
        return f"{job} moves personal data from {allowed} to {breach.actual}: {breach.trace.in_words()}."
    limit = f"may only be used for {allowed}" if allowed else "may be used for no purpose"
    way = f" The limit came by {breach.trace.in_words()}." if breach.trace.steps else ""
    return f"{job} reads {breach.dataset} for {breach.actual!r}, but its data {limit}.{way}"


def _allowing(breaches: list[Restriction]) -> str:
    origins = {breach.trace.path[0]: (*breach.allowed, breach.actual) for breach in breaches}
    return "\n".join(["datasets:", *(_entry(*limit) for limit in list(origins.items())[:_MOST_LINES])])


@lru_cache(maxsize=256)  # One limit may catch thousands of jobs.
def _entry(dataset: str, purposes: tuple[str, ...]) -> str:
    return f"  {policy_key(dataset)}: {{purposes: {json.dumps(purposes, ensure_ascii=False)}}}"


def _safeguarding(finding: ForbiddenFlow, breaches: list[Restriction]) -> str:
    """Return the job's whole list of transfers, since the first entry that has one hides all others."""
    regions = {breach.actual for breach in breaches}
    kept = [
        transfer.model_dump(exclude_defaults=True)
        for transfer in finding.transfers
        if transfer.country.casefold() not in regions
    ]
    transfers = kept + [{"country": region, "safeguards": "SAFEGUARDS"} for region in sorted(regions)]
    return f"jobs:\n  {policy_key(finding.subject)}: {{transfers: {json.dumps(transfers, ensure_ascii=False)}}}"


def _word(finding: ForbiddenFlow) -> Wording:
    purposes = [breach for breach in finding.breaches if breach.kind == "purpose"]
    regions = [breach for breach in finding.breaches if breach.kind == "residency"]
    listed = purposes[:_MOST_LISTED] + regions[:_MOST_LISTED]
    sentences = [_sentence(finding.subject, breach) for breach in listed]
    if omitted := len(finding.breaches) - len(listed):
        sentences.append(f"Further breaches: {omitted:,}.")
    actions, fixes = [], []
    if purposes:
        actions.append(
            "Stop the job from reading this data. Only if the DPO allows the use, add the purpose to the limit, "
            "or end the limit at a dataset with `declassified: WHY`."
        )
        fixes.append(_allowing(purposes))
    if regions:
        actions.append("Stop the transfer, or name its safeguards under Art. 46 in the policy.")
        fixes.append(_safeguarding(finding, regions))
    return Wording(summary=" ".join(sentences), action=" ".join(actions), fix="\n".join(fixes))


FORBIDDEN_FLOW = AlertKind("forbidden_flow", "Jobs that break a limit on their data", "job", FlowRule, _word)
