"""Holds one run against the limits of its data."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lineagewatch.events import marks
from lineagewatch.policy.model import Transfer
from lineagewatch.rules.base import RuleContext
from lineagewatch.rules.flow.limits import PurposeLimits, Residences, allows, regions_of
from lineagewatch.rules.tracing.trace import Trace
from lineagewatch.state.records import RunRecord
from lineagewatch.state.timeline import last_tick


class Restriction(NamedTuple):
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
            found = self._around[dataset] = self._graph.containers(dataset) | self._graph.contents(dataset)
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
            profile = self._profiles[edge.dataset]
            if profile.not_personal or not (regions := regions_of(profile)):
                continue
            arrivals = (arrival for source in edge.sources for arrival in self.residences.at(source).items())
            for residence, trace in arrivals:
                if residence.regions == regions or last_tick(run.start) >= trace.until:
                    continue
                if residence.personal or profile.personal:
                    way, safeguarded = trace.onward(edge.dataset, trace.until), self._safeguarded(run.job)
                    for region in set(regions).difference(residence.regions):
                        breached = region not in safeguarded
                        yield Restriction("residency", edge.dataset, residence.regions, region, breached, way)

    def transfers(self, job: str) -> tuple[Transfer, ...]:
        """Return the job's own transfers, or else those of the whole policy."""
        own = self._policy.job(job).transfers
        return (self._policy.policy.transfers or ()) if own is None else own

    def _safeguarded(self, job: str) -> set[str]:
        transfers = self.transfers(job)
        return {transfer.country.casefold() for transfer in transfers if transfer.safeguards}
