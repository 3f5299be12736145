"""The rule behind `retention_exceeded`."""

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.rules.base import Finding, Rule, RuleContext, Update
from lineagewatch.rules.dirty_set import DirtySet
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.retention.oldest import oldest_write
from lineagewatch.rules.retention.periods import end_of, parse_period
from lineagewatch.state.records import RunRecord, Status


class Overkept(Finding, frozen=True, kw_only=True, gc=False):
    """Its reason is `never_cleaned`, and its evidence is the oldest write that nothing has cleaned up after."""

    retention: str
    sources: tuple[str, ...]  # of that write
    mode_unknown: bool


class RetentionRule(Rule[Overkept]):
    def __init__(self, context: RuleContext) -> None:
        self._graph = context.graph
        self._profiles = context.profiles
        self._histories = Histories(context.graph, context.profiles, context.policy)
        self._enforced = "retention" in context.policy.policy.enforce
        self.dirty = DirtySet(self._graph.datasets() if self._enforced else ())
        self._watched: set[str] = set()  # the datasets that have a retention to keep
        self._oldest: dict[str, int] = {}  # of those that keep it so far: the time of the write that a timer awaits

    def notice(self, update: Update) -> None:
        if not self._enforced:
            return
        graph, changes, touched = self._graph, update.changes, self.dirty.touched
        touched |= update.restated | (update.rewiring.rewired & self._watched)
        touched.update(graph.resolve(fact.dataset.name) for fact in changes.observations)
        for before, run in changes.attempts:
            for shape in {version.shape for version in (before, run) if version}:
                for edge in graph.wiring(shape).feeds:
                    if edge.dataset in self._watched and not self._can_wait(edge.dataset, before, run):
                        touched.add(edge.dataset)
        for shape in (shape for job in changes.reowned_jobs for shape in graph.shapes_of(job)):
            touched.update(edge.dataset for edge in graph.wiring(shape).feeds if edge.dataset in self._watched)

    def _can_wait(self, dataset: str, before: RunRecord | None, run: RunRecord | None) -> bool:
        """Tell whether the run can only put the alert off, so that the timer comes early enough."""
        if run is None or (before and before.status is not Status.UNFINISHED):
            return False
        return dataset in self._oldest and run.start >= self._oldest[dataset]

    def judge(self, dataset: str, now: int) -> Overkept | None:
        self._watched.discard(dataset)
        self._oldest.pop(dataset, None)
        if not self._enforced or dataset not in self._graph:
            return None
        profile = self._profiles[dataset]
        settings = profile.settings
        if not profile.personal or not profile.gets_verdicts or settings.hold or settings.ignore:
            return None
        periods = {
            text: period for text in profile.tag_values("retention") if (period := parse_period(text)) is not None
        }
        if not periods:
            return None
        self._watched.add(dataset)
        since = PLAUSIBLE_SINCE if settings.expires is None else now - settings.expires + 1
        if (oldest := oldest_write(self._histories, dataset, since)) is None:
            return None
        due, retention = min((end_of(period, min(oldest.time, now)), text) for text, period in periods.items())
        if now <= due:
            self.dirty.wake(dataset, due + 1)
            if not self._graph.observations(dataset):
                self._oldest[dataset] = oldest.time
            return None
        if settings.expires is not None:
            self.dirty.wake(dataset, oldest.time + settings.expires)
        return Overkept(
            subject=dataset,
            reason="never_cleaned",
            severity="warning",
            evidence=oldest.evidence,
            owner=self._profiles.owner(dataset),
            co_owners=self._profiles.co_owners(dataset),
            retention=retention,
            sources=oldest.sources,
            mode_unknown=oldest.mode_unknown,
        )
