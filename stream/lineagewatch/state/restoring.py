"""Finds the store from which to read the log: the last checkpoint that is sound for the purpose, or an empty one.

A new replica, a damaged one, a void, another `fold` and `--as-of` all start here.
"""

import logging
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Raw

from lineagewatch.common.place import BadPiece
from lineagewatch.events.corrections import Corrections
from lineagewatch.events.facts import Blob, Correction, DatasetFact, DatedFact, Fact, JobFact, Mention, Retry
from lineagewatch.policy.model import FoldSettings
from lineagewatch.state import keys
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.checkpoints import STORE, Checkpoint, Checkpoints, File, Progress
from lineagewatch.state.database import CorruptStore, StoreError
from lineagewatch.state.migration import migrate
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """What a store is to be built under."""

    fold: FoldSettings
    corrections: Corrections
    #: Where in the log a checkpoint may stand.
    offsets: range = range(0)
    as_of: int | None = None

    def may_start_from(self, checkpoint: Checkpoint) -> bool:
        """Tell what the manifest can tell. Whether it holds an event that is void now, only its store can."""
        known = self.corrections.on_record.keys()
        if self.as_of is not None and (checkpoint.latest > self.as_of or checkpoint.corrections - known):
            return False
        was_reversed = (checkpoint.filters & known) - self.corrections.filters
        return checkpoint.offset in self.offsets and checkpoint.is_folded_by(self.fold) and not was_reversed


def restore_store(
    folder: Path,
    wanted: Wanted,
    checkpoints: Checkpoints | None,
    on_progress: Progress = lambda: None,
    distrusted: Collection[int] = (),
) -> Checkpoint | None:
    """Make the new `folder`, with a store in STORE that has the wanted corrections. Return its checkpoint, if any.

    The newest is tried first. If a correction reaches back before that, a binary search finds the last one that it
    spares, which goes by when the events arrived, whatever their dates.
    """
    found = checkpoints.all() if checkpoints else []
    untried = [one for one in found if wanted.may_start_from(one) and one.number not in distrusted]
    best: Checkpoint | None = None
    at_hand: dict[File, Path] = {}
    with TemporaryDirectory(dir=folder.parent) as scratch:
        index, last_tried = len(untried) - 1, Path(scratch, "none")
        while checkpoints and untried:
            checkpoint = untried[index]
            tried = Path(scratch, str(checkpoint.number))
            try:
                checkpoints.fetch(checkpoint.listed(STORE), tried, on_progress, at_hand)
                if checkpoint.store_format < keys.STORE_VERSION:
                    migrate(tried / STORE, on_progress)
                with Store(tried / STORE) as store:
                    is_sound = _take_on(store, wanted.corrections)
            except (BadPiece, CorruptStore) as damage:
                log.error("passing over a checkpoint", extra={"number": checkpoint.number, "error": str(damage)})
                del untried[index]
                index = max(0, index - 1)
            except OSError as error:
                raise StoreError(f"cannot fetch a checkpoint into {folder.parent}: {error.strerror}") from None
            else:
                best, untried = (checkpoint, untried[index + 1 :]) if is_sound else (best, untried[:index])
                index = len(untried) // 2
            shutil.rmtree(last_tried, ignore_errors=True)
            if best is checkpoint:
                shutil.rmtree(folder, ignore_errors=True)
                tried.rename(folder)
                at_hand = {file: folder / file.path for file in checkpoint.listed(STORE)}
            last_tried = tried
    if best is None:
        empty_store(folder / STORE, wanted).close()
    return best


def empty_store(path: Path, wanted: Wanted, durable: bool = True) -> Store:
    """Open a new store, for reading the log from its start."""
    store = Store(path, durable)
    store.fold_by(wanted.fold)
    apply_facts(store, wanted.corrections.on_record.values())
    return store


def _take_on(store: Store, corrections: Corrections) -> bool:
    """Add the corrections to a store, unless it would have come out otherwise under them."""
    before = store.corrections
    after = Corrections([*before.on_record.values(), *corrections.on_record.values()])
    if before.filters - after.filters or any(
        _may_touch(store, after.on_record[new]) for new in after.filters - before.filters
    ):
        return False
    apply_facts(store, corrections.on_record.values())
    store.totals.outdated = False
    apply_facts(store, ())
    return True


def _may_touch(store: Store, correction: Correction) -> bool:
    """Tell whether the store may have met an event that this void or unlink covers. In doubt, it has."""
    if correction.action == "unlink":
        return _has_link(store, set(correction.datasets))
    if any(family.jobs or family.placeholder_events for family in map(store.family, correction.runs)):
        return True
    subjects = _subjects(store, correction)
    for earlier in store.corrections.standing:  # An event under two voids is counted for both.
        has_period = earlier.until is not None or correction.until is not None
        if store.totals.voided.get(earlier.id) and (
            {*earlier.runs} & {*correction.runs} or (has_period and subjects & _subjects(store, earlier))
        ):
            return True
    if (until := correction.until) is None:
        return False
    periods = _periods(store, subjects) if correction.job else _periods_of_datasets(store, subjects)
    return any(first <= until and (correction.since is None or last >= correction.since) for first, last in periods)


def _has_link(store: Store, ends: set[str]) -> bool:
    recorded = ((name, store.datasets[name].links) for name in ends if name in store.datasets)
    searched = ((fact.dataset.name, fact.dataset.links) for fact in _searches(store))
    return any({name, link.name} == ends for name, links in chain(recorded, searched) for link in links)


def _searches(store: Store) -> Iterator[DatasetFact]:
    """Yield the events of searches. Neither their times nor their links are in a dataset's record."""
    return (fact for _, fact in store.database.read(keys.SEARCH, DatasetFact))


def _subjects(store: Store, void: Correction) -> set[str]:
    """Return the void's job or datasets, as it names them and as the store has folded them."""
    named = [JobFact(0, void.job)] if void.job else [DatasetFact(0, Mention(name)) for name in void.datasets]
    facts: list[Fact] = [*named, *map(store.folding, named)]
    jobs = {fact.job for fact in facts if isinstance(fact, JobFact)}
    return jobs | {fact.dataset.name for fact in facts if isinstance(fact, DatasetFact)}


def _periods(store: Store, jobs: set[str]) -> Iterator[tuple[int, int]]:
    return ((job.first_seen, job.last_seen) for job in map(store.jobs.get, jobs) if job)


def _periods_of_datasets(store: Store, names: set[str]) -> Iterator[tuple[int, int]]:
    for record in map(store.datasets.get, names):
        if record and record.first_seen and record.last_seen is not None:
            yield record.first_seen.time, record.last_seen
    yield from ((fact.time, fact.time) for fact in _searches(store) if fact.dataset.name in names)


def undated_facts(store: Store) -> Iterator[Fact]:
    """Yield those of a store's facts that count for `--as-of` any time, apart from the corrections."""
    yield from (Blob(name.decode(), Raw(rows)) for name, rows in store.database.scan(keys.BLOB))
    yield from (Retry(0, place.decode()) for place, _ in store.database.scan(keys.RETRY))
    yield from store.rejections()
    for said in (store.notices.values(), store.words()):
        yield from (fact for fact in said if not isinstance(fact, DatedFact))
