"""Folds event files into a store."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.facts import Fact, Rejection
from lineagewatch.events.files.reader import STANDARD_INPUT, read_events
from lineagewatch.state.fold import fold
from lineagewatch.state.store import Store

_BATCH = 8000


def load_files(store: Store, paths: Sequence[Path], until: int | None = None) -> None:
    """Events dated after `until` are left out. Raises UserError for a path with no usable event."""
    facts = (fact for path in paths for fact in _facts_in(path))
    while batch := list(islice(facts, _BATCH)):
        fold(store, batch, until=until)


def _facts_in(path: Path) -> Iterator[Fact]:
    now, usable, first_problem = wall_clock(), False, ""
    places: dict[str, int] = {}
    for file, line, raw in read_events(path):
        try:
            fact, blobs = decode(raw, now)
        except Rejected as rejected:
            place = f"{file}, line {line}"
            places[place] = count = places.get(place, 0) + 1
            first_problem = first_problem or f" ({place}: {rejected})"
            yield Rejection(now, place if count == 1 else f"{place} ({count})", rejected.reason, rejected.field)
            continue
        usable = True
        yield from blobs
        yield fact
    if not usable:
        where = "standard input" if path == STANDARD_INPUT else path
        raise UserError(f"{where} holds no usable OpenLineage event{first_problem}")
