"""Advice before it is put into words, so that a report can word it in another language."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    """The first names of a list, and how many more it has."""

    first: tuple[str, ...]
    more: int = 0


@dataclass(frozen=True)
class Sentences:
    """Sentences by their keys in `explain.sentences`, and what fills their blanks. Snapshots store it as JSON."""

    sentences: tuple[str, ...]
    values: dict[str, str | Names]

    def followed_by(self, sentence: str, **values: str | Names) -> "Sentences":
        return Sentences((*self.sentences, sentence), self.values | values)
