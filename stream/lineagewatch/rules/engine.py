"""The store, the graph and the three rules, kept in step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic

from lineagewatch.events.facts import Fact
from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.classification.rule import ClassificationRule
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.erasure.explain import report
from lineagewatch.rules.erasure.explain.report import ErasureReport, ErasureSummary
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.findings import Finding, Kind
from lineagewatch.rules.profiles import Profiles
from lineagewatch.rules.purpose.rule import PurposeRule
from lineagewatch.state.fold import Changes, fold
from lineagewatch.state.graph import Graph
from lineagewatch.state.store import Store

Subject = tuple[Kind, str]


@dataclass(frozen=True)
class CoverageCounts:
    datasets: int  # that need a classification: not temporary, ignored or dropped
    classified_datasets: int
    personal_jobs: int
    personal_jobs_with_purpose: int  # and with a valid basis
    open_erasures: int
    nearest_deadline: int | None


class Engine:
    """The findings depend only on the set of facts, the policy and the clock. One thread at a time."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self.store = store
        self.graph = Graph(store)
        self.findings: dict[Subject, Finding] = {}
        #: The clock of the last `evaluate`. It never goes back.
        self.now = -(2**60)
        self.set_policy(policy)

    def set_policy(self, policy: Policy) -> None:
        """Everything is judged anew by the next `evaluate`. No facts are read again."""
        self.policy = policy
        self.policy_index = PolicyIndex(policy)
        self.profiles = Profiles(self.graph, self.policy_index)
        self._classification = ClassificationRule(self.graph, self.profiles, policy.grace)
        self._purpose = PurposeRule(self.graph, self.profiles, self.policy_index)
        self.erasure_rule = ErasureRule(self.graph, self.profiles, self.policy_index)
        self._rules: dict[Kind, tuple[DirtySet, Callable[[str, int], Finding | None]]] = {
            "unclassified_dataset": (self._classification.dirty, self._classification.judge),
            "dropped_purpose": (self._purpose.dirty, self._purpose.judge),
            "unpropagated_erasure": (self.erasure_rule.dirty, self.erasure_rule.judge),
        }
        for kind, name in self.findings:
            self._rules[kind][0].touched.add(name)

    def apply(self, facts: Iterable[Fact], offset: int | None = None) -> Changes:
        """Fold the facts, and note what the next `evaluate` must look at."""
        changes = fold(self.store, facts, offset)
        rewiring = self.graph.update(changes)
        # Under one of several names, even a repeat can overrule what another name said.
        restated = changes.datasets | self.graph.aliases.joined(changes.mentioned)
        datasets = rewiring.renamed.union(map(self.graph.resolve, restated))
        former = {name: profile for name in datasets if (profile := self.profiles.refresh(name))}
        reclassified = {
            name for name, profile in former.items() if profile.invalidation_key != self.profiles[name].invalidation_key
        }
        self._classification.notice(changes, rewiring, datasets)
        self._purpose.notice(changes, reclassified | rewiring.renamed)
        self.erasure_rule.notice(changes, rewiring, datasets, reclassified)
        return changes

    def evaluate(self, now: int, seconds: float | None = None) -> set[Subject]:
        """Judge what facts touched or time made due, and return whose finding changed.

        With `seconds`, it stops after about that long; `settled` then says whether anything is left.
        """
        self.now = now = max(now, self.now)
        stop = None if seconds is None else monotonic() + seconds
        changed = set()
        for kind, (dirty, judge) in self._rules.items():
            touched = dirty.advance(now)
            while touched:
                subject = (kind, touched.pop())
                finding = judge(subject[1], now)
                if finding != self.findings.get(subject):
                    changed.add(subject)
                    if finding is None:
                        del self.findings[subject]
                    else:
                        self.findings[subject] = finding
                if stop is not None and monotonic() > stop:
                    break
        return changed

    @property
    def settled(self) -> bool:
        return not any(dirty.touched for dirty, _ in self._rules.values())

    def coverage(self) -> CoverageCounts:
        datasets, jobs, deadlines = (
            self._classification.coverage,
            self._purpose.coverage,
            self.erasure_rule.open,
        )
        nearest = min(deadlines.values(), default=None)
        return CoverageCounts(
            len(datasets), sum(datasets.values()), len(jobs), sum(jobs.values()), len(deadlines), nearest
        )

    def _requests(self) -> list[Request]:
        return sorted(self.erasure_rule.requests(), key=lambda request: (request.deadline, request.id))

    def erasure_summaries(self) -> list[ErasureSummary]:
        """Every request, by deadline, without the cost of its verdicts."""
        return [report.summary(self.erasure_rule, request) for request in self._requests()]

    def erasures(self) -> Iterator[ErasureReport]:
        """Every request with its verdicts, by deadline."""
        return (report.report(self.erasure_rule, request, self.now) for request in self._requests())

    def erasure(self, request_id: str) -> ErasureReport | None:
        request = self.erasure_rule.request(request_id)
        return report.report(self.erasure_rule, request, self.now) if request else None
