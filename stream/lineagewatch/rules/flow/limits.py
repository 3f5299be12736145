"""The limits that travel with a dataset's rows: the purposes that they may serve, and where they reside."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from lineagewatch.rules.profiles import Profile
from lineagewatch.rules.tracing.spread import Key, Spread
from lineagewatch.rules.tracing.stays import Stays
from lineagewatch.rules.tracing.trace import Trace
from lineagewatch.state.records import RunRecord
from lineagewatch.state.timeline import FOREVER, Tick
from lineagewatch.state.wiring import JUNCTION_PREFIX, OutputEdge

AllowedPurposes = tuple[str, ...]


class Residence(NamedTuple):
    regions: tuple[str, ...]
    personal: bool  # or else not classified


def allows(allowed: AllowedPurposes, purpose: str) -> bool:
    """Tell whether the purpose is listed, or falls under a listed one as `marketing.email` does under `marketing`."""
    return any(f"{purpose}.".casefold().startswith(f"{listed}.".casefold()) for listed in allowed)


def regions_of(profile: Profile) -> tuple[str, ...]:
    return tuple(sorted({region.casefold() for region in profile.tag_values("residency")}))


class _RowSpread(Spread[Key]):
    """Follows every edge, and stays in a dataset until that is replaced from elsewhere."""

    @abstractmethod
    def _ends_at(self, profile: Profile) -> bool: ...

    def _offers(self, node: str) -> Iterator[tuple[Key, Trace]]:
        sources = [name for name in self._graph.predecessors(node) if name in self.own or name in self.arrived]
        if node.startswith(JUNCTION_PREFIX):
            yield from (offer for source in sources for offer in self.at(source).items())
            return
        if not sources or self._ends_at(self._profiles[node]):
            return
        stays = None
        for source in sources:
            for key, trace in self.at(source).items() if source != node else ():
                until: Tick | None = FOREVER
                if trace.until != FOREVER or not self._always_reads(node, source):
                    stays = stays or Stays(self._histories, node)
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
        if graph.store.observations and graph.observations(dataset):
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

    def _ends_at(self, profile: Profile) -> bool:
        return profile.not_personal or bool(profile.settings.declassified)


class Residences(_RowSpread[Residence]):
    """Knows where each dataset's rows last resided. That lasts through the datasets that state no residency."""

    def _starting_at(self, dataset: str) -> dict[Residence, Trace]:
        profile = self._profiles[dataset]
        if profile.not_personal or not (regions := regions_of(profile)):
            return {}
        return {Residence(regions, profile.personal): Trace((dataset,))}

    def _ends_at(self, profile: Profile) -> bool:
        return profile.not_personal or bool(profile.tag_values("residency"))
