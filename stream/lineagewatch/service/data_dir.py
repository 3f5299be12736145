"""Manages a monitor's data directory: the store, and scratch space for copies of it."""

import fcntl
import logging
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import FOLDER_MODE, make_private, private_opener
from lineagewatch.events.redaction.keys import is_guessable
from lineagewatch.kafka.facts_log import Ledger
from lineagewatch.kafka.port import TopicOffsets
from lineagewatch.state.database import CorruptStore
from lineagewatch.state.migration import folders_of_an_upgrade, migrate
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)

_STORE = re.compile(r"store(\.\d+)?")


class DataDir:
    """Locks the directory for this process, makes it private, and opens the store in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / "scratch"
        self._store, self.history = path / "store", path / "history"
        try:
            path.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self._lock = open(path / "lock", "a", opener=private_opener)  # noqa: SIM115
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(FOLDER_MODE, exist_ok=True)
            # A folder that serves others too keeps its mode, and so does a volume's root that is not ours.
            # The store and the scratch space in it are private either way.
            ours = {path / "lock", self.scratch, self.history, *self._stores(), *folders_of_an_upgrade(self._store)}
            if set(path.iterdir()) <= ours:
                with suppress(PermissionError):
                    make_private(path)
        except BlockingIOError:
            raise UserError(f"another process is using {path}: give each its own data directory") from None
        except OSError as error:
            raise UserError(f"cannot use the data directory {path}: {error.strerror}") from None

    def open_store(self, on_progress: Callable[[], None] = lambda: None) -> Store:
        """Open the newest store, and delete the others. None may be open."""
        *former, newest = self._stores() or [self._store]
        for path in former:
            self.remove(path)
        if newest != self._store:
            newest.rename(self._store)
        migrate(self._store, on_progress)
        return self._open(self._store)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield the name for a new folder, which is deleted on exit."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder, "draft")

    def install(self, made: Path) -> Store:
        """Make a closed store the newest, and open it. A crash leaves it whole, or leaves the one before the newest.

        An open RocksDB cannot be renamed, and the one before may still be answering. So this is `store.N` for now.
        """
        path = self.path / f"store.{max(map(_generation, self._stores()), default=0) + 1}"
        made.rename(path)
        return self._open(path)

    def remove(self, store: Path) -> None:
        """Delete a closed store."""
        with self.draft() as doomed:
            store.rename(doomed)  # At once, so that a crash leaves no half of a store.

    def discard(self, damage: CorruptStore) -> None:
        """Delete the stores, which must be closed, since one is damaged."""
        log.error("rebuilding the store", extra={"error": str(damage)})
        for path in self._stores():
            self.remove(path)

    def _stores(self) -> list[Path]:
        """Return the stores, the oldest first."""
        return sorted((path for path in self.path.iterdir() if _STORE.fullmatch(path.name)), key=_generation)

    def _open(self, path: Path) -> Store:
        """Raises UserError if this process lacks the key of a redaction in it."""
        store = Store(path)
        redactor = store.corrections.redactor
        try:
            redactor.require_keys()
        except UserError:
            store.close()
            raise
        if any(is_guessable(redaction.removed) for redaction in redactor.redactions if redaction.removed):
            log.warning("the facts can confirm a guess of a removed text: run `lineagewatch redact --rekey`")
        return store


def claim(store: Store, offsets: TopicOffsets, topic: str) -> None:
    """Tie a new store to this facts topic. Raises UserError if it was built from any other log."""
    here = {"cluster": offsets.cluster_id, "topic": topic, "topic_id": offsets.facts_id}
    if (origin := store.meta("origin")) == here and store.offset <= offsets.facts.stop:
        return
    if origin is None or not store.offset:
        store.set_meta("origin", here)
        return
    if origin["cluster"] != offsets.cluster_id:
        problem = f"belongs to the Kafka cluster {origin['cluster']}, and these brokers are {offsets.cluster_id}"
    elif origin["topic"] != topic:
        problem = f"was built from {origin['topic']}, not from {topic}"
    elif origin != here:
        problem = f"was built from an earlier {topic}: the topic has been recreated, and its history is gone"
    else:
        problem = f"has read {topic} to offset {store.offset}, but it ends at {offsets.facts.stop}: records were lost"
    raise UserError(
        f"the data directory {store.database.path.parent} {problem}. Check the settings, or start with an empty "
        "directory to rebuild from the topic as it is (see docs/tasks/back-up-and-archive.md)"
    )


def _generation(store: Path) -> int:
    return int(store.suffix[1:] or 0)


def stored_ledger(store: Store) -> Ledger:
    return msgspec.convert((store.meta("ledgers") or {}).get(store.offset, {}), Ledger)


def store_ledger(store: Store, ledger: Ledger, offset: int) -> None:
    """Store the ledger as of `offset`, before the facts up to it are applied.

    The one before is kept too, so the store's offset has its ledger whether or not they are.
    """
    store.set_meta("ledgers", {store.offset: (store.meta("ledgers") or {}).get(store.offset, {}), offset: ledger})
