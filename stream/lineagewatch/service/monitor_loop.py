"""The monitor loop: fold the facts, judge what they touched, and offer the alerts once caught up."""

import gc
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event
from time import monotonic

from lineagewatch.alerts.active import ActiveAlerts
from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.threads import Heartbeat
from lineagewatch.common.times import wall_clock
from lineagewatch.events.facts import Gap
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.facts_log import Batch, FactsReader
from lineagewatch.kafka.offsets import OffsetPoller, TopicOffsets
from lineagewatch.rules.engine import CoverageCounts, Engine
from lineagewatch.rules.scope import Scope, scope_of
from lineagewatch.service.data_dir import DataDir, store_ledger, stored_ledger
from lineagewatch.service.fair_lock import FairLock
from lineagewatch.service.policy_file import PolicyFile
from lineagewatch.service.publisher import Publisher
from lineagewatch.state.database import CorruptStore, StoreError
from lineagewatch.state.fold import fold
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)

#: Caught up means having every event that was in Kafka this many seconds ago.
RECENT = 5
_SLICE = 0.05
_REBUILDS = 3


@dataclass(frozen=True)
class LoopProgress:
    waiting_for: str | None = "opening the store"
    offset: int | None = None  # of the facts topic, up to which everything is judged
    ingest_lag: int | None = None
    monitor_lag: int | None = None
    scope: Scope | None = None
    coverage: CoverageCounts | None = None
    store_bytes: int | None = None


