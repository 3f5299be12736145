"""Judges what is due, round by round, and keeps the changed alerts until they may go out.

Erasures are costly, so they are judged in *passes*, a little in each round, after the other kinds. A pass takes those
that were due at its start. New facts cannot put off its end, and no other alert waits for that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock
from typing import NamedTuple

from lineagewatch.alerts.model import Alert
from lineagewatch.common.errors import Unavailable
from lineagewatch.common.process import Heartbeat
from lineagewatch.common.times import Clock
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.kafka.port import TopicOffsets
from lineagewatch.policy.model import Policy
from lineagewatch.rules.registry import Kind

_SLICE = 0.02
# A judgement that takes longer goes on in the next round, so that other kinds of alert need not wait for it.
_ROUND = 0.05
# In each round, a pass gets this share of the seconds that all else took, within these bounds. It gets idle time too.
_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.25, 0.003, 0.25
# After a pass, erasures rest for this many times as long, and at most for so many seconds. In a burst of runs they
# would else be judged again for every batch.
_REST_FACTOR, _LONGEST_REST = 5, 0.5
_WORTH_A_REST = 0.005


class FairLock:
    """Lets the stream change the engine, and readers take a view of it, in turns.

    A busy stream would retake a plain lock before any reader woke. Here, whoever waits first holds `_next`.
    """

    def __init__(self) -> None:
        self._next, self._held = Lock(), Lock()

    @contextmanager
    def turn(self, patience: float = -1) -> Iterator[None]:
        """Wait for the lock: for good, or for so many seconds at each of the two steps, and then raise Unavailable."""
        if has_turn := self._next.acquire(timeout=patience):
            has_turn = self._held.acquire(timeout=patience)
            self._next.release()
        if not has_turn:
            raise Unavailable("the monitor is busy: try again")
        try:
            yield
        finally:
            self._held.release()

    def give_way(self) -> None:
        """Let whoever waits have a turn, in the middle of one's own."""
        if self._next.locked():
            self._held.release()
            with self._next:
                self._held.acquire()


class Reach(NamedTuple):
    """How far the facts had come at some moment."""

    offset: int  # of the facts topic
    recent: TopicOffsets | None  # see `Follower.reached`


class Judging:
    """Belongs to the monitor loop's thread. Any thread may read `unjudged`."""

    def __init__(self, lock: FairLock, clock: Clock, heartbeat: Heartbeat, stopping: Event) -> None:
        self._lock, self._clock, self._heartbeat, self._stopping = lock, clock, heartbeat, stopping
        self._changed: dict[Kind, dict[str, str]] = {}  # the subjects, by fingerprint
        #: How many subjects are left to judge, unless they rest.
        self.unjudged = 0
        #: The seconds that this round has taken, without its wait for facts.
        self.busy = 0.0
        self._left = 0  # the subjects of other kinds than erasures
        self._pass: set[str] = set()
        self._pass_from, self._pass_took = Reach(0, None), 0.0
        self._rest_until = -float("inf")
        self._has_new_policy = False  # That round is long enough without the first erasure, which solves the most.

    def judge(self, active: ActiveAlerts[Engine], policy: Policy, now: int, may_leave_some: bool) -> None:
        """Judge what is due, in slices between which readers get the lock. `may_leave_some` leaves all erasures.

        A round that leaves others must leave fewer than the one before, or new facts could put off the end for good.
        """
        engine, began, left_before = active.engine, self._clock.monotonic(), self._left
        if engine.policy is not policy or not may_leave_some:
            self._pass, self._rest_until = set(), -float("inf")
        if engine.policy is not policy:
            with self._lock.turn():
                engine.set_policy(policy)
            self._has_new_policy = True
        while True:
            self._slice(active, now, _SLICE, set() if may_leave_some else None)
            self._left = sum(engine.unjudged().values()) - (len(engine.erasures_due) if may_leave_some else 0)
            self.unjudged = self._left + len(self._pass)
            gains = not left_before or self._left < left_before
            is_over = may_leave_some and gains and self._clock.monotonic() > began + _ROUND
            if not self._left or is_over or self._stopping.is_set():
                break
        self.busy += self._clock.monotonic() - began

    def judge_erasures(self, active: ActiveAlerts[Engine], now: int, reach: Reach) -> Reach | None:
        """Go on with the pass, or begin one. Return up to where everything is judged, if that is news."""
        engine, began, ended = active.engine, self._clock.monotonic(), None
        share, self.busy = min(max(_SHARE * self.busy, _LEAST_SHARE), _MOST_SHARE), 0
        if not self._pass and began >= self._rest_until:
            self._pass, self._pass_from, self._pass_took = engine.erasures_due.copy(), reach, 0
        if reach.recent is None:  # What is judged now may rest on half of the events.
            self._pass_from = self._pass_from._replace(recent=None)
        if self._pass and not (self._left or self._has_new_policy):
            while self._pass and self._clock.monotonic() < began + share and not self._stopping.is_set():
                self._slice(active, now, min(share, _SLICE), self._pass)
            self._pass_took += self._clock.monotonic() - began
            if not self._pass:
                ended = self._pass_from
                if self._pass_took > _WORTH_A_REST:
                    self._rest_until = self._clock.monotonic() + min(_REST_FACTOR * self._pass_took, _LONGEST_REST)
        self.unjudged, self._has_new_policy = self._left + len(self._pass), False
        return reach if engine.settled else ended

    def _slice(self, active: ActiveAlerts[Engine], now: int, seconds: float, erasures: set[str] | None) -> None:
        with self._lock.turn():
            changed = active.refresh(now, seconds, erasures)
        for key, (kind, name) in changed.items():
            self._changed.setdefault(kind, {})[key] = name
        self._heartbeat.beat()

    def take_changes(self, active: ActiveAlerts[Engine], after_a_pass: bool = False) -> dict[str, Alert | None]:
        """Hand over the changed alerts whose kind is wholly judged. None stands for one that no longer fires.

        After a pass, those of erasures go too. But none resolves while newer facts may speak against that.
        """
        unjudged, due, ready = active.engine.unjudged(), active.engine.erasures_due, dict[str, Alert | None]()
        for kind, changed in self._changed.items():
            if kind not in unjudged or after_a_pass:
                for key, name in list(changed.items()):
                    if (alert := active.get(key)) or name not in due or kind not in unjudged:
                        ready[key] = alert
                        del changed[key]
        return ready
