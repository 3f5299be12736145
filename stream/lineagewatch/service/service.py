"""One `lineagewatch run`: its parts, and what the HTTP layer may ask of them."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.alerts.model import Alert, AlertChange
from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.threads import Heartbeat, ThreadGroup
from lineagewatch.events.facts import AlertCommand, ErasureCommand
from lineagewatch.events.records import pack
from lineagewatch.ingest.supervisor import Supervisor
from lineagewatch.kafka.alert_log import read_changes
from lineagewatch.kafka.clients import PATIENCE, append, new_producer
from lineagewatch.kafka.facts_log import FactsReader
from lineagewatch.kafka.ledger import Ledger
from lineagewatch.kafka.offsets import OffsetPoller
from lineagewatch.queries.monitor import ServiceStatus, StoreCheckpoint
from lineagewatch.rules.engine import Engine
from lineagewatch.service.data_dir import DataDir
from lineagewatch.service.delivery import Delivery
from lineagewatch.service.metrics import Metrics
from lineagewatch.service.monitor_loop import LoopProgress, MonitorLoop
from lineagewatch.service.policy_file import PolicyFile
from lineagewatch.service.publisher import Publisher
from lineagewatch.service.settings import Settings
from lineagewatch.state.fold import fold
from lineagewatch.state.store import Store


class Service:
    """Implements queries.monitor.Monitor. Making it checks all that needs no broker, and raises UserError."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.threads = ThreadGroup()
        stopping, monitors = self.threads.stopping, settings.role != "ingest"
        self.poller = OffsetPoller(settings, stopping, settings.role)
        self.heartbeats: list[Heartbeat] = []
        self._metrics = Metrics(self)
        self._producer = new_producer(settings)
        self._ingest: Supervisor | None = None
        self._replica: MonitorLoop | None = None
        if settings.role != "monitor":
            self._ingest = Supervisor(settings, self.poller, stopping)
            self.heartbeats.append(self._ingest.heartbeat)
        if monitors:
            if settings.data_dir is None:
                raise UserError("give --data-dir, or set LINEAGEWATCH_DATA_DIR")
            self._policy = PolicyFile(settings.policy)
            self._data_dir = DataDir(settings.data_dir)
            self._publisher = Publisher(settings, stopping, self._metrics.observe_latency)
            self._replica = MonitorLoop(settings, self._data_dir, self._policy, self.poller, self._publisher, stopping)
            self.heartbeats += [self._replica.heartbeat, self._publisher.heartbeat]

    def start(self) -> None:
        self.threads.start("the survey of topics", self.poller.run)
        if self._ingest:
            self.threads.start("ingest", self._ingest.run)
        if self._replica:
            self.threads.start("the monitor loop", self._replica.run)
            self.threads.start("the publisher", self._publisher.run)
            self.threads.start("delivery", self._deliver)

    def _deliver(self) -> None:
        delivery = Delivery(self.settings, self, self._metrics)
        if self.poller.first():
            delivery.start()
            self.threads.stopping.wait()
            delivery.stop()

    def status(self) -> ServiceStatus:
        replica, ingest = self._replica, self._ingest
        blocked_reason = ingest.waiting_for if ingest else None
        progress = replica.progress if replica else LoopProgress(blocked_reason)
        waiting_for = progress.waiting_for
        if waiting_for:
            waiting_for = self.poller.trouble or "; ".join(dict.fromkeys(filter(None, (waiting_for, blocked_reason))))
        elif ingest and not ingest.has_worked:
            waiting_for = blocked_reason
        return ServiceStatus(
            problem=self.threads.failure,
            waiting_for="stopping" if self.threads.stopping.is_set() else waiting_for,
            leader=bool(replica and self._publisher.leader),
            scope=progress.scope,
            coverage=progress.coverage,
            ingest_lag=progress.ingest_lag,
            monitor_lag=progress.monitor_lag,
            facts_offset=progress.offset,
            store_bytes=progress.store_bytes,
            policy_error=self._policy.error if replica else None,
        )

    def _monitor(self) -> MonitorLoop:
        if self._replica is None:
            raise Unavailable("this process only ingests: ask one that has the monitor role")
        return self._replica

    def alerts(self) -> list[Alert]:
        return self._monitor().judged().alerts()

    def reading(self) -> AbstractContextManager[Engine]:
        return self._monitor().reading()

    def record(self, command: ErasureCommand | AlertCommand) -> None:
        replica = self._monitor()
        replica.judged()
        offsets = [append(self._producer, self.settings.facts_topic, value, partition=0) for value in pack([command])]
        deadline = time.monotonic() + 3 * PATIENCE
        while (replica.progress.offset or 0) <= offsets[-1]:
            if time.monotonic() > deadline or self.threads.stopping.wait(0.01):
                raise Unavailable("it is on record in Kafka, so do not repeat it, but this monitor has yet to read it")

    def submit(self, event: bytes) -> None:
        if self.poller.latest is None:
            raise Unavailable(self.poller.trouble)
        append(self._producer, self.settings.lineage_topic, event)

    @contextmanager
    def cut(self, as_of: int | None = None) -> Iterator[StoreCheckpoint]:
        self._monitor().judged()
        with TemporaryDirectory(dir=self._data_dir.scratch) as folder:
            path = Path(folder) / "store"
            with self.reading() as engine:
                policy, now, end = engine.policy, engine.now, engine.store.offset
                if as_of is None:
                    engine.store.database.checkpoint(path)
            if as_of is not None:
                self._replay(path, as_of, end)
            yield StoreCheckpoint(path, policy, now if as_of is None else as_of)

    def _replay(self, path: Path, as_of: int, end: int) -> None:
        with Store(path, durable=False) as store, closing(FactsReader(self.settings, 0, Ledger())) as reader:
            while store.offset < end:
                if self.threads.stopping.is_set() or (batch := reader.read(PATIENCE)) is None:
                    raise Unavailable(f"cannot read {self.settings.facts_topic} to its end")
                fold(store, batch.facts, batch.offset, until=as_of)

    def history(self) -> Iterator[AlertChange]:
        self._monitor()
        return read_changes(self.settings, self.settings.history_topic)

    def metrics(self) -> bytes:
        return self._metrics.render()
