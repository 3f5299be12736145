"""The copies in a dossier: each one's verdict, what it rests on, and the picture of how the data got there."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from pydantic import BaseModel, Field

from lineagewatch.drawing.formats import to_svg
from lineagewatch.drawing.layout import lay_out
from lineagewatch.drawing.model import Edge, Node, Picture
from lineagewatch.events.names import split_name
from lineagewatch.reports.dossier.outcome import kept_text
from lineagewatch.reports.dossier.searches import search_lines
from lineagewatch.reports.dossier.steps import worded
from lineagewatch.reports.model import Cell, Columns, Figure, Note, Section, Table, Tone, Value, count, dated, plain
from lineagewatch.reports.words import Language, Words
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport, State, path_of

# The most urgent first.
TONES: dict[State, Tone] = {"stale": "bad", "unverified": "warn", "exempt": "quiet", "cleared": "good"}

_MOST_DRAWN = 30
_DEEPEST_INDENT = 20
_DEEPEST_LAYER = 7
# A picture of this size fills an A4 page with its smallest text at 6 pt.
_WIDEST, _TALLEST = 820, 1080

_MOST_CARDS = 12


def draw_tree(erasure: ErasureReport, say: Words) -> Figure:
    states = {verdict.dataset: verdict.state for verdict in erasure.datasets}
    names = dict.fromkeys(erasure.erased)
    sources: dict[str, str] = {}
    for verdict in sorted(erasure.datasets, key=lambda verdict: (list(TONES).index(verdict.state), len(verdict.path))):
        names.update(dict.fromkeys(verdict.path))
        steps = pairwise(verdict.path[1:] if verdict.path_omitted else verdict.path)
        sources.update((target, source) for source, target in steps)

    def state(name: str) -> str:
        return say(states[name]) if name in states else say("passed it on")

    def node_of(name: str) -> Node:
        namespace, short = split_name(name)
        return Node(name, short or name, namespace, state(name), states.get(name, ""), strong=name in erasure.erased)

    nodes = [node_of(name) for name in names]
    edges = [Edge(source, target) for target, source in sources.items()]
    tree = _depth_first(list(names), sources)
    caption = say("A thick border marks an erased dataset. Each arrow shows where a copy got the data.")
    whole = _fitted(nodes, edges) if len(nodes) <= _MOST_DRAWN else None
    if whole and _legible(whole):
        picture = whole
    else:
        depths = {name: depth for depth, name in tree}
        picture = _fitted(*_grouped(nodes, edges, depths, say, named=True))
        if not _legible(picture):
            picture = _fitted(*_grouped(nodes, edges, depths, say, named=False))
        caption += " " + say("Datasets with the same verdict and distance share a box. The tree below names each.")
    tones = {name: TONES[verdict] for name, verdict in states.items()}
    outline = [
        (min(depth, _DEEPEST_INDENT), Value(f"{name}: {state(name)}", tone=tones.get(name, ""))) for depth, name in tree
    ]
    svg = to_svg(picture, say("Where the data went"))
    return Figure(svg, picture.width, caption, outline, abridged=picture is not whole)


def _fitted(nodes: list[Node], edges: list[Edge]) -> Picture:
    """Lay the graph out in the direction that suits a page better."""
    return max(
        (lay_out(nodes, edges, len(nodes), downward) for downward in (False, True)),
        key=lambda layout: min(1, _WIDEST / layout.width, _TALLEST / layout.height),
    )


def _legible(picture: Picture) -> bool:
    return picture.width <= _WIDEST and picture.height <= _TALLEST


def _grouped(
    nodes: list[Node], edges: list[Edge], depths: dict[str, int], say: Words, named: bool
) -> tuple[list[Node], list[Edge]]:
    """Join the datasets of each layer that are marked alike. With `named`, one that is alone keeps its name."""
    groups: dict[tuple[int, str, bool], list[Node]] = {}
    for node in nodes:
        groups.setdefault((min(depths.get(node.id, 0), _DEEPEST_LAYER), node.state, node.strong), []).append(node)
    boxes, box_of = [], {}
    for first, *others in groups.values():
        box_of.update({node.id: first.id for node in (first, *others)})
        label = say("{count} datasets", count=len(others) + 1) if others else say("1 dataset")
        counted = replace(first, label=label, caption="")
        boxes.append(first if named and not others else counted)
    pairs = dict.fromkeys((box_of[edge.source], box_of[edge.target]) for edge in edges)
    return boxes, [Edge(source, target) for source, target in pairs if source != target]


def _depth_first(names: list[str], sources: dict[str, str]) -> list[tuple[int, str]]:
    copies: dict[str | None, list[str]] = {}
    for name in sorted(names, reverse=True):
        copies.setdefault(sources.get(name), []).append(name)
    found, stack = [], [(0, name) for name in copies.get(None, ())]
    while stack:
        depth, name = stack.pop()
        found.append((depth, name))
        stack += [(depth + 1, copy) for copy in copies.get(name, ())]
    return found


def explanation(verdict: DatasetVerdict, say: Words) -> str:
    """Say why. It goes by the reason's code, since an older snapshot may have other English for it."""
    if verdict.kept_until:
        return kept_text(verdict, say)
    if say.language is Language.EN or verdict.reason not in EXPLANATIONS:
        return verdict.explanation
    hold = verdict.explanation.partition(": ")[2] if verdict.reason == "legal_hold" else ""
    return say(EXPLANATIONS[verdict.reason]) + (f": {hold}" if hold else "")


