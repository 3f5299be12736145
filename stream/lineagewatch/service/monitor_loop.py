"""Runs the monitor loop: it applies the facts, judges what they touched, and offers the alerts once caught up."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Condition, Event

from lineagewatch.alerts.model import Alert
from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.place import PlaceError
from lineagewatch.common.process import Heartbeat, collect_garbage_in_short_pauses, collect_garbage_rarely
from lineagewatch.common.text import counted
from lineagewatch.common.times import Clock
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.kafka.port import Log, OffsetPoller, TopicOffsets
from lineagewatch.policy.model import Policy
from lineagewatch.rules.evidence import CoverageCounts, Scope, scope_of
from lineagewatch.service.data_dir import DataDir, claim
from lineagewatch.service.follower import Follower
from lineagewatch.service.judging import Reach
from lineagewatch.service.policy_file import PolicyFile
from lineagewatch.service.publisher import Publisher
from lineagewatch.service.rebuilder import Rebuilder
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.database import CorruptStore, StoreError
from lineagewatch.state.store import Store
from lineagewatch.view import BEING_CORRECTED, View

log = logging.getLogger(__name__)

#: Caught up means having every event that was in Kafka this many seconds ago.
RECENT = 5
_WAIT_FOR_FACTS = 0.05
#: A monitor whose alerts have waited this many seconds for a judgement is not ready.
HELD_UP_AFTER = 2
_REBUILDS = 3
_READER_PATIENCE = 60
_SECONDS_A_ROUND = 1
_SECONDS_A_BULK = 1.5  # Writing it takes as long again.
_SECONDS_A_ROUND_OF_TWO_STORES = 0.2
_SECONDS_AFTER_FAILURE = 10
# Whoever took a view of a store may go on reading it for this long after another has replaced it.
_SECONDS_OF_GRACE = 60


@dataclass(frozen=True)
class LoopProgress:
    waiting_for: str | None = "opening the store"  # None once it is caught up
    offset: int | None = None  # of the facts topic, up to which everything is judged
    ingest_lag: int | None = None
    monitor_lag: int | None = None
    scope: Scope | None = None
    coverage: CoverageCounts | None = None
    store_bytes: int | None = None
    #: While the store from before a correction answers: the offset up to which it has the operators' words.
    correcting: int | None = None


def why_behind(ingest_lag: int, monitor_lag: int) -> str:
    """Say what a monitor that is not caught up waits for."""
    if monitor_lag:
        return f"{monitor_lag:,} records of facts to apply"
    if ingest_lag:
        return f"{ingest_lag:,} events await ingest"
    return "waiting for Kafka"


def why_held_up(unjudged: int) -> str:
    """Say why a monitor that has the facts has not judged them yet."""
    if unjudged:
        return f"alerts are held up: {counted(unjudged, 'subject')} to judge"
    return "alerts are held up: applying new facts or a new policy"


class _Stopping(Exception):
    """Ends a long step, since the process stops."""


class MonitorLoop:
    """Keeps the store and the alerts up to date. `run` has a thread to itself, and any thread may use the rest.

    After a void, an unlink or another `fold`, the store is outdated. It goes on answering, and takes the operators'
    words but no events, until a new one has caught up beside it. Nothing is published meanwhile.
    """

    def __init__(
        self,
        kafka: Log,
        clock: Clock,
        data_dir: DataDir,
        policy: PolicyFile,
        poller: OffsetPoller,
        publisher: Publisher,
        stopping: Event,
    ) -> None:
        self._kafka, self._clock, self._data_dir, self._policy = kafka, clock, data_dir, policy
        self._poller, self._publisher, self._stopping = poller, publisher, stopping
        self._count_at = -float("inf")
        self.heartbeat = Heartbeat("the monitor loop", clock)
        self._progressed = Condition()
        self._progress = LoopProgress()
        self._settled_at = clock.monotonic()  # when nothing last awaited judgement
        self.rebuilder = Rebuilder(kafka, data_dir, self._meanwhile)
        #: The one that answers. None until one has caught up: half of the history would give wrong answers.
        self._shown: Follower | None = None
        self._open: dict[Follower, float] = {}  # with when to close each

    @property
    def active(self) -> ActiveAlerts[Engine] | None:
        return shown.active if (shown := self._shown) else None

    @property
    def progress(self) -> LoopProgress:
        """How far it has come. This does not wait for the loop, which may be in the middle of a long step."""
        progress, shown = self._progress, self._shown
        if progress.waiting_for is None and shown and self._clock.monotonic() - self._settled_at > HELD_UP_AFTER:
            return replace(progress, waiting_for=why_held_up(shown.judging.unjudged))
        return progress

    def view(self) -> View:
        with self._between_steps() as active:
            return active.view()

    def checkpoint(self, path: Path) -> View:
        """Copy the store to `path`, and return the view of that moment."""
        with self._between_steps() as active:
            active.engine.store.database.checkpoint(path)
            return active.view()

    @contextmanager
    def _between_steps(self) -> Iterator[ActiveAlerts[Engine]]:
        if (shown := self._shown) is None:
            raise self._not_caught_up()
        with shown.lock.turn(_READER_PATIENCE):
            if shown.active is None:
                raise self._not_caught_up()
            yield shown.active

    def _not_caught_up(self) -> Unavailable:
        return Unavailable(f"the monitor has not caught up yet: {self.progress.waiting_for}")

    def judging_by(self) -> tuple[object, Policy] | None:
        """Return a token that changes with each rebuild, and the policy in force. None until it has caught up."""
        return (active, active.engine.policy) if (active := self.active) and not self._outdated else None

    def alerts(self) -> list[Alert]:
        if (active := self.active) is None:
            raise self._not_caught_up()
        return active.alerts()

    def wait_until_judged(self, offset: int, seconds: float, corrects: bool = False) -> bool:
        """Wait until the facts record at `offset` is judged. Return False if the time is up, or the loop ends.

        An outdated store will do, unless the record `corrects` the evidence.
        """

        def is_judged() -> bool:
            progress = self.progress
            return max(progress.offset or 0, 0 if corrects else progress.correcting or 0) > offset

        with self._progressed:
            self._progressed.wait_for(lambda: is_judged() or self._stopping.is_set(), seconds)
            return is_judged()

    def run(self) -> None:
        for _ in self.rounds():
            pass

    def rounds(self) -> Iterator[None]:
        """Run the loop, and yield after each round. A store that is damaged or outdated is rebuilt."""
        rebuilds = 0
        while not self._stopping.is_set():
            try:
                with suppress(_Stopping):
                    yield from self._follow_stores()
            except CorruptStore as damage:
                if rebuilds == _REBUILDS:
                    raise UserError(f"{damage}, again after {_REBUILDS} rebuilds: check the disk") from None
                rebuilds += not self.rebuilder.distrust_checkpoint()
                collect_garbage_rarely()
                self._data_dir.discard(damage)

    def _follow_stores(self) -> Iterator[None]:
        try:
            follower = self._follower_of(self._data_dir.open_store(on_progress=self.heartbeat.beat))
            self._set_progress(LoopProgress("waiting for Kafka"))
            if (offsets := self._poller.first()) is None:
                return
            claim(follower.store, offsets, self._kafka.connection.facts_topic)
            if self.rebuilder.start(follower.store, offsets):
                follower = self._rebuilt(follower, only_ahead=True)
            while True:
                try:
                    yield from self._follow(follower, offsets)
                    while self._outdated and not self.rebuilder.has_turn():
                        self._report_rebuild("waiting for another monitor to finish its rebuild")
                        self._meanwhile(_WAIT_FOR_FACTS)
                        yield
                    follower = self._rebuilt(follower)
                except PlaceError as error:
                    if not self._outdated:
                        raise
                    yield from self._pause(follower, error)
        finally:
            self._publisher.withdraw()
            self.rebuilder.end_turn()
            self._shown = None
            self._set_progress(LoopProgress())
            while self._open:
                with suppress(StoreError):  # The error before says more.
                    self._open.popitem()[0].close()

    def _follower_of(self, store: Store) -> Follower:
        follower = Follower(store, self._kafka, self._clock, self._poller, self.heartbeat, self._stopping)
        self._open[follower] = float("inf")
        return follower

    def _follow(self, follower: Follower, offsets: TopicOffsets) -> Iterator[None]:
        """Keep the store and its alerts up to date, until it is outdated."""
        store = follower.store
        log.info("reading the facts", extra={"offset": store.offset, "end": offsets.facts.stop})
        while not (store.totals.outdated and self._outdated):
            self._meanwhile()
            self._policy.reload()
            # 1. Take in what there is.
            arrived = self._take_in(follower)
            if store.totals.outdated:
                # Read on for further corrections, so that one rebuild serves them all.
                if self._outdated or store.offset >= (self._poller.latest or offsets).facts.stop:
                    return
                self._set_progress(LoopProgress("rebuilding the store after a correction or another `fold`"))
                yield
                continue
            # 2. Time passes only while no event can be waiting to be read.
            reached = follower.reached(RECENT)
            if reached and follower.active is None:
                log.info("read the facts", extra={"offset": store.offset, "events": store.totals.accepted})
                self._report_rebuild("applying the rules")
                engine = Engine(store, self._policy.policy, settles=True, meanwhile=follower.lock.give_way)
                follower.active, arrived = ActiveAlerts(engine), None
            # 3. Judge, and offer the alerts.
            judged: Reach | None = Reach(store.offset, reached)
            if (active := follower.active) is not None:
                judged = self._judge(follower, active, reached, arrived)
            if judged:
                self._report(follower, judged.offset, caught_up=bool(reached and judged.recent))
            self.heartbeat.beat()
            yield

    def _judge(
        self, follower: Follower, active: ActiveAlerts[Engine], reached: TopicOffsets | None, arrived: float | None
    ) -> Reach | None:
        """Return up to where everything is judged, if that is news. Alerts go out only for a recent state."""
        judging, now = follower.judging, self._clock.now() if reached else active.engine.now
        judging.judge(active, self._policy.policy, now, may_leave_some=self._shown is follower)
        if reached and self._shown is follower:  # These do not wait for the erasures.
            self._publisher.offer(judging.take_changes(active), None, arrived)
        judged = judging.judge_erasures(active, now, Reach(follower.store.offset, reached))
        if self._stopping.is_set():
            raise _Stopping
        if reached:
            whole_up_to = judged.recent if judged else None
            self._publisher.offer(judging.take_changes(active, whole_up_to is not None), whole_up_to, arrived)
            if self._shown is not follower:
                self._show(follower)
        return judged

    def _take_in(self, follower: Follower) -> float | None:
        store, outdated = follower.store, self._outdated
        if self._policy.policy.fold != store.folding.settings:
            with follower.lock.turn():
                store.fold_by(self._policy.policy.fold)
        if outdated and outdated.store.corrections.filters != store.corrections.filters:
            # It is further on in the log. No need to finish a rebuild that a later correction has overtaken.
            with follower.lock.turn():
                corrections = outdated.store.corrections.on_record.values()
                follower.active.engine.apply(corrections) if follower.active else apply_facts(store, corrections)
        seconds = _SECONDS_A_ROUND_OF_TWO_STORES if outdated else _SECONDS_A_ROUND
        wait, arrived = 0 if follower.judging.unjudged else _WAIT_FOR_FACTS, None
        if outdated or follower.active:
            arrived = follower.take_in(wait, seconds, self.rebuilder.next_stop)
        else:
            follower.take_in_bulk(wait, _SECONDS_A_BULK, self.rebuilder.next_stop)
        if store.totals.outdated and self._shown is follower:
            self._publisher.withdraw()
            collect_garbage_rarely()
            self._report_rebuild("its rebuild is about to begin")
        self.rebuilder.pass_by(store)
        return arrived

    @property
    def _outdated(self) -> Follower | None:
        """The store that answers until it is replaced, if that is being done."""
        return shown if (shown := self._shown) and shown.store.totals.outdated else None

    def _rebuilt(self, follower: Follower, only_ahead: bool = False) -> Follower:
        """Return the follower of a store that replaces this one's: see `Rebuilder.restore`."""
        outdated = self._outdated
        self._report_rebuild("looking for a checkpoint")
        known = [follower.store, outdated.store] if outdated else [follower.store]
        end = max(follower.store.offset, latest.facts.stop if (latest := self._poller.latest) else 0)
        offsets = range(follower.store.offset + 1 if only_ahead else 0, end + 1)
        if (store := self.rebuilder.restore(known, self._policy.policy.fold, offsets)) is None:
            return follower
        new = self._follower_of(store)
        if follower is not outdated:
            self._close(follower)
        return new

    def _show(self, follower: Follower) -> None:
        log.info("caught up")
        if outdated := self._shown:
            self._open[outdated] = self._clock.monotonic() + _SECONDS_OF_GRACE
            outdated.close_reader()
        self._shown, self._count_at = follower, -float("inf")
        self.rebuilder.end_turn()
        collect_garbage_in_short_pauses()

    def _close(self, follower: Follower) -> None:
        del self._open[follower]
        had_engine = follower.active is not None
        follower.close()
        self._data_dir.remove(follower.store.database.path)
        if had_engine:  # Its parts refer to each other, and no collection in short pauses would find them.
            gc.unfreeze()
            gc.collect()
            gc.freeze()

    def _meanwhile(self, wait: float = 0) -> None:
        """Do what must go on during a long step: above all, have the outdated store show the operators' words."""
        self.heartbeat.beat()
        if self._stopping.is_set():
            raise _Stopping
        for follower in [one for one, end in self._open.items() if end < self._clock.monotonic()]:
            self._close(follower)
        if (outdated := self._outdated) and (active := outdated.active):
            self.rebuilder.keep_turn()
            outdated.take_in(wait, _SECONDS_A_ROUND_OF_TWO_STORES)
            outdated.judging.judge(active, active.engine.policy, active.engine.now, may_leave_some=False)
            scope = scope_of(outdated.store, active.engine.policy.timezone)
            self._set_progress(replace(self._progress, correcting=outdated.store.offset, scope=scope))

    def _pause(self, follower: Follower, error: PlaceError) -> Iterator[None]:
        """Let the outdated store answer for a while, and another monitor try its rebuild."""
        log.error("cannot rebuild the store; trying on", extra={"error": str(error)})
        self.rebuilder.end_turn()
        self._report_rebuild(str(error))
        follower.close_reader()
        end = self._clock.monotonic() + _SECONDS_AFTER_FAILURE
        while self._clock.monotonic() < end:
            self._meanwhile(_WAIT_FOR_FACTS)
            yield

    def _report_rebuild(self, step: str) -> None:
        if self._outdated:
            progress = replace(self._progress, correcting=self._progress.correcting or 0)
            self._set_progress(replace(progress, waiting_for=f"{BEING_CORRECTED} ({step})"))
        else:
            self._set_progress(replace(self._progress, waiting_for=step))

    def _report(self, follower: Follower, judged_up_to: int, caught_up: bool) -> None:
        progress, offsets, store = self._progress, self._poller.latest, follower.store
        if offsets is None:
            return
        ingest_lag = follower.reader.ledger.lag(offsets.lineage_id, offsets.lineage)
        monitor_lag = max(0, offsets.facts.stop - store.offset)
        if self._outdated:
            self._progress = replace(progress, ingest_lag=ingest_lag, monitor_lag=monitor_lag)
            self._report_rebuild(why_behind(ingest_lag, monitor_lag))
            return
        waiting_for, active = None if caught_up else why_behind(ingest_lag, monitor_lag), self.active
        if waiting_for and active and (due := active.engine.erasures_due) and not (ingest_lag or monitor_lag):
            waiting_for = why_held_up(len(due))  # The pass that has ended began before it had caught up.
        coverage, store_bytes = progress.coverage, progress.store_bytes
        if self._clock.monotonic() > self._count_at or (active and not coverage):
            began = self._clock.monotonic()
            with follower.lock.turn():
                coverage, store_bytes = active.engine.coverage() if active else None, store.database.size()
            self._count_at = began + min(1, 50 * (self._clock.monotonic() - began))  # Counting walks every dataset.
        offset = judged_up_to if active else None
        scope = scope_of(store, active.engine.policy.timezone if active else "UTC")
        self._set_progress(LoopProgress(waiting_for, offset, ingest_lag, monitor_lag, scope, coverage, store_bytes))

    def _set_progress(self, progress: LoopProgress) -> None:
        with self._progressed:
            self._progress, self._settled_at = progress, self._clock.monotonic()
            self._progressed.notify_all()
