"""On the leader, writes checkpoints, archives the facts, and then lets the topic drop the older ones."""

import logging
from collections.abc import Callable
from threading import Event
from typing import Annotated

from pydantic import BaseModel, Field

from lineagewatch.alerts.stored_history import StoredHistory
from lineagewatch.common.errors import UserError
from lineagewatch.common.place import Place
from lineagewatch.common.times import DAY, HOUR, SECOND, Clock
from lineagewatch.kafka.archive import Archive, topic_place
from lineagewatch.kafka.port import Log, OffsetPoller
from lineagewatch.policy.model import Duration
from lineagewatch.service.data_dir import DataDir
from lineagewatch.service.monitor_loop import MonitorLoop
from lineagewatch.state.checkpoints import HISTORY, STORE, Checkpoint, Checkpoints, Progress
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1
_LONGEST_PAUSE_AFTER_FAILURE = 60 * SECOND

_Period = Annotated[Duration, Field(ge=SECOND, validate_default=False)]


class ArchiveSettings(BaseModel):
    """They count only if `archive` names a place."""

    #: How often the leader writes a checkpoint and archives facts, if `archive` is set.
    checkpoint_every: _Period = HOUR
    #: The most time between two old checkpoints that are kept.
    checkpoint_gap: _Period = 30 * DAY
    #: How long the facts topic still holds what has been archived.
    keep_in_topic: Duration = Field(7 * DAY, validate_default=False)


class _Deposed(Exception):
    """Ends a step that is now another monitor's work."""


class Archiver:
    """Does a step every `checkpoint_every`. `run` has a thread to itself, and its failures stop nothing."""

    def __init__(
        self,
        kafka: Log,
        clock: Clock,
        settings: ArchiveSettings,
        data_dir: DataDir,
        poller: OffsetPoller,
        loop: MonitorLoop,
        history: StoredHistory,
        stopping: Event,
    ) -> None:
        self._kafka, self._clock, self._settings, self._data_dir = kafka, clock, settings, data_dir
        self._poller, self._loop, self._history, self._stopping = poller, loop, history, stopping
        self._checkpoints: Checkpoints | None = None
        self._due_at: int | None = None
        #: Why this leader's last step failed.
        self.error: str | None = None

    def fetch_history(self) -> None:
        """Give a monitor that has no copy of the alerts' history that of the newest checkpoint."""
        if self._data_dir.history.exists() or (offsets := self._poller.first()) is None:
            return
        try:
            if (place := topic_place(self._kafka, offsets.facts_id)) is None:
                return
            checkpoints = Checkpoints(place)
            if files := next(filter(None, (one.listed(HISTORY) for one in reversed(checkpoints.all()))), None):
                with self._data_dir.draft() as draft:
                    checkpoints.fetch(files, draft, lambda: None, {})
                    (draft / HISTORY).rename(self._data_dir.history)
        except (UserError, OSError) as error:
            log.error("reading the alerts' history from its start", extra={"error": str(error)})

    def run(self, leads: Callable[[], bool]) -> None:
        while not self._clock.wait(self._stopping, _SECONDS_BETWEEN_LOOKS):
            self.step(leads)

    def step(self, leads: Callable[[], bool]) -> None:
        """Do what is due, for as long as this monitor leads."""

        def go_on() -> None:
            if self._stopping.is_set() or not leads():
                raise _Deposed

        now, every = self._clock.now(), self._settings.checkpoint_every
        if not leads() or (offsets := self._poller.latest) is None:
            self._due_at = self.error = None
        elif self._due_at is None or now >= self._due_at:
            try:
                if place := topic_place(self._kafka, offsets.facts_id):
                    self._due_at = self._work(place, offsets.facts, now, go_on)
                self.error = None
            except _Deposed:
                pass
            except (UserError, OSError) as error:
                if self._stopping.is_set():
                    return
                log.error("could not archive; trying on", extra={"error": str(error)})
                self.error, self._due_at = str(error), now + min(every, _LONGEST_PAUSE_AFTER_FAILURE)

    def _work(self, place: Place, held: range, now: int, go_on: Progress) -> int:
        """Return when the next step is due."""
        settings = self._settings
        checkpoints = self._checkpoints = self._checkpoints or Checkpoints(place)
        last = next(reversed(checkpoints.all()), None)
        is_recent = last is not None and 0 <= now - last.time < settings.checkpoint_every
        if last and is_recent and not self.error:  # A new leader keeps to the rhythm.
            return last.time + settings.checkpoint_every
        archive = Archive(self._kafka, place, go_on)
        with self._data_dir.draft() as draft:
            draft.mkdir()
            store = self._loop.checkpoint(draft / STORE).store
            if store.totals.outdated:
                raise _Deposed
            if store.offset and not (last and (is_recent or _holds_the_same(last, store))):
                if last is None:  # A redaction learns from a mark that there is a place to clear.
                    archive.mark(store.corrections.redactor.redactions)
                self._history.checkpoint(draft / HISTORY)
                checkpoints.write(draft, store, now, go_on)
        checkpoints.prune(settings.checkpoint_gap)
        archive.extend(held, store.corrections.redactor.redactions, now)
        archive.release(held.start, now - settings.keep_in_topic)
        return now + settings.checkpoint_every


def _holds_the_same(checkpoint: Checkpoint, store: Store) -> bool:
    return checkpoint.offset >= store.offset and checkpoint.is_folded_by(store.folding.settings)
