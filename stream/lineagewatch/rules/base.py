"""What every kind of alert consists of: a rule that finds it, and the words for what it found."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.profiles import Owner, Profiles
from lineagewatch.rules.tracing.trace import Trace
from lineagewatch.state.changes import Changes
from lineagewatch.state.graph import Graph, Rewiring
from lineagewatch.state.records import Sighting

Severity = Literal["warning", "critical"]
SubjectType = Literal["dataset", "job", "erasure"]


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
    #: How each personal column that a dataset holds was copied there. A dataset is restated when that changes.
    copies_in: Callable[[str], list[Trace]] = lambda _: []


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
    #: Whether one subject takes milliseconds to judge. A busy monitor then judges the rule a few times a second.
    is_costly = False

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
