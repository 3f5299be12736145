"""Holds one run against the limits of its data."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lineagewatch.events import marks
from lineagewatch.rules.base import RuleContext
from lineagewatch.rules.flow.limits import PurposeLimits, Residences, allows, regions_of
from lineagewatch.rules.tracing.trace import Trace
from lineagewatch.state.records import RunRecord
from lineagewatch.state.timeline import last_tick

# An alert's suggested fix has this where the safeguards belong, and people paste it unchanged.
SAFEGUARDS = "SAFEGUARDS"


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

    def reads_of(self, shape: int) -> set[str]:
        """Return what the shape reads, with the folders above and the files below."""
        graph, reads = self._graph, self._graph.wiring(shape).reads
        return set(reads).union(*map(graph.containers, reads), *map(graph.contents, reads))

    def of_run(self, run: RunRecord, purpose: str) -> list[Restriction]:
        """Return the breached ones first, each kind with its shortest path first."""
        found = {*self._on_purpose(run, purpose), *self._on_residency(run)}
        return sorted(found, key=lambda limit: (not limit.breached, limit.kind, limit.trace.steps, limit))

    def _on_purpose(self, run: RunRecord, purpose: str) -> Iterator[Restriction]:
        if self.purposes is None:
            return
        # The law itself asks for an erasure, which must read the table that it deletes from.
        erased = {edge.dataset for edge in self._graph.wiring(run.shape).feeds if marks.ERASURE in edge.marks}
        if self._policy.erasure_jobs.matching([run.job]):
            erased = {edge.dataset for edge in self._graph.wiring(run.shape).feeds}
        for dataset in self.reads_of(run.shape) - erased:
            for allowed, trace in self.purposes.at(dataset).items():
                if last_tick(run.start) < trace.until:
                    breached = bool(purpose) and not allows(allowed, purpose)
                    yield Restriction("purpose", dataset, allowed, purpose, breached, trace)

    def _on_residency(self, run: RunRecord) -> Iterator[Restriction]:
        if self.residences is None:
            return
        transfers = self._policy.job(run.job).transfers
        transfers = self._policy.policy.transfers if transfers is None else transfers
        safeguarded = {
            transfer.country.casefold() for transfer in transfers or () if transfer.safeguards not in ("", SAFEGUARDS)
        }
        for edge in self._graph.wiring(run.shape).feeds:
            profile = self._profiles[edge.dataset]
            if profile.not_personal or not (regions := regions_of(profile)):
                continue
            for source in edge.sources:
                for residence, trace in self.residences.at(source).items():
                    if (residence.personal or profile.personal) and last_tick(run.start) < trace.until:
                        way = trace.onward(edge.dataset, trace.until)
                        for region in set(regions).difference(residence.regions):
                            breached = region not in safeguarded
                            yield Restriction("residency", edge.dataset, residence.regions, region, breached, way)
