"""Follows personal columns through column lineage, renames and clones, to find the datasets that hold a copy of one."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import filterfalse

from msgspec import Struct

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.events.facts import Tag
from lineagewatch.events.names import tails
from lineagewatch.events.tags import classifies, says_personal
from lineagewatch.policy.imports.model import TagMapping
from lineagewatch.rules.base import RuleContext, Trace, Update
from lineagewatch.rules.profiles import Profile
from lineagewatch.rules.spread import Spread, Stays
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import ColumnTags, LineageUse, RunRecord, Status
from lineagewatch.state.timeline import FOREVER, Tick, last_tick
from lineagewatch.state.wiring import JUNCTION_PREFIX, OutputEdge

_MOVING = frozenset((marks.RESTORED, marks.TAKEN_WHOLE, marks.RENAME))


def tagged_columns(stated: Iterable[ColumnTags], profile: Profile, mapping: TagMapping) -> dict[str, list[Tag]]:
    """Return the personal columns, by name in lower case, each with the tags that make it so.

    An event that leaves a column out takes nothing back, since copies of it may live on. Only a tag on it does.
    """
    latest: dict[str, ColumnTags] = {}
    for time, _, emitted in stated:
        # A sensitivity alone says neither that a column is personal nor that it is not.
        tags = tuple(tag for tag in mapping.apply(emitted) if tag.key != "sensitivity")
        if classifies(tags):
            column, said = tags[0].field.lower(), ColumnTags(time, says_personal(tags), tags)
            latest[column] = max(said, latest.get(column, said))
    columns: dict[str, list[Tag]] = {}
    for tag in (*(tag for said in latest.values() for tag in said.tags), *profile.asserted_tags):
        if tag.field and says_personal((tag,)):
            columns.setdefault(tag.field.lower(), []).append(tag)
    return columns


def as_table_tags(tags: Iterable[Tag], profile: Profile) -> tuple[Tag, ...]:
    """Return a column's tags, and whose data its table holds, as tags of a whole dataset."""
    whose = (tag for tag in profile.emitted_tags + profile.asserted_tags if tag.key == "subject_type" and not tag.field)
    return tuple(sorted({tag._replace(field="") for tag in (*tags, *whose) if says_personal((tag,))}))


def tables_taken_over(graph: Graph, edge: OutputEdge) -> set[str]:
    """Return the table that the edge renames or clones. A renaming run may read others beside it."""
    if marks.RESTORED in edge.marks or marks.TAKEN_WHOLE in edge.marks:
        return set(edge.inputs) - {edge.dataset}
    if marks.RENAME not in edge.marks:
        return set()
    writes = graph.store.shapes[edge.shape].writes
    former = (name for write in writes if graph.resolve(write.dataset) == edge.dataset for name in write.previous)
    return set(map(graph.resolve, former)).intersection(edge.inputs) - {edge.dataset}


class _Copy(Struct, gc=False):
    """One row of column lineage by which values, unmasked, get into a column."""

    output: str
    source: str
    column: str
    blob: str
    use: LineageUse


def overlap(first: str, second: str) -> bool:
    """Tell whether two names are the same column in any letter case, or a struct and one of its fields."""
    first, second = f"{first.lower()}.", f"{second.lower()}."
    return first.startswith(second) or second.startswith(first)


def copies_in(arrived: Mapping[str, Mapping[str, Trace]], dataset: str) -> list[Trace]:
    """Return how each personal column got there that the dataset holds now, the shortest way first."""
    traces = (trace for trace in arrived.get(dataset, {}).values() if trace.until == FOREVER)
    return sorted(traces, key=lambda trace: (trace.steps, trace))