def _observations(verdict: DatasetVerdict, say: Words) -> list[Value]:
    seen = plain(say("the verdict rests on the table's own log or rows")) if verdict.observed else []
    if verdict.searched_at:
        seen += plain(say("searched on {time}", time=say.when(verdict.searched_at)))
    if not verdict.search_can_tell:
        seen += plain(say("it has personal columns and no key, so a search cannot tell"), tone="warn")
    if verdict.inspected_at:
        seen += plain(say("log and files inspected on {time}", time=say.when(verdict.inspected_at)))
    if verdict.probed_at:
        text = say(
            "the person's rows counted on {time}: {rows}", time=say.when(verdict.probed_at), rows=verdict.rows_found
        )
        seen += plain(text, tone="bad" if verdict.rows_found else "")
    return seen


def _brief_row(verdict: DatasetVerdict, erasure: ErasureReport, say: Words) -> list[Cell]:
    why = [*plain(explanation(verdict, say)), *_observations(verdict, say)]
    why += plain(worded(verdict.settled_by, erasure, say), tone="quiet")
    if verdict.clears_at and not verdict.settled_by:
        why += plain(f"{say('Clears by itself')}: {say.when(verdict.clears_at)}")
    if verdict.aliases:
        why += plain(f"{say('Taken to be the same as')}: {', '.join(verdict.aliases)}", tone="quiet")
    if verdict.writes_without_lineage:
        why += plain(f"{say('Writes without lineage')}: {verdict.writes_without_lineage}", tone="warn")
    evidence = verdict.evidence
    shown_by = [*plain(evidence.job), *plain(evidence.run, say.when(evidence.time), tone="quiet")]
    return [plain(verdict.dataset), [Value(say(verdict.state), verdict.origin, TONES[verdict.state])], why, shown_by]


def copies_sections(erasure: ErasureReport, say: Words) -> list[Section]:
    """List the copies, the most urgent first. On pages, a few get a card each, and many get a row each."""
    verdicts = sorted(erasure.datasets, key=lambda verdict: list(TONES).index(verdict.state))
    legend = say(
        "A stale copy still holds the data, an unverified one may, and a cleared one no longer does. "
        "An exempt one is under a legal hold, is a backup that will expire, or is not personal."
    )
    columns: Columns[DatasetVerdict] = {
        say("Dataset"): lambda one: plain(one.dataset),
        say("Verdict"): lambda one: [Value(say(one.state), one.origin, TONES[one.state])],
        say("Why"): lambda one: plain(explanation(one, say)),
        say("Job"): lambda one: plain(one.evidence.job),
        say("Run"): lambda one: plain(one.evidence.run),
        say("Time"): lambda one: dated(one.evidence.time, say),
        say("Path"): lambda one: plain(path_of(one, " → ", "…")),
        say("Observed"): lambda one: _observations(one, say),
        say("What settles it"): lambda one: plain(worded(one.settled_by, erasure, say)),
        say("Clears by itself"): lambda one: dated(one.clears_at, say),
        say("Taken to be the same as"): lambda one: plain(*one.aliases),
        say("Writes without lineage"): lambda one: count(n, "warn") if (n := one.writes_without_lineage) else [],
    }
    nothing = say("No dataset has a verdict.")
    brief = Table.of(verdicts, columns, nothing, cards=True)
    # A CSV file holds this table alone, so here it repeats what pages have in the sections on searches.
    found: Columns[DatasetVerdict] = {
        say("Search"): lambda one: [Value(line.text, tone=line.tone) for line in search_lines(one, say, most=None)]
    }
    whole = Table.of(verdicts, {**columns, **found}, nothing, cards=True, main=True)
    if len(verdicts) > _MOST_CARDS:
        brief = Table([*whole.columns[:3], say("Shown by")], [_brief_row(one, erasure, say) for one in verdicts])
    return [
        Section(say("Copies"), [Note(legend, "quiet"), brief], only_for="pages"),
        Section(say("Copies"), [Note(legend, "quiet"), whole], only_for="sheets"),
    ]


class Clearance(BaseModel):
    """Counts each cleared copy once."""

    observed: int = Field(0, description="Seen to be clear, by a search or in the table's log or rows.")
    emitted: int = 0
    asserted: int = 0
    declared: int = 0


def clearance_of(erasure: ErasureReport) -> Clearance:
    cleared = (verdict for verdict in erasure.datasets if verdict.state == "cleared")
    return Clearance(**Counter("observed" if verdict.observed else verdict.origin for verdict in cleared))


def clearance_note(clearance: Clearance, say: Words) -> Note:
    counts = clearance.model_dump()
    if not any(counts.values()):
        return Note(say("No copy is cleared."))
    text = say(
        "Cleared copies: {total}. Seen to be clear in the table itself: {observed}. Resting on events: {emitted}. "
        "Resting on somebody's word: {word} (the policy: {asserted}, "
        "an operator or an announcement: {declared}).",
        total=sum(counts.values()),
        word=clearance.asserted + clearance.declared,
        **counts,
    )
    return Note(text)
