"""Keeps one store up to date with the facts log. During a rebuild, a monitor has two."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

from lineagewatch.common.process import Heartbeat
from lineagewatch.common.times import Clock
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.events.facts import Gap
from lineagewatch.kafka.facts_log import Batch, FactsReader
from lineagewatch.kafka.port import Log, OffsetPoller, TopicOffsets
from lineagewatch.service.data_dir import claim, store_ledger, stored_ledger
from lineagewatch.service.judging import FairLock, Judging
from lineagewatch.state.apply import PendingFacts, apply_facts
from lineagewatch.state.changes import Changes
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)


class Follower:
    """Holds a store, its reader and its alerts. It belongs to the monitor loop; other threads first take `lock`."""

    def __init__(
        self, store: Store, kafka: Log, clock: Clock, poller: OffsetPoller, heartbeat: Heartbeat, stopping: Event
    ) -> None:
        self.store, self._kafka, self._clock, self._poller = store, kafka, clock, poller
        self.lock = FairLock()
        self.judging = Judging(self.lock, clock, heartbeat, stopping)
        #: None until it has caught up once. Until then the store alone takes the facts, which is much faster.
        self.active: ActiveAlerts[Engine] | None = None
        self._reader: FactsReader | None = None

    @property
    def reader(self) -> FactsReader:
        if self._reader is None:
            self._reader = FactsReader(self._kafka, self.store.offset, stored_ledger(self.store))
        return self._reader

    def take_in(self, wait: float, seconds: float, end: float = math.inf) -> float | None:
        """Apply what has arrived, for up to so many seconds, and return when the first of its events reached Kafka."""
        if self.store.database.damage:
            raise self.store.database.damage
        arrivals, stop = [], self._clock.monotonic() + seconds
        while self._clock.monotonic() < stop and (batch := self.reader.read(wait, end)):
            self.claim()
            began = self._clock.monotonic()
            with self.lock.turn():
                self._apply(batch)
            self.judging.busy += self._clock.monotonic() - began
            arrivals += [batch.oldest] if batch.oldest else []
            if self._is_at_end(batch.offset):
                break
        return min(arrivals, default=None)

    def take_in_bulk(self, wait: float, seconds: float, end: float) -> None:
        """Do as `take_in`, but in one batch, which spares work for each repeat in it. Nobody may be reading the store.

        After any error, the store must be opened anew.
        """
        pending, stop = PendingFacts(self.store), self._clock.monotonic() + seconds
        # One record at a time, so that its facts are used and freed while the processor has them in its cache.
        while self._clock.monotonic() < stop and (batch := self.reader.read(wait, end, most=1)):
            with self._taking_in(batch.offset):
                pending.extend(batch.facts)
            if self._is_at_end(batch.offset):
                break
        if (offset := self.reader.offset) != self.store.offset:
            self.claim()
            store_ledger(self.store, self.reader.ledger, offset)
            with self._taking_in(offset):
                _log_news(pending.commit(offset))

    def _is_at_end(self, offset: int) -> bool:
        return (offsets := self._poller.latest) is not None and offset >= offsets.facts.stop

    def reached(self, recent: float) -> TopicOffsets | None:
        """Return the newest offsets, of the last `recent` seconds, up to which every event is in the store."""
        self.claim()
        for offsets in self._poller.recent():
            if self._clock.monotonic() - offsets.taken > recent:
                break
            lag = self.reader.ledger.lag(offsets.lineage_id, offsets.lineage)
            if self.store.offset >= offsets.facts.stop and not lag:
                return offsets
        return None

    def claim(self) -> None:
        if offsets := self._poller.latest:  # The store may be ahead of the last poll, which is no loss.
            claim(self.store, replace(offsets, facts=range(self.store.offset)), self._kafka.connection.facts_topic)

    def _apply(self, batch: Batch) -> None:
        store, active = self.store, self.active
        store_ledger(store, self.reader.ledger, batch.offset)
        with self._taking_in(offset := batch.offset):
            _log_news(active.engine.apply(batch.facts, offset) if active else apply_facts(store, batch.facts, offset))

    @contextmanager
    def _taking_in(self, end: int) -> Iterator[None]:
        start = self.store.offset
        try:
            yield
        except Exception:
            log.error("could not take in facts", extra={"first_offset": start, "last_offset": end - 1})
            raise

    def close_reader(self) -> None:
        """Have the next read start at the store's offset."""
        if self._reader:
            self._reader.close()
        self._reader = None

    def close(self) -> None:
        self.close_reader()
        with self.lock.turn():
            self.active = None
            self.store.close()


def _log_news(changes: Changes) -> None:
    if changes.holds_removed_text:
        log.error("a removed text is in the facts topic again: let ingest read that topic, and redact once more")
    for notice in changes.notices:
        if isinstance(notice, Gap):
            log.error("a gap in the evidence", extra={"gap": notice.description})
