"""Folds the facts of a backup into a store, with no broker."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from shutil import rmtree

from lineagewatch.events.facts import Correction, Fact
from lineagewatch.events.records import UnreadableRecord, unpack
from lineagewatch.kafka.backup import StoredRecord
from lineagewatch.policy.model import Policy
from lineagewatch.state.fold import fold
from lineagewatch.state.store import Store

_BATCH = 2000


@contextmanager
def replayed(records: Callable[[], Iterable[StoredRecord]], policy: Policy, folder: Path) -> Iterator[Store]:
    """Yield the store that a monitor would have after these records. It lives in `folder`, which is then deleted."""
    corrections: list[Correction] = []
    while True:  # A second pass is needed if there are voids.
        try:
            with Store(folder, durable=False) as store:
                store.fold_by(policy.fold)
                fold(store, corrections)
                facts = _facts(records())
                while batch := list(islice(facts, _BATCH)):
                    fold(store, batch)
                if not store.totals.outdated:
                    yield store
                    return
                corrections = list(store.corrections.on_record.values())
        finally:
            rmtree(folder, ignore_errors=True)


def _facts(records: Iterable[StoredRecord]) -> Iterator[Fact]:
    for value in (record.value or b"" for record in records if record.topic == "facts"):
        try:
            yield from unpack(value)
        except UnreadableRecord:
            if value.startswith(b'{"version":'):  # Any other is somebody else's, which a monitor skips too.
                raise
