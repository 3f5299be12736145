"""What every kind of alert consists of: a rule that finds it, and the words for what it found."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from lineagewatch.events.facts import Tag
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.profiles import Owner, Profiles
from lineagewatch.state.changes import Changes
from lineagewatch.state.graph import Graph, Rewiring
from lineagewatch.state.records import RunRecord, Sighting
from lineagewatch.state.timeline import FOREVER, Tick

_LONGEST_PATH = 8
_NO_EVIDENCE = Sighting(0, "", "")

Severity = Literal["warning", "critical"]
SubjectType = Literal["dataset", "job", "erasure", "record"]


class DirtySet:
    """The subjects that await judgement: those that facts have touched, and those whose timer has run out."""

    def __init__(self, subjects: Iterable[str] = ()) -> None:
        self.touched = set(subjects)
        self._due: dict[str, int] = {}
        self._timers: list[tuple[int, str]] = []

    def wake(self, subject: str, at: int) -> None:
        """Look again at that time, or earlier if that was asked for too."""
        if at < self._due.get(subject, at + 1):
            self._due[subject] = at
            heappush(self._timers, (at, subject))
            if len(self._timers) > 2 * len(self._due) + 1000:
                self._timers = [(due, name) for name, due in self._due.items()]
                heapify(self._timers)

    def forget(self, subject: str) -> None:
        self._due.pop(subject, None)

    def advance(self, now: int) -> set[str]:
        """Add the subjects that have come due to `touched`, and return that set."""
        while self._timers and self._timers[0][0] <= now:
            at, subject = heappop(self._timers)
            if self._due.get(subject) == at:
                del self._due[subject]
                self.touched.add(subject)
        return self.touched


class Trace(Struct, frozen=True, order=True, gc=False):
    """How something got to a dataset."""

    path: tuple[str, ...]  # from where it started to here. Of a long path: its start and its end.
    steps: int = 0
    until: Tick = FOREVER  # when a replace removed it
    evidence: Sighting = _NO_EVIDENCE  # of the last step, where that is known
    tags: tuple[Tag, ...] = ()  # that it had where it started

    def onward(self, place: str, until: Tick, evidence: Sighting = _NO_EVIDENCE) -> "Trace":
        path = self.path if len(self.path) < _LONGEST_PATH else (self.path[0], *self.path[2:])
        return Trace((*path, place), self.steps + 1, until, evidence, self.tags)

    def beats(self, other: "Trace | None") -> bool:
        """Tell whether this one lasts longer or, failing that, is shorter. No two are level."""
        return other is None or (other.until, self.steps, self) < (self.until, other.steps, other)

    @property
    def omitted(self) -> int:
        """Return how many places are left out after the first of `path`."""
        return self.steps + 1 - len(self.path)

    def in_words(self) -> str:
        omitted = self.omitted
        return " → ".join([self.path[0], f"({omitted:,} more)", *self.path[1:]] if omitted else self.path)


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    """What is wrong with one subject. Each kind adds the fields that its wording needs."""

    subject: str
    reason: str
    severity: Severity
    evidence: Sighting
    owner: Owner | None
    co_owners: tuple[str, ...] = ()


@dataclass(frozen=True)
class RuleContext:
    """What a rule may read. The engine keeps the graph and the profiles up to date."""

    graph: Graph
    profiles: Profiles
    policy: PolicyIndex
    shortcuts: bool = True  # If false, the rule is made anew for each evaluation, and should share no work.
    settles: bool = False  # whether requests that are no longer watched are moved to the store
    #: By job: its judged run, and until when. At a start one rule fills in those that others ask for. They hold
    #: until the first batch.
    judged_runs: dict[str, tuple[RunRecord | None, int | None]] = field(default_factory=dict)
    #: How each personal column that a dataset holds was copied there. A dataset is restated when that changes.
    copies_in: Callable[[str], list[Trace]] = lambda _: []
    #: A long judgement calls this often, to let a reader take a view.
    pause: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Update:
    """What one batch of facts changed."""

    changes: Changes
    rewiring: Rewiring
    restated: set[str]  # the datasets whose records or names changed
    reclassified: set[str]  # those of them whose `Profile.invalidation_key` changed


Found = TypeVar("Found", bound=Finding)


class Rule(ABC, Generic[Found]):
    """Finds the alerts of one kind. One thread calls it, in this order:

    1. It is made at each start and each change of policy, and marks every subject that it knows as dirty.
    2. `notice` follows each batch of facts, and marks the subjects whose finding may have changed.
    3. `judge` is called for each dirty subject. More batches may come before all are judged.

    A finding must depend on the facts, the policy and the clock alone. Marking too much only costs time, and marking
    too little is a wrong alert. An exception stops the monitor, which is better than a wrong all-clear.
    """

    dirty: DirtySet

    @abstractmethod
    def __init__(self, context: RuleContext) -> None: ...

    @abstractmethod
    def notice(self, update: Update) -> None:
        """Mark the subjects that the batch may have changed as dirty."""

    @abstractmethod
    def judge(self, subject: str, now: int) -> Found | None:
        """Return what is wrong with the subject, which may no longer exist.

        If time alone will change the answer, ask `dirty.wake` for another look.
        """


@dataclass(frozen=True)
class Wording:
    """A finding in plain words. Times and run ids stay in the evidence, so that a repeat changes no text."""

    summary: str  # what is wrong; it names the subject
    action: str  # what to do next
    fix: str  # the commands or policy lines that would mend it
    place: str = ""  # the dataset or job whose namespace the alert has, if that is not the subject
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the alert


@dataclass(frozen=True)
class AlertKind(Generic[Found]):
    """One kind of alert, as the registry lists it."""

    name: str
    title: str  # heads a notification of several such alerts
    subject: SubjectType  # which is also the page that its subject leads to
    rule: type[Rule[Found]]
    word: Callable[[Found], Wording]

    @property
    def runbook(self) -> str:
        return f"ops/runbooks/{self.name}.md"