class MonitorLoop:
    """`run` has a thread to itself. Any thread may use `progress`, `board` and `reading`."""

    def __init__(
        self,
        connection: Connection,
        data_dir: DataDir,
        policy: PolicyFile,
        poller: OffsetPoller,
        publisher: Publisher,
        stopping: Event,
    ) -> None:
        self._connection, self._data_dir, self._policy = connection, data_dir, policy
        self._poller, self._publisher, self._stopping = poller, publisher, stopping
        self._engine_lock = FairLock()
        self._damage: CorruptStore | None = None
        self._count_at = -float("inf")
        self.heartbeat = Heartbeat("the monitor loop")
        self.progress = LoopProgress()
        #: None until it has caught up once: half of the history would give wrong answers.
        self.active: ActiveAlerts | None = None

    def judged(self) -> ActiveAlerts:
        if (active := self.active) is None:
            raise Unavailable(f"the monitor has not caught up yet: {self.progress.waiting_for}")
        return active

    @contextmanager
    def reading(self) -> Iterator[Engine]:
        self.judged()
        with self._engine_lock.reader():
            try:
                yield self.judged().engine
            except CorruptStore as damage:
                self._damage = damage
                raise Unavailable(f"{damage}; it is being rebuilt") from None

    def run(self) -> None:
        for rebuilds in range(_REBUILDS + 1):
            try:
                store = self._data_dir.open_store()
                try:
                    self._follow(store)
                    return
                finally:
                    self._publisher.withdraw()
                    with self._engine_lock.stream(), suppress(StoreError):  # The error before says more.
                        self.active, self.progress, self._damage = None, LoopProgress(), None
                        store.close()
            except CorruptStore as damage:
                if rebuilds == _REBUILDS:
                    raise UserError(f"{damage}, again after {_REBUILDS} rebuilds: check the disk") from None
                gc.unfreeze()
                self._data_dir.discard(damage)

    def _follow(self, store: Store) -> None:
        self.progress = LoopProgress("waiting for Kafka")
        if (offsets := self._poller.first()) is None:
            return
        self._data_dir.claim(store, offsets, self._connection.facts_topic)
        log.info("reading the facts", extra={"offset": store.offset, "end": offsets.facts.stop})
        with closing(FactsReader(self._connection, store.offset, stored_ledger(store))) as reader:
            active: ActiveAlerts | None = None
            changed: set[str] = set()
            while not self._stopping.is_set():
                if self._damage:
                    raise self._damage
                # 1. Take in what there is. Before the first catch-up the store alone does, which is much faster.
                arrived = self._take_in(store, reader, active)
                # 2. Time passes only while no event can be waiting to be read.
                reached = self._reached(store, reader)
                if reached and active is None:
                    log.info("read the facts", extra={"offset": store.offset, "events": store.totals.accepted})
                    self.progress = replace(self.progress, waiting_for="applying the rules")
                    active, arrived = ActiveAlerts(Engine(store, self._policy.policy)), None
                if active is not None:
                    changed |= self._judge(active, wall_clock() if reached else active.engine.now)
                    if not active.engine.settled:
                        return
                # 3. Only a whole judgement of a recent state is shown to anybody.
                if reached and active is not None:
                    self._publisher.offer({key: active.get(key) for key in changed}, reached, arrived)
                    if self.active is None:
                        log.info("caught up")
                        gc.freeze()  # Else each full collection would stall the stream to walk the whole estate.
                    self.active, changed = active, set()
                self._report(store, reader, caught_up=reached is not None)
                self.heartbeat.beat()

    def _take_in(self, store: Store, reader: FactsReader, active: ActiveAlerts | None) -> float | None:
        """Return when the first of the events reached Kafka."""
        arrivals, stop, wait = [], monotonic() + 1, _SLICE
        while monotonic() < stop and (batch := reader.read(wait)):
            self._claim(store)
            with self._engine_lock.stream():
                self._fold(store, reader, batch, active)
            arrivals += [batch.oldest] if batch.oldest else []
            if (offsets := self._poller.latest) and store.offset >= offsets.facts.stop:
                break
        return min(arrivals, default=None)

    def _fold(self, store: Store, reader: FactsReader, batch: Batch, active: ActiveAlerts | None) -> None:
        store_ledger(store, reader.ledger, batch.offset)
        changes = active.engine.apply(batch.facts, batch.offset) if active else fold(store, batch.facts, batch.offset)
        for notice in changes.notices:
            if isinstance(notice, Gap):
                log.error("a gap in the evidence", extra={"gap": notice.description})

    def _claim(self, store: Store) -> None:
        if offsets := self._poller.latest:  # The store may be ahead of the last survey, which is no loss.
            ahead = replace(offsets, facts=range(store.offset))
            self._data_dir.claim(store, ahead, self._connection.facts_topic)

    def _reached(self, store: Store, reader: FactsReader) -> TopicOffsets | None:
        """The newest recent marks up to which every event is in the store."""
        self._claim(store)
        for offsets in self._poller.recent():
            if monotonic() - offsets.taken > RECENT:
                break
            if store.offset >= offsets.facts.stop and not reader.ledger.lag(offsets.lineage_id, offsets.lineage):
                return offsets
        return None

    def _judge(self, active: ActiveAlerts, now: int) -> set[str]:
        """In slices, between which readers have their turns. Unsettled only if the service is stopping."""
        changed = set()
        self._policy.reload()
        while True:
            with self._engine_lock.stream():
                if active.engine.policy is not self._policy.policy:
                    active.engine.set_policy(self._policy.policy)
                changed |= active.refresh(now, _SLICE)
            self.heartbeat.beat()
            if active.engine.settled or self._stopping.is_set():
                return changed

    def _report(self, store: Store, reader: FactsReader, caught_up: bool) -> None:
        progress, offsets = self.progress, self._poller.latest
        if offsets is None:
            return
        ingest_lag = reader.ledger.lag(offsets.lineage_id, offsets.lineage)
        monitor_lag = max(0, offsets.facts.stop - store.offset)
        behind = f"{monitor_lag:,} records of facts to fold" if monitor_lag else f"{ingest_lag:,} events await ingest"
        waiting_for = None if caught_up else behind if monitor_lag or ingest_lag else "waiting for Kafka"
        coverage, store_bytes = progress.coverage, progress.store_bytes
        if monotonic() > self._count_at or (self.active and not coverage):
            began = monotonic()
            with self._engine_lock.stream():
                coverage, store_bytes = self.active.engine.coverage() if self.active else None, store.database.size()
            self._count_at = began + min(1, 50 * (monotonic() - began))  # Counting walks every dataset.
        offset = store.offset if self.active else None
        self.progress = LoopProgress(
            waiting_for, offset, ingest_lag, monitor_lag, scope_of(store), coverage, store_bytes
        )