class PersonalColumns(Spread[str]):
    """Knows the personal columns of each dataset, by their names in lower case, and tells the profiles of copies.

    A column is personal by a tag on that column. A tag on a whole table does not say which of its columns are.

    Invariant: a copy matters only in a dataset that its own tags do not call personal. So columns are followed only
    to such datasets, and through those upstream of them. Example: `email` goes from `customers` to `mart`, and both are
    tagged as personal. Nothing is followed until a job copies `mart` into an unclassified table.
    """

    def __init__(self, context: RuleContext) -> None:
        graph = context.graph
        tagged = {graph.resolve(name) for name, record in graph.store.datasets.items() if record.column_tags}
        tagged.update(graph.resolve(dataset.name) for dataset in context.policy.policy.declared.datasets)
        self._policy = context.policy
        self._carrying: dict[str, set[str]] = {}  # by dataset: the column lineage that brings it a personal column
        self._awaited: dict[str, set[str]] = {}  # by blob that has not come yet: the datasets whose lineage it is
        self._followed: set[str] | None = None  # until there is a first personal column
        super().__init__(context, tagged)
        for dataset in self.arrived:
            self._tell_profiles(dataset)
            if self._profiles[dataset].not_personal:  # No other profile depends on what was copied there.
                self._profiles.refresh(dataset)

    def notice(self, update: Update) -> set[str]:
        """Follow a batch. Return the datasets whose copies changed: their profiles need a refresh."""
        changes, resolve = update.changes, self._graph.resolve
        repeated = self._fading.intersection(map(resolve, changes.lineage_repeated)) if self._fading else set()
        completed = (self._awaited.pop(blob, ()) for blob in changes.blobs)
        more = repeated.union(map(resolve, changes.relineaged), self._newly_followed(update), *completed)
        for dataset in (changed := self.follow(update, more)):
            self._tell_profiles(dataset)
        return changed

    def matters_in(self, dataset: str) -> bool:
        """Tell whether a copied column would change what is said of the dataset."""
        profile = self._profiles[dataset]
        return profile.contradicted or not (profile.personal and profile.classified_by)

    def _may_arrive_at(self, node: str) -> bool:
        if not self._shortcuts:
            return True
        if self._followed is None:
            self._followed = set()
            self._follow_up_from(set(filter(self.matters_in, self._graph.datasets())), self._followed)
        return node in self._followed

    def _newly_followed(self, update: Update) -> set[str]:
        if (followed := self._followed) is None:
            return set()
        rewiring = update.rewiring
        changed = update.restated.union(rewiring.implied, rewiring.rewired) - followed
        ends = {name for name in changed if name in self._graph and self.matters_in(name)}
        ends.update(source for source, target in rewiring.added if target in followed and source not in followed)
        return self._follow_up_from(ends, followed)

    def _follow_up_from(self, ends: set[str], followed: set[str]) -> set[str]:
        """Add these to `followed`, with all that is upstream of them, and return what is new there."""
        new = ends | reachable(ends, lambda node: filterfalse(followed.__contains__, self._graph.predecessors(node)))
        followed |= new
        return new

    def _tell_profiles(self, dataset: str) -> None:
        if traces := self.arrived.get(dataset):
            self._profiles.copied_into[dataset] = any(trace.until == FOREVER for trace in traces.values())
        else:
            self._profiles.copied_into.pop(dataset, None)

    def _starting_at(self, dataset: str) -> dict[str, Trace]:
        stated = self._graph.record(dataset).column_tags or {}
        if not stated and not self._policy.policy.declared.datasets:
            return {}
        profile = self._profiles[dataset]
        return {
            column: Trace((f"{dataset}.{tags[0].field}",), tags=as_table_tags(tags, profile))
            for column, tags in tagged_columns(stated.values(), profile, self._policy.mapping).items()
        }

    def _offers(self, node: str) -> Iterator[tuple[str, Trace]]:
        self._carrying.pop(node, None)
        if node.startswith(JUNCTION_PREFIX) or not self._may_arrive_at(node):
            return
        upstream = self._graph.upstream(node)
        if not any(source in self.own or source in self.arrived for source in upstream):
            return
        profile = self._profiles[node]
        if profile.settings.declassified and (profile.not_personal or profile.contradicted):
            return
        moves = any(not _MOVING.isdisjoint(edge.marks) for edge in self._graph.feeds_into(node))
        taken_over = list(self._taken_over(node)) if moves else []
        yield from taken_over
        if uses := self._graph.record(node).lineage_uses:
            yield from self._copied(node, uses, upstream, taken_over)

    def _taken_over(self, dataset: str) -> Iterator[tuple[str, Trace]]:
        """Yield the personal columns of the tables that were renamed or cloned to this one, which keeps them all."""
        if not any(tables_taken_over(self._graph, edge) for edge in self._graph.feeds_into(dataset)):
            return
        stays = self._stays(dataset)
        for history in stays.writes:
            for source in tables_taken_over(self._graph, history.edge):
                for column, trace in self.at(source).items():
                    self._fading.add(dataset)  # No column lineage tells whether a later run renews it.
                    if (until := stays.until(history, trace.until)) is not None:
                        yield column, trace.onward(f"{dataset}.{column}", until, self._histories.sighting(history, 0))

    def _copied(
        self, node: str, uses: dict[str, LineageUse], upstream: Collection[str], taken_over: list[tuple[str, Trace]]
    ) -> list[tuple[str, Trace]]:
        """Return the personal columns that column lineage brings into the dataset."""
        stays, within, offers, newest = None, [], [], 0
        for copy in self._copies(node, uses, upstream):
            if copy.source == node:
                within.append(copy)
                continue
            for column, trace in _carried(copy, self.at(copy.source)):
                stays = stays or self._stays(node)
                self._carrying.setdefault(node, set()).add(copy.blob)
                until: Tick | None = FOREVER
                if trace.until != FOREVER or stays.replaced_after(last_tick(copy.use.last.time)) != FOREVER:
                    self._fading.add(node)
                    newest = newest or max(use.last.time for use in uses.values())
                    until = self._until(stays, copy.use, trace.until, newest)
                if until is not None:
                    offers.append((column.lower(), trace.onward(f"{node}.{column}", until, copy.use.first)))
        if not within:
            return offers
        here = dict(self.own.get(node, {}))
        for column, trace in (*taken_over, *offers):
            if trace.beats(here.get(column)):
                here[column] = trace
        return offers + [
            (column.lower(), trace.onward(f"{node}.{column}", trace.until, copy.use.first))
            for copy in within  # From one of its columns to another, as by an UPDATE.
            for column, trace in _carried(copy, here)
            if column.lower() not in here
        ]

    def _copies(self, dataset: str, uses: dict[str, LineageUse], upstream: Collection[str]) -> Iterator[_Copy]:
        """Yield the copies within the dataset, and those of an input's columns that may be personal."""
        meant: dict[str, list[tuple[str, set[str]]]] = {}
        for blob, use in uses.items():
            if not (rows := self._graph.store.blob(blob)):
                self._awaited.setdefault(blob, set()).add(dataset)
            for output, name, column, direct, masked in rows:
                if output and column and direct and not masked:
                    if name not in meant:
                        meant[name] = [(source, _roots(self.at(source))) for source in self._meant(name, upstream)]
                    for source, personal in meant[name]:
                        if source == dataset or column == "*" or column.lower().partition(".")[0] in personal:
                            yield _Copy(output, source, column, blob, use)

    def _meant(self, name: str, upstream: Collection[str]) -> list[str]:
        """Return the inputs that a name in column lineage may mean. It may lack its database or folders."""
        if (resolved := self._graph.resolve(name)) in upstream:
            return [resolved]
        names = self._graph.aliases.names
        return [source for source in upstream if any(name in tails(full) for full in names(source))]

    def _until(self, stays: Stays, use: LineageUse, source_until: Tick, newest: int) -> Tick | None:
        """Return until when a copy stays, or None if the source had lost the column before the first such run."""
        time, job, run_id = use.last
        last = last_tick(time)
        if not run_id:  # A declaration stands until other column lineage comes.
            last = FOREVER if time == newest else last
        elif stays.replaced_after(last) != FOREVER and (run := self._graph.store.run(job, run_id)):
            streams = run.status is Status.UNFINISHED and self._graph.store.shapes[run.shape].streaming
            last = FOREVER if streams else max(last, last_tick(run.end))
        if stays.is_view:
            return min(source_until, stays.replaced_after(last))
        if run_id and source_until != FOREVER and self._start(use) >= source_until:
            return None
        return stays.replaced_after(min(last, source_until))

    def _start(self, use: LineageUse) -> Tick:
        run = self._graph.store.run(use.first.job, use.first.run)
        return last_tick(run.start if run else use.first.time)

    def _renews(self, edge: OutputEdge, run: RunRecord) -> bool:
        uses = self._graph.record(edge.dataset).lineage_uses or {}
        return all(blob in uses and uses[blob].last.time >= run.start for blob in self._carrying.get(edge.dataset, ()))


def _roots(columns: Iterable[str]) -> set[str]:
    """Return the names of the columns, each of which may be a field of a struct, up to their first dot."""
    return {column.partition(".")[0] for column in columns}


def _carried(copy: _Copy, held: dict[str, Trace]) -> Iterator[tuple[str, Trace]]:
    """Yield each output column that gets one of the source's personal columns."""
    for column, trace in held.items():
        if copy.column in ("*", column) or overlap(column, copy.column):
            yield column if copy.output == "*" else copy.output, trace
