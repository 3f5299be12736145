"""How many datasets lie downstream, for every dataset at once."""

from collections.abc import Collection, Iterator, Mapping

# Each dataset holds one bit for each that is counted. Past 20,000 datasets, only a sample is.
_MOST_BITS = 400_000_000


def _leaves_first(downstream: Mapping[str, Collection[str]]) -> Iterator[str]:
    seen: set[str] = set()
    for root in downstream:
        stack = [] if root in seen else [(root, iter(downstream[root]))]
        seen.add(root)
        while stack:
            name, children = stack[-1]
            if (child := next((below for below in children if below not in seen), None)) is None:
                stack.pop()
                yield name
            else:
                seen.add(child)
                stack.append((child, iter(downstream[child])))


class Reach:
    """Counts the datasets downstream of any dataset. `downstream` must have every dataset as a key."""

    def __init__(self, downstream: Mapping[str, Collection[str]], most_bits: int = _MOST_BITS) -> None:
        self._downstream = downstream
        self._one_in = max(-(-(len(downstream) ** 2) // most_bits), 1)
        self._positions = {name: position for position, name in enumerate(sorted(downstream)[:: self._one_in])}
        self._below = below = {name: self._bit(name) for name in downstream}  # itself included
        order, changed = list(_leaves_first(downstream)), True
        while changed:  # Only cycles need more than one round.
            changed = False
            for name in order:
                bits = self._union([name, *downstream[name]])
                changed |= bits != below[name]
                below[name] = bits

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
