"""A shape with its names resolved: which inputs feed which output."""

from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from lineagewatch.events import marks
from lineagewatch.events.names import tails
from lineagewatch.state.records import Shape

# The dataset was renamed away, which drops it without being an erasure.
MOVED = "moved"
# Beside a DROP in one run, these mean that the dataset may exist again.
_REFILLING = frozenset(
    {marks.CREATE, marks.OVERWRITE, marks.RENAME, marks.VIEW, marks.APPEND, marks.ALTER}
    | set(marks.BY_MATERIALIZATION.values())
)


class OutputEdge(Struct, frozen=True, gc=False):
    """One output of a shape."""

    shape: int
    job: str
    dataset: str
    inputs: tuple[str, ...]
    marks: frozenset[str]
    streaming: bool
    full_refresh: bool
    drops: bool  # wholly or, with the mark PARTIAL, in part

    @property
    def whole(self) -> bool:
        return not self.streaming and marks.PARTIAL not in self.marks and marks.ALTER not in self.marks


class ResolvedShape(Struct, frozen=True, gc=False):
    reads: tuple[str, ...]
    feeds: tuple[OutputEdge, ...]
    implied: tuple[str, ...]  # the reads that only column lineage names

    @property
    def datasets(self) -> set[str]:
        return {*self.reads, *(feed.dataset for feed in self.feeds)}


@lru_cache(maxsize=1024)
def _shared(found: frozenset[str]) -> frozenset[str]:
    return found


def wire(number: int, shape: Shape, resolve: Callable[[str], str]) -> ResolvedShape:
    listed = {resolve(name) for name in shape.inputs}
    reads, implied = set(listed), set()
    inputs: dict[str, set[str]] = {}
    found: dict[str, set[str]] = {}
    shortened: set[str] | None = None
    for write in shape.writes:
        output = resolve(write.dataset)
        sources, evidence = inputs.setdefault(output, set()), found.setdefault(output, set())
        evidence.update(write.marks)
        if write.stated_inputs is not None:
            sources.update(map(resolve, write.stated_inputs))
        else:
            sources |= listed
            for name in write.column_inputs:
                if resolve(name) in listed:
                    continue
                if shortened is None:
                    shortened = {tail for full in shape.inputs for tail in tails(full)}
                if name not in shortened:
                    source = output if name in tails(write.dataset) else resolve(name)
                    sources.add(source)
                    implied.add(source)
        reads |= sources
        for previous in map(resolve, write.previous):
            if previous == output:  # Two names of one location: nothing moved.
                evidence.add(marks.ALTER)
                continue
            if marks.PARTIAL not in write.marks:
                sources.discard(output)
            sources.add(previous)
            reads.add(previous)
            inputs.setdefault(previous, set())
            found.setdefault(previous, set()).update({MOVED}, {marks.PARTIAL}.intersection(write.marks))
    feeds = []
    for output, evidence in sorted(found.items()):
        drops = (marks.DROP in evidence or MOVED in evidence) and evidence.isdisjoint(_REFILLING)
        feeding = () if drops else tuple(sorted(inputs[output]))
        shared = _shared(frozenset(evidence))
        feeds.append(OutputEdge(number, shape.job, output, feeding, shared, shape.streaming, shape.full_refresh, drops))
    return ResolvedShape(tuple(sorted(reads)), tuple(feeds), tuple(sorted(implied)))
