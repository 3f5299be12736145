"""A policy to fill in. As drafted it loads and asserts nothing: every setting is left to a person."""

import json
from collections.abc import Collection, Iterator, Mapping

from pydantic import Field

from lineagewatch.common.graphs import components
from lineagewatch.queries.policy.entries import DraftEntry, Fold, SectionNames, entries_of, suggest_folds
from lineagewatch.queries.policy.gaps import TAGS, Gaps, Offer, PolicyGap, find_gaps
from lineagewatch.queries.question import Answer, Question
from lineagewatch.view import View
from lineagewatch_emit import LEGAL_BASES

# Each dataset has a bit for every other one. Past 20,000 datasets that is too many, and only a sample gets bits.
_MOST_BITS = 400_000_000

_LONGEST_PLAIN_KEY = 1000  # YAML allows 1,024 characters, unless the key follows a `?`.
_EXAMPLES = 10
_LONGEST_EXAMPLES = 300  # characters

_HEAD = """\
# A Lineagewatch policy, drafted from the lineage and samples so far. What a policy in use already says is left out.
# It asserts nothing yet: remove the # before a setting that is true, and give it a value.
# The globs that cover most come first, and then single entries, the most consequential first. A glob also covers names
# that are yet to come. For each setting the first match wins, so put an exception ABOVE its glob.
# Check your edits with `lineagewatch policy check FILE`.

controller:
  # name:
  # contact:

erasure:
  # The jobs that delete a person's rows, unless they send the lineagewatch_erasure facet.
  # jobs: []
"""
_ABOUT_FOLDS = """\
# Names that differ only in a date, an id or a number. All that match a glob here become one job or dataset.
# That is untrue if they do different work, or hold different data. A write to one member then replaces nothing.
fold:"""
_ABOUT_DATASETS = """\
# Lines to fill in: {lines:,}. A line under a glob covers many datasets.
# Unclassified datasets: {unclassified:,}. Datasets whose events could not show an erasure: {doubted:,}.
#   tags     subject_type says whose data it holds, such as customer, or none if it is not personal.
#   ignore   true for scratch data that needs no classification.
# The rest make erasures read as cleared, rightly or not. If in doubt, run `lineagewatch-emit inspect` instead.
#   writes              replace if EVERY write replaces the whole dataset, view if it stores nothing, else append.
#   history             how long old versions keep removed rows, such as 7d.
#   drop_deletes        true if a DROP deletes the files.
#   unreported_inputs   clean if people are erased in the place from which it is reloaded, which no event names.
datasets:"""
_ABOUT_JOBS = """\
# Lines to fill in: {lines:,}. A line under a glob covers many jobs.
# Jobs without a purpose or a legal basis: {count:,}. Only those that touch personal data need them.
#   legal_basis   one of {bases}
jobs:"""


