"""Puts together the parts of one `lineagewatch run`, and answers the HTTP layer's questions from them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.alerts.model import Alert
from lineagewatch.alerts.stored_history import StoredHistory
from lineagewatch.check import StateCopy
from lineagewatch.common.errors import NotYetJudged, Unavailable, UserError
from lineagewatch.common.process import Heartbeat, ThreadGroup
from lineagewatch.common.times import SYSTEM_CLOCK, Clock
from lineagewatch.events.facts import Correction, Fact, unwrapped
from lineagewatch.events.records import pack, write_facts
from lineagewatch.events.redaction.keys import use_keys
from lineagewatch.ingest.supervisor import Supervisor
from lineagewatch.kafka.alert_log import PastReader
from lineagewatch.kafka.archive import Archive, require_archive, topic_place
from lineagewatch.kafka.broker import open_log
from lineagewatch.kafka.port import Log, OffsetPoller
from lineagewatch.queries.monitor import ServiceStatus
from lineagewatch.service.archiver import Archiver
from lineagewatch.service.data_dir import DataDir
from lineagewatch.service.delivery import Delivery
from lineagewatch.service.metrics import Metrics
from lineagewatch.service.monitor_loop import LoopProgress, MonitorLoop
from lineagewatch.service.past import copy_past, read_facts_of
from lineagewatch.service.policy_file import PolicyFile, PolicyRecorder
from lineagewatch.service.publisher import Publisher
from lineagewatch.service.review import Reviewer
from lineagewatch.service.settings import Settings
from lineagewatch.view import View


class Service:
    """Implements queries.monitor.Monitor. Making it checks all that needs no broker, and raises UserError."""

    def __init__(self, settings: Settings, clock: Clock = SYSTEM_CLOCK, kafka: Log | None = None) -> None:
        use_keys(settings)
        self.settings = settings
        self._clock = clock
        self._kafka = kafka = kafka or open_log(settings)
        self.threads = ThreadGroup()
        stopping, monitors = self.threads.stopping, settings.role != "ingest"
        self.poller = OffsetPoller(kafka, clock, stopping, settings.role)
        self.heartbeats: list[Heartbeat] = []
        self._metrics = Metrics(self)
        self._ingest: Supervisor | None = None
        self._loop: MonitorLoop | None = None
        if settings.role != "monitor":
            self._ingest = Supervisor(settings, self.poller, clock, stopping)
            self.heartbeats.append(self._ingest.heartbeat)
        if monitors:
            if settings.data_dir is None:
                raise UserError("give --data-dir, or set LINEAGEWATCH_DATA_DIR")
            self._policy = PolicyFile(settings.policy, clock)
            self._data_dir = DataDir(settings.data_dir)
            self._publisher = Publisher(kafka, clock, stopping, self._metrics.observe_latency, settings.update_wait)
            self._loop = MonitorLoop(kafka, clock, self._data_dir, self._policy, self.poller, self._publisher, stopping)
            history = StoredHistory(self._data_dir.history, self._data_dir.scratch)
            self._past_reader = PastReader(kafka, clock, self.poller, stopping, history)
            self._archiver = Archiver(
                kafka, clock, settings, self._data_dir, self.poller, self._loop, history, stopping
            )
            self.heartbeats += [self._loop.heartbeat, self._publisher.heartbeat]

    def start(self) -> None:
        self.threads.start("the offset poller", self.poller.run)
        if self._ingest:
            self.threads.start("ingest", self._ingest.run)
        if self._loop:
            self.threads.start("the monitor loop", self._loop.run)
            self.threads.start("the publisher", self._publisher.run)
            self.threads.start("the reader of the history", self._read_history)
            loop, stopping = self._loop, self.threads.stopping
            recorder = PolicyRecorder(self._kafka, self._clock, loop.judging_by, loop.view, self._leads, stopping)
            self.threads.start("the policy recorder", recorder.run)
            self.threads.start("the review of the sign-off", Reviewer(self, self._clock, stopping).run)
            self.threads.start("delivery", self._deliver)
            if self.settings.archive:
                self.threads.start("the archiver", partial(self._archiver.run, self._leads))

    def _read_history(self) -> None:
        self._archiver.fetch_history()
        self._past_reader.run()

    def _deliver(self) -> None:
        parts = self.settings, self._kafka, self._clock, self, self._metrics, self.threads
        delivery = Delivery(*parts, lambda: self._policy.policy.timezone, self._past_reader.copy)
        if self.poller.first():
            delivery.start()

    def status(self) -> ServiceStatus:
        loop, ingest = self._loop, self._ingest
        blocked_reason = ingest.waiting_for if ingest else None
        progress = loop.progress if loop else LoopProgress(blocked_reason)
        waiting_for = progress.waiting_for
        if waiting_for:
            trouble = self.poller.trouble if progress.correcting is None else None
            waiting_for = trouble or "; ".join(dict.fromkeys(filter(None, (waiting_for, blocked_reason))))
        elif ingest and not ingest.has_worked:
            waiting_for = blocked_reason
        return ServiceStatus(
            problem=self.threads.failure,
            waiting_for="stopping" if self.threads.stopping.is_set() else waiting_for,
            leader=self._leads(),
            scope=progress.scope,
            coverage=progress.coverage,
            ingest_lag=progress.ingest_lag,
            monitor_lag=progress.monitor_lag,
            facts_offset=progress.offset,
            store_bytes=progress.store_bytes,
            policy_error=self._policy.error if loop else None,
            being_corrected=progress.correcting is not None and not self.threads.stopping.is_set(),
            archive_error=self._archiver.error if loop else None,
        )

    def _leads(self) -> bool:
        return bool(self._loop and self._publisher.leader)

    def _require_loop(self) -> MonitorLoop:
        if self._loop is None:
            raise Unavailable("this process only ingests: ask one that has the monitor role")
        return self._loop

    def alerts(self) -> list[Alert]:
        return self._require_loop().alerts()

    def view(self) -> View:
        # Taken first: a monitor that catches up meanwhile must not vouch for what was read before.
        waiting_for = self.status().basis.waiting_for
        return replace(self._require_loop().view(), waiting_for=waiting_for, past=self._past_reader.pasts())

    def record(self, *commands: Fact) -> None:
        loop = self._require_loop()
        corrections = loop.view().store.corrections
        commands = tuple(map(corrections.redactor, commands))
        said = (fact for command in commands for fact in unwrapped(command))
        if corrects := any(isinstance(fact, Correction) and corrections.may_rebuild(fact) for fact in said):
            self._require_whole_log()
        offsets = [self._kafka.append(self.settings.facts_topic, value, partition=0) for value in pack(commands)]
        if not loop.wait_until_judged(offsets[-1], 3 * self.settings.timeouts.patience, corrects):
            raise NotYetJudged("it is on record in Kafka, so do not repeat it, but this monitor has yet to read it")

    def _require_whole_log(self) -> None:
        """Refuse a rebuild that would lose events which only the stores still hold."""
        if (offsets := self.poller.latest) is None or not (first := offsets.facts.start):
            return
        place = topic_place(self._kafka, offsets.facts_id)
        require_archive(self._kafka, place, offsets.facts)
        if f"facts-cut:{first}" in (gap.id for gap in self.view().store.gaps()):
            return
        if place:
            Archive(self._kafka, place).require(first)
        else:
            raise UserError(
                f"{self.settings.facts_topic} has lost its records before offset {first}, and a correction "
                "rebuilds the store from it: restore the topic from a backup first"
            )

    def submit(self, event: bytes) -> None:
        if self.poller.latest is None:
            raise Unavailable(self.poller.trouble)
        self._kafka.append(self.settings.lineage_topic, event)

    @contextmanager
    def copy(self, as_of: int | None = None, with_facts: bool = False) -> Iterator[StateCopy]:
        loop = self._require_loop()
        with TemporaryDirectory(dir=self._data_dir.scratch) as folder:
            if as_of is None:
                view = loop.checkpoint(store := Path(folder, "store"))
                state = StateCopy(policy=view.policy, now=view.now, offset=view.store.offset, as_of=None, store=store)
            else:
                state = copy_past(self._kafka, view := loop.view(), as_of, Path(folder))
            if with_facts:
                state.facts = Path(folder, "facts")
                with state.facts.open("wb") as file:
                    facts = read_facts_of(self._kafka, range(state.offset))
                    write_facts(chain(view.store.gaps(), facts), file)
            yield state

    def history(self) -> AbstractContextManager[Path]:
        self._require_loop()
        return self._past_reader.lend()

    def metrics(self) -> bytes:
        return self._metrics.render()
