"""Turns the gaps of one section into a draft's entries: the globs first, and then what they leave over."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from lineagewatch.policy.patterns import escape_pattern
from lineagewatch.queries.policy.folds import Fold
from lineagewatch.queries.policy.gaps import PolicyGap
from lineagewatch.queries.policy.globs import cover
from lineagewatch.queries.policy.offers import OFFERS, Offer


@dataclass(frozen=True)
class SectionNames:
    """All that a glob in one section could match."""

    aliases: Mapping[str, tuple[str, ...]]  # every dataset or job, with all its names
    needless: set[str]  # those on which a tag or a purpose has no effect
    folds: list[Fold]


@dataclass
class DraftEntry:
    pattern: str
    is_glob: bool
    offers: list[Offer] = field(default_factory=list)
    gaps: dict[str, PolicyGap] = field(default_factory=dict)  # what it covers, by name


def entries_of(gaps: list[PolicyGap], names: SectionNames) -> list[DraftEntry]:
    """Return entries that offer each lacking setting once, so that no glob hides an entry below it.

    `gaps` come in order of their weight, which the entries keep.
    """
    by_name = {gap.name: gap for gap in gaps}
    globs: dict[str, DraftEntry] = {}
    singles = {gap.name: _single(gap) for gap in gaps}
    lacking = defaultdict(set)
    for gap in gaps:
        for offer in gap.offers:
            if offer.suggested:
                singles[gap.name].offers.append(offer)
            else:
                lacking[offer].add(gap.name)
    for offer in filter(lacking.__contains__, OFFERS):
        left = lacking[offer]
        exact = bool(offer.untrue_if)
        others = names.aliases.keys() - left
        if not exact:
            others -= names.needless
        covered = cover(left, [alias for name in others for alias in names.aliases[name]], exact)
        left.difference_update(*covered.values())
        for fold in names.folds:
            if not fold.also_matches and left.issuperset(fold.names):
                covered[fold.glob] = fold.names
                left.difference_update(fold.names)
        for glob, members in covered.items():
            entry = globs.setdefault(glob, DraftEntry(glob, True))
            entry.offers.append(offer)
            entry.gaps |= {name: by_name[name] for name in members}
        for name in left:
            singles[name].offers.append(offer)
    widest_first = sorted(globs.values(), key=lambda entry: (-len(entry.gaps), entry.pattern))
    # A gap with nothing to offer is there for its note.
    return [*widest_first, *(entry for name, entry in singles.items() if entry.offers or not by_name[name].offers)]


def _single(gap: PolicyGap) -> DraftEntry:
    pattern = gap.name if gap.folded else escape_pattern(gap.name)
    return DraftEntry(pattern, is_glob=False, gaps={gap.name: gap})