class Reach:
    """Counts the datasets downstream of any dataset. `downstream` must have every dataset as a key."""

    def __init__(self, downstream: Mapping[str, Collection[str]], most_bits: int = _MOST_BITS) -> None:
        self._downstream = downstream
        self._one_in = max(-(-(len(downstream) ** 2) // most_bits), 1)
        self._positions = {name: position for position, name in enumerate(sorted(downstream)[:: self._one_in])}
        self._below = {name: self._bit(name) for name in downstream}  # itself included
        for cycle in components(downstream, downstream.__getitem__):
            bits = self._union([*cycle, *(child for name in cycle for child in downstream[name])])
            self._below.update(dict.fromkeys(cycle, bits))

    @property
    def exact(self) -> bool:
        return self._one_in == 1

    def _bit(self, name: str) -> int:
        return 1 << self._positions[name] if name in self._positions else 0

    def _union(self, names: Collection[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._below[name]
        return bits

    def count(self, starts: Collection[str]) -> int:
        """Count the other datasets downstream of any of these. The result is zero only if there are none."""
        sampled = self._union(starts).bit_count() - sum(name in self._positions for name in starts)
        direct = {child for name in starts for child in self._downstream[name]}.difference(starts)
        return max(sampled * self._one_in, len(direct))


class Draft(Answer):
    draft: str = Field(description="A policy file.")


class DraftQuestion(Question[Draft]):
    """What neither the events nor the monitor's policy say, as a policy to fill in."""

    path = "/api/v1/policy/draft"

    def answer(self, view: View) -> Draft:
        return Draft(basis=view.basis, draft=_draft(find_gaps(view)))


def _draft(gaps: Gaps) -> str:
    below = Reach(gaps.downstream)
    dataset_folds = suggest_folds(gaps.dataset_names, gaps.dataset_names, of_datasets=True)
    job_folds = suggest_folds(gaps.one_off_jobs, gaps.job_names, of_datasets=False)
    unclassified = sum(any(map(_is_tags, gap.offers)) for gap in gaps.datasets)
    doubted = sum(not all(map(_is_tags, gap.offers)) for gap in gaps.datasets)
    dataset_names = SectionNames(gaps.dataset_names, gaps.needless_datasets, dataset_folds)
    job_names = SectionNames({job: (job,) for job in gaps.job_names}, gaps.needless_jobs, job_folds)
    of_datasets, of_jobs = _section(gaps.datasets, dataset_names, below), _section(gaps.jobs, job_names, below)
    lines = [
        _HEAD,
        *_folds({"jobs": job_folds, "datasets": dataset_folds}),
        _ABOUT_DATASETS.format(lines=_to_fill_in(of_datasets), unclassified=unclassified, doubted=doubted),
        *of_datasets,
        "",
        _ABOUT_JOBS.format(lines=_to_fill_in(of_jobs), count=len(gaps.jobs), bases=", ".join(LEGAL_BASES)),
        *of_jobs,
    ]
    return "\n".join(lines) + "\n"


def _to_fill_in(section: list[str]) -> int:
    return sum(line.startswith("    # ") for line in section)


def _is_tags(offer: Offer) -> bool:
    return offer == TAGS or offer.suggested


def _folds(sections: dict[str, list[Fold]]) -> Iterator[str]:
    if not any(sections.values()):
        return
    yield _ABOUT_FOLDS
    for section, folds in sections.items():
        if folds:
            yield f"  {section}:"
        for fold in folds:
            note = f"{len(fold.names):,} names, from {fold.names[0]} to {fold.names[-1]}."
            if fold.also_matches:
                note += f" It also matches {_listed(fold.also_matches)}: narrow it first."
            yield f"  # {_one_line(note)}"
            yield f"    # - {_quoted(fold.glob)}"
    yield ""


def _section(gaps: list[PolicyGap], names: SectionNames, below: Reach) -> list[str]:
    reach = {gap.name: below.count(gap.datasets) for gap in gaps}
    ranked = sorted(
        gaps, key=lambda gap: (not gap.blocks_erasure, not gap.personal, -reach[gap.name], -len(gap.datasets), gap.name)
    )
    lines: list[str] = []
    for entry in entries_of(ranked, names):
        gap = next(iter(entry.gaps.values()))
        notes = _about_glob(entry) if entry.is_glob else [*gap.notes, _downstream(reach[gap.name], below.exact)]
        lines += _entry(entry, notes)
    return lines


def _about_glob(entry: DraftEntry) -> list[str]:
    stem = entry.pattern.partition("*")[0]
    notes = [f"Covers {len(entry.gaps):,}: {_listed([name.removeprefix(stem) for name in sorted(entry.gaps)])}."]
    if waited_for := sum(gap.blocks_erasure for gap in entry.gaps.values()):
        notes.append(f"An erasure waits for {waited_for:,} of them.")
    if personal := sum(gap.personal for gap in entry.gaps.values()):
        notes.append(f"Personal data reaches {personal:,} of them.")
    return notes


def _entry(entry: DraftEntry, notes: list[str]) -> Iterator[str]:
    key = _quoted(entry.pattern)
    yield ""
    yield "  # " + _one_line(" ".join(notes))
    yield from [f"  {key}:"] if len(key.encode()) <= _LONGEST_PLAIN_KEY else [f"  ? {key}", "  :"]
    for offer in entry.offers:
        yield f"    # {_one_line(offer.line)}" + (f"  # Untrue if {offer.untrue_if}." if offer.untrue_if else "")


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:_EXAMPLES])
    if len(shown) > _LONGEST_EXAMPLES:
        return f"{names[0]} and {len(names) - 1:,} more" if names[1:] else shown
    return f"{shown} and {len(names) - _EXAMPLES:,} more" if names[_EXAMPLES:] else shown


def _downstream(reach: int, exact: bool) -> str:
    amount = f"{reach:,}" if exact else f"About {reach:,}"
    noun = "dataset" if reach == 1 else "datasets"
    return f"{amount} {noun} downstream." if reach else "Nothing downstream."


def _quoted(pattern: str) -> str:
    return _one_line(json.dumps(pattern, ensure_ascii=False))


def _one_line(text: str) -> str:
    """Escape what is not printable. YAML knows several line breaks, and a name must not end a comment or key."""
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in text)
