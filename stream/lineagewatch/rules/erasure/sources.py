"""The sources that every erasure must cover: those that the policy lists, or else those that the graph shows."""

from collections.abc import Collection, Iterable

from lineagewatch.common.graphs import components, reachable
from lineagewatch.common.text import printable
from lineagewatch.events.names import canonical
from lineagewatch.policy.patterns import PolicyIndex, plain_name
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph

#: Whose data a dataset has: the values of its tag `subject_type`.
Subjects = frozenset[str]
_NOBODY: Subjects = frozenset()
_ANYBODY: Subjects = frozenset({""})  # It is personal, and does not say whose.


def source_name(written: str, graph: Graph) -> str:
    """Return the name of a source, which no event need have named yet."""
    return graph.find(written) or graph.resolve(canonical(printable(written.strip())))


def is_source(name: str, graph: Graph, policy: PolicyIndex) -> bool:
    """Tell whether erasing this dataset erases the person: the policy lists it or, with no list, nothing feeds it."""
    if policy.policy.erasure.sources:
        return bool(policy.erasure_sources.matching(graph.aliases.names(name)))
    return graph.predecessors(name) <= {name}


class Sources:
    """Knows where personal data enters the estate.

    By default that is each personal dataset with none above it that has the same people: `crm/people`, but not
    `wh/customers`, which is loaded from it. Datasets that feed each other are sources alike.
    """

    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self._graph, self._profiles, self._policy = graph, profiles, policy
        self.are_listed = bool(policy.policy.erasure.sources)
        self._known = False  # Nothing is worked out until a request asks.
        self._entering: dict[str, Subjects] = {}  # the sources, each with the people who enter there
        self._above: dict[str, Subjects] = {}  # by dataset: the people who are in personal datasets upstream
        self._own: dict[str, tuple[Subjects, Subjects]] = {}  # see `_describe`
        self._cyclic: set[str] = set()
        self._stopping: set[str] = set()  # the datasets that pass nothing on
        self._droppable: set[str] = set()
        self._declared_up: dict[str, set[str]] = {}
        self._declared_down: dict[str, set[str]] = {}
        self._written: dict[str, str] = {}  # the names in the policy and its imports, as they were last resolved
        self._declared: set[str] = set()  # the datasets that those name
        self._ancestors: dict[str, set[str]] = {}  # of the sources that something feeds
        self._in_ancestry: set[str] = set()
        self._nearest: dict[str, tuple[list[str], set[str]]] = {}  # see `_find_nearest`
        self._changed = False
        #: It rises whenever `around` may have changed.
        self.revision = 0
        self._asked_about: dict[str, Subjects] = {}  # the erased datasets

    def frozen(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> "Sources":
        sources = Sources(graph, profiles, policy)
        sources._known, sources._entering = self._known, self._entering.copy()
        sources._declared_up, sources._declared_down = self._declared_up.copy(), self._declared_down.copy()
        sources._declared = self._declared
        return sources

    def names(self) -> list[str]:
        """Return the sources of all kinds of people."""
        return sorted(self._sources())

    def missed(self, request: Request) -> list[str]:
        """Return the sources of the request's person in which nobody erased, and no count found them."""
        if all(erasing.opened_by == "source_emptied" for erasing in request.erasings):
            return []  # A table was emptied. There is no person to look for elsewhere.
        sources = self._sources()
        if self.are_listed:
            return sorted(sources.keys() - set(request.starts))
        if request.awaits_erasure:
            return []  # Nothing says yet what kind of person it is.
        subjects = self._subjects_of(request)
        return sorted(
            name
            for name, entering in sources.items()
            if name not in request.starts
            and ("" in entering or not subjects or subjects & entering)
            and self._ancestors_of(name).isdisjoint(request.starts)  # Then it is judged as a copy.
        )

    def nearest_copies(self, dataset: str) -> list[str]:
        """Return the personal datasets that get this one's data, with no personal one between."""
        if dataset not in self._nearest:
            self._nearest[dataset] = self._find_nearest(dataset)
        return self._nearest[dataset][0]

    def _find_nearest(self, dataset: str) -> tuple[list[str], set[str]]:
        """Return those, and all datasets on which the answer rests."""

        def onward(name: str) -> Iterable[str]:
            ends = self._profiles[name].passes_nothing_on or (name != dataset and self._people_in(name))
            return () if ends else self._fed(name)

        below = reachable([dataset], onward) - {dataset}
        return sorted(filter(self._people_in, below)), below | {dataset}

    def around(self, datasets: set[str], exempt: set[str]) -> object:
        """Return all that decides what requests must cover, given where they start and what they may keep."""
        above = {name: sorted(self._ancestors_of(name) & datasets) for name in self._sources() if not self.are_listed}
        sources = [(name, sorted(people), above.get(name)) for name, people in sorted(self._sources().items())]
        return sources, list(map(self.nearest_copies, sorted(exempt)))

    def _subjects_of(self, request: Request) -> Subjects:
        for name in request.named:
            if name not in self._asked_about:
                self._asked_about[name] = self._subject_types(name)
        return _NOBODY.union(*map(self._asked_about.__getitem__, request.named))

    def _subject_types(self, dataset: str) -> Subjects:
        values = self._profiles[dataset].tag_values("subject_type")
        return frozenset(value.strip().casefold() for value in values) - {"", "none"}

    def _sources(self) -> dict[str, Subjects]:
        if not self._known:
            self._start_anew()
        return self._entering

    def _start_anew(self) -> None:
        graph, policy = self._graph, self._policy
        self._known, self.revision = True, self.revision + 1
        for index in (self._above, self._own, self._cyclic, self._declared_up, self._declared_down, self._ancestors):
            index.clear()
        if self.are_listed:
            self._entering = {source_name(written, graph): _ANYBODY for written in policy.policy.erasure.sources}
            return
        in_policy = (canonical(name) for pattern in policy.policy.datasets if (name := plain_name(pattern)))
        self._written = {name: graph.resolve(name) for name in policy.declared.dataset_names().union(in_policy)}
        for job in policy.policy.declared.jobs:
            for source in (self._written[read.dataset] for read in job.inputs):
                for target in map(self._written.__getitem__, job.outputs):
                    self._declared_up.setdefault(target, set()).add(source)
                    self._declared_down.setdefault(source, set()).add(target)
        self._entering = {}
        self._declared = set(self._written.values())
        everything = graph.datasets() | self._declared
        for name in everything:
            self._describe(name)
        self._stopping = {name for name in everything if self._profiles[name].passes_nothing_on}
        self._settle(everything)

    def _people_in(self, name: str) -> Subjects:
        """Return whose data the dataset has, or nobody's if it can be no source."""
        profile = self._profiles[name]
        is_left_out = profile.settings.ignore or profile.settings.backup or profile.dbt_helper
        if profile.personal and profile.gets_verdicts and not is_left_out:
            if any(edge.drops for edge in self._graph.feeds_into(name)):
                self._droppable.add(name)
            exists = name in self._graph or name in self._declared
            if exists and not (name in self._droppable and self._profiles.is_dropped(name)):
                return self._subject_types(name) or _ANYBODY
        return _NOBODY

    def _describe(self, name: str) -> bool:
        """Note whose data the dataset has, and whose it stands for to its copies. Tell whether that has changed."""
        has = self._people_in(name)
        # Nobody erases in a held dataset, so nothing follows its copies. They need erasures of their own.
        described = has, _NOBODY if self._profiles[name].settings.hold else has
        former = self._own.pop(name, (_NOBODY, _NOBODY))
        if has:
            self._own[name] = described
        self._changed |= former != described and name in self._entering
        return former != described

    def _feeders(self, name: str) -> Iterable[str]:
        found, declared = self._graph.predecessors(name), self._declared_up.get(name)
        return declared.union(found) if declared else found

    def _fed(self, name: str) -> Iterable[str]:
        found, declared = self._graph.successors(name), self._declared_down.get(name)
        return declared.union(found) if declared else found

    def _passing_feeders(self, name: str) -> Iterable[str]:
        return (feeder for feeder in self._feeders(name) if not self._profiles[feeder].passes_nothing_on)

    def _ancestors_of(self, source: str) -> set[str]:
        """Return the datasets whose erased data can get to the source."""
        if not self._feeders(source):
            return set()
        if source not in self._ancestors:
            self._ancestors[source] = reachable([source], self._passing_feeders)
            self._in_ancestry |= self._ancestors[source]
        return self._ancestors[source]

    def _settle(self, changed: Iterable[str]) -> None:
        """Look again at these datasets and all below them, inputs first."""
        order = components(changed, lambda name: () if name in self._stopping else self._fed(name))
        for members in reversed(order):
            (self._cyclic.update if len(members) > 1 else self._cyclic.difference_update)(members)
            self._weigh(members)

    def _handed_on(self, feeder: str) -> Subjects:
        """Return the people whom this dataset puts above those that it feeds."""
        return self._above.get(feeder, _NOBODY).union(self._own[feeder][1] if feeder in self._own else ())

    def _weigh(self, members: list[str]) -> bool:
        """Work out who is above a dataset, or above those of one cycle. Tell whether that has changed."""
        above = _NOBODY
        for feeder in {feeder for name in members for feeder in self._passing_feeders(name)}.difference(members):
            above |= self._handed_on(feeder)
        changed = False
        for name in members:
            changed |= self._above.pop(name, _NOBODY) != above
            if above:
                self._above[name] = above
            has = self._own[name][0] if name in self._own else _NOBODY
            entering = _NOBODY if "" in above or (above and has == _ANYBODY) else has - above
            if self._entering.pop(name, _NOBODY) != entering:
                self._changed = True
                self._ancestors.pop(name, None)
            if entering:
                self._entering[name] = entering
        return changed

    def notice(self, update: Update, requests: Collection[Request]) -> set[str]:
        """Take in a batch, and return the ids of those requests that may now miss other sources."""
        if not self._known:
            return set()
        keeping = set()
        if self._nearest and self._has_other_nearest(update):
            self.revision += 1
            keeping = {request.id for request in requests if request.history.ruled("keep")}
        return keeping | self._with_other_sources(update, requests)

    def _has_other_nearest(self, update: Update) -> bool:
        rewiring, changed = update.rewiring, False
        suspects = update.restated.union(rewiring.implied, *rewiring.added, *rewiring.removed)
        suspects.update((edge.dataset for edge in rewiring.new_feeds), self._droppable if update.changes.runs else ())
        for name, (nearest, below) in self._nearest.items():
            if not below.isdisjoint(suspects):
                self._nearest[name] = self._find_nearest(name)
                changed |= bool(rewiring.renamed) or nearest != self._nearest[name][0]
        return changed

    def _with_other_sources(self, update: Update, requests: Iterable[Request]) -> set[str]:
        rewiring, resolve = update.rewiring, self._graph.resolve
        if self.are_listed:
            before = self._entering
            if rewiring.renamed:
                self._start_anew()
            return {request.id for request in requests} if before != self._entering else set()
        if rewiring.renamed and any(resolve(name) != was for name, was in self._written.items()):
            self._known, self.revision = False, self.revision + 1
            self._asked_about.clear()
            self._nearest.clear()
            return {request.id for request in requests}
        self._changed = False
        for name in self._asked_about.keys() & update.restated:
            self._changed |= self._asked_about.pop(name) != self._subject_types(name)
            self._asked_about[name] = self._subject_types(name)
        edges = [(source, target) for source, target in rewiring.added | rewiring.removed if source != target]
        flipped = set()
        for name in update.restated.union(rewiring.implied, (source for source, _ in edges)):
            if self._profiles[name].passes_nothing_on != (name in self._stopping):  # as if its edges had come or gone
                self._stopping ^= {name}
                flipped.add(name)
                edges += ((name, target) for target in self._fed(name) if target != name)
        moved = self._moved_ancestors(edges)
        self._follow(update, edges, flipped)
        if not (self._changed or moved):
            return set()
        self.revision += 1
        return {request.id for request in requests if self._changed or not moved.isdisjoint(request.starts)}

    def _moved_ancestors(self, edges: list[tuple[str, str]]) -> set[str]:
        """Return the datasets that may have come to lie above a source, or ceased to."""
        edges = [edge for edge in edges if edge[1] in self._entering or edge[1] in self._in_ancestry]
        if not edges:
            return set()
        targets, feeders = {target for _, target in edges}, {source for source, _ in edges}
        for name, above in list(self._ancestors.items()):
            if name in targets or not targets.isdisjoint(above):
                del self._ancestors[name]
        moved = feeders | reachable(feeders, self._feeders)
        self._in_ancestry |= moved
        return moved

    def _follow(self, update: Update, edges: list[tuple[str, str]], flipped: set[str]) -> None:
        rewiring = update.rewiring
        dropping = {edge.dataset for edge in rewiring.new_feeds if edge.drops}
        suspects = update.restated | rewiring.implied | dropping | (self._droppable if update.changes.runs else set())
        had_people = suspects & self._own.keys()
        described = {name for name in suspects if self._describe(name)} | update.reclassified
        if closing := [target for source, target in edges if self._may_close_a_cycle(source, target)]:
            self._settle(closing)
        may_hand_on_less = flipped | (described & had_people)
        pending = described.union(
            target
            for source, target in (*edges, *((name, target) for name in described for target in self._fed(name)))
            if source in may_hand_on_less or not self._brings_nobody_new(source, target)
        )
        in_cycles = set()
        while pending:
            if (name := pending.pop()) in self._cyclic:
                in_cycles.add(name)
                continue
            before = self._above.get(name, _NOBODY)
            if self._weigh([name]):
                grew = before <= self._above.get(name, _NOBODY)
                pending.update(one for one in self._fed(name) if not (grew and self._brings_nobody_new(name, one)))
        self._settle(in_cycles)

    def _brings_nobody_new(self, source: str, target: str) -> bool:
        """Tell whether the edge stands and changes nothing. A table of 10,000 loads need not weigh all for one more."""
        stands = source in self._graph.predecessors(target)
        return stands and (source in self._stopping or self._handed_on(source) <= self._above.get(target, _NOBODY))

    def _may_close_a_cycle(self, source: str, target: str) -> bool:
        """Tell whether a new edge does, or a lost one did. Most lead to a dataset that nothing reads."""
        if source in self._cyclic and target in self._cyclic:
            return True
        return bool(self._fed(target)) and target in reachable([source], self._feeders)
