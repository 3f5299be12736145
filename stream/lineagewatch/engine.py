"""The engine: keeps the store, the graph, the rules and the alerts in step, for the monitor loop and `check` alone."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cache, partial
from time import monotonic
from typing import Any, Generic, TypeVar

from lineagewatch.alerts.model import Alert, by_urgency, fingerprint, fit_policy_lines, in_force, to_alert
from lineagewatch.common.times import from_datetime, to_datetime
from lineagewatch.events.facts import AlertCommand, Fact, Respelling
from lineagewatch.policy.entries import fitted
from lineagewatch.policy.model import Policy, relimited_patterns
from lineagewatch.policy.patterns import Patterns, PolicyIndex
from lineagewatch.rules.base import DirtySet, Finding, Rule, RuleContext, Update
from lineagewatch.rules.classification import ClassificationRule
from lineagewatch.rules.columns import PersonalColumns, copies_in
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.rules.erasure.searches import SEARCHED_FOR
from lineagewatch.rules.erasure.settled.book import KIND_OF
from lineagewatch.rules.erasure.tracker import Tracker
from lineagewatch.rules.evidence import CoverageCounts
from lineagewatch.rules.flow import FlowRule
from lineagewatch.rules.inventory import Inventory
from lineagewatch.rules.profiles import Profiles
from lineagewatch.rules.purpose import PurposeRule
from lineagewatch.rules.registry import KINDS, Kind, Subject
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.changes import Changes
from lineagewatch.state.database import Database
from lineagewatch.state.graph import Graph, Rewiring
from lineagewatch.state.store import Store
from lineagewatch.view import ErasureView, Estate, View, searched_stores

SomeRule = TypeVar("SomeRule", bound=Rule[Any])
_KINDS_ON_DATASETS = [name for name, kind in KINDS.items() if kind.subject == "dataset"]


class Engine:
    """Keeps the findings of all rules, for one thread at a time. They depend on facts, policy and clock alone."""

    def __init__(
        self,
        store: Store,
        policy: Policy,
        shortcuts: bool = True,
        settles: bool = False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Without `shortcuts`, each evaluation starts from the facts alone: slow, and the measure of the fast way.

        With `settles`, it moves requests that are no longer watched to the store. No other engine with shortcuts may
        then use that store meanwhile, since any wakes what its own policy and clock concern.

        `meanwhile` is called again and again while an erasure is solved, at moments when a view may be taken.
        """
        self.store = store
        self.graph = Graph(store, policy.aliases)
        self.policy = policy
        self.findings: dict[Subject, Finding] = {}
        #: The clock of the last `evaluate`. It never goes back.
        self.now = -(2**60)
        self._shortcuts, self._settles, self._meanwhile = shortcuts, settles, meanwhile
        self._interruptible: Subject | None = None  # the one being judged, if all findings so far are worded
        self._start_anew(policy)

    def set_policy(self, policy: Policy) -> None:
        """Have the next `evaluate` judge by this policy. No facts are read again."""
        patterns = relimited_patterns(self.policy, policy) if self._shortcuts else None
        if patterns and self.rule(FlowRule).follows_purposes:
            self._change_limits(policy, Patterns(patterns, of_datasets=True))
        else:
            self._start_anew(policy)

    def _change_limits(self, policy: Policy, patterns: Patterns) -> None:
        """Take on a policy that differs only in the `purposes` of what these patterns match."""
        self.policy = policy
        self.policy_index.adopt_datasets(policy)
        names, known = self.graph.aliases.names, self.graph.datasets().union(self.profiles.in_use())
        self._restate(Changes(), Rewiring(), {name for name in known if patterns.matching(names(name))})

    def _start_anew(self, policy: Policy) -> None:
        if policy.aliases != self.policy.aliases:
            self.graph = Graph(self.store, policy.aliases)
        self.policy = policy
        self._frozen: Estate | None = None
        self.policy_index = PolicyIndex(policy)
        self.profiles = Profiles(self.graph, self.policy_index)
        self._inventory = Inventory(self.graph, self.profiles.sampled)
        context = RuleContext(self.graph, self.profiles, self.policy_index, self._shortcuts, self._settles)
        # Before the rules, since a copied column makes a dataset personal for all of them.
        self.personal_columns = PersonalColumns(context)
        context = replace(context, copies_in=partial(copies_in, self.personal_columns.arrived), pause=self._pause)
        self._rules: dict[Kind, Rule[Any]] = {name: kind.rule(context) for name, kind in KINDS.items()}
        self.erasure_rule = self.rule(ErasureRule)
        for subject in self.findings:
            self._rules[subject.kind].dirty.touched.add(subject.name)

    def _pause(self) -> None:
        if self._interruptible:
            self._meanwhile()

    def rule(self, kind: type[SomeRule]) -> SomeRule:
        return next(rule for rule in self._rules.values() if isinstance(rule, kind))

    def apply(self, facts: Iterable[Fact], offset: int | None = None) -> Changes:
        """Apply the facts to the store, and note what the next `evaluate` must look at."""
        changes = apply_facts(self.store, facts, offset)
        if not self._shortcuts:
            self.graph = Graph(self.store, self.policy.aliases)
            self.set_policy(self.policy)
            return changes
        rewiring = self.graph.update(changes)
        # Under one of several names, even a repeat can overrule what another name said.
        restated = changes.datasets | changes.timed | self.graph.aliases.joined(changes.datasets | changes.described)
        self._restate(changes, rewiring, rewiring.renamed.union(map(self.graph.resolve, restated)))
        return changes

    def _restate(self, changes: Changes, rewiring: Rewiring, datasets: set[str]) -> None:
        """Bring the profiles of these datasets up to date, and tell the rules."""
        self._frozen = None
        datasets = datasets | self._inventory.notice(changes, rewiring, datasets)
        former = {name: profile for name in datasets if (profile := self.profiles.refresh(name))}
        retraced = self.personal_columns.notice(Update(changes, rewiring, datasets, set()))
        former = {name: profile for name in retraced if (profile := self.profiles.refresh(name))} | former
        reclassified = {
            name for name, profile in former.items() if profile.invalidation_key != self.profiles[name].invalidation_key
        }
        update = Update(changes, rewiring, datasets | retraced, reclassified)
        for rule in self._rules.values():
            rule.notice(update)

    def evaluate(self, now: int, seconds: float | None = None, erasures: set[str] | None = None) -> set[Subject]:
        """Judge what facts touched or time made due, and return whose finding changed.

        With `seconds`, it stops after about that long; `settled` then says whether anything is left. With
        `erasures`, it judges no other requests than those, and takes each out of that set.
        """
        if not self._shortcuts and now > self.now:
            self.set_policy(self.policy)
        self.now = now = max(now, self.now)
        stop = None if seconds is None else monotonic() + seconds
        if self.erasure_rule.advance(now):
            self._frozen = None
        changed: set[Subject] = set()
        for kind, rule in self._rules.items():
            due = touched = rule.dirty.advance(now)
            if erasures is not None and rule is self.erasure_rule:
                due = erasures
            while due:
                subject = Subject(kind, due.pop())
                touched.discard(subject.name)
                self._interruptible = None if changed else subject
                finding = rule.judge(subject.name, now)
                self._interruptible = None
                if finding != self.findings.get(subject):
                    changed.add(subject)
                    if finding is None:
                        del self.findings[subject]
                    else:
                        self.findings[subject] = finding
                if stop is not None and monotonic() > stop:
                    break
        if self.erasure_rule.settle():
            self._frozen = None
        return changed

    @property
    def settled(self) -> bool:
        return not any(rule.dirty.touched for rule in self._rules.values())

    @property
    def erasures_due(self) -> set[str]:
        return self.erasure_rule.dirty.touched

    def unjudged(self) -> dict[Kind, int]:
        """Return how many subjects of each kind await judgement, for the kinds that have any."""
        return {kind: len(rule.dirty.touched) for kind, rule in self._rules.items() if rule.dirty.touched}

    def coverage(self) -> CoverageCounts:
        datasets, jobs = self.rule(ClassificationRule).coverage, self.rule(PurposeRule).coverage
        rule, statuses = self.erasure_rule, dict[str, Counter[str]]()
        for request in (requests := rule.tracker.requests).values():
            statuses.setdefault(request.kind, Counter())[request.status(self.now, request.id not in rule.complete)] += 1
        running = list(filter(None, (requests[one].clock.overdue_from for one in rule.open if one in requests)))
        complete = [
            ending for one, ending in rule.complete.items() if one in requests and requests[one].kind == "erasure"
        ]
        assurances = Counter(one.assurance or "" for one in complete)
        for (status, assurance), number in rule.book(self.store.database).counts().items():
            statuses.setdefault(KIND_OF[status], Counter())[status] += number
            assurances += Counter({assurance or "": number * (status == "complete")})
        # A keyring that has forgotten everybody sends no sweeps, and none is missed.
        seeking = (journal for journal in self.store.searches.values() if journal.sought)
        return CoverageCounts(
            datasets=len(datasets),
            classified_datasets=sum(datasets.values()),
            personal_jobs=len(jobs),
            personal_jobs_with_purpose=sum(jobs.values()),
            open_erasures=sum(one in requests and requests[one].kind == "erasure" for one in rule.open),
            nearest_deadline=to_datetime(min(running)) if running else None,
            requests=statuses,
            complete_erasures=assurances,
            last_searches={one.store: one.searched_at for one in searched_stores(seeking, self.now - SEARCHED_FOR)},
        )

    def view(self, alerts: Iterable[Alert] | None = None) -> View:
        """Return the present state, which stays as it is while the engine goes on. That takes a few shallow copies.

        `alerts` are those of the engine's `ActiveAlerts`. Without them, the view words its own.
        """
        if self._frozen is None:
            graph, policy = self.graph.frozen(), copy(self.policy_index)
            profiles = self.profiles.frozen(graph, policy)
            flows = cache(lambda: FlowRule(RuleContext(graph, profiles, policy)))
            self._frozen = self._estate(
                self.erasure_rule.tracker.frozen(graph, profiles, policy), graph.store.database, flows
            )
        return self._view(self._frozen, alerts)

    def peek(self) -> View:
        """Return a view that holds only until the engine changes. It has all that the engine has solved already."""
        database = self.store.database.frozen()  # Another engine may wake the settled requests.
        return self._view(self._estate(self.erasure_rule.tracker, database, partial(self.rule, FlowRule)), None)

    def _estate(self, tracker: Tracker, database: Database, flows: Callable[[], FlowRule]) -> Estate:
        graph, personal = tracker.histories.graph, self.rule(ClassificationRule).personal.copy()

        def is_written_from_nothing(name: str) -> bool:
            return bool(graph.record(name).last_write) and graph.predecessors(name) <= {name}

        return Estate(
            tracker=tracker,
            settled=self.erasure_rule.book(database),
            copies_in=partial(copies_in, self.personal_columns.arrived.copy()),
            restrictions=lambda job, now: flows().restrictions(job, now),
            personal_without_upstream=cache(lambda: sorted(filter(is_written_from_nothing, personal))),
        )

    def _view(self, estate: Estate, alerts: Iterable[Alert] | None) -> View:
        rule, now, findings = self.erasure_rule, self.now, self.findings.copy()
        erasures = ErasureView(
            estate,
            now,
            findings,
            rule.open.copy(),
            ChainMap(rule.complete.copy(), estate.settled),  # type: ignore[arg-type]
            rule.dirty.touched | {one.name for one in [self._interruptible] if one},
            rule.last_cleared.copy(),
        )
        given = None if alerts is None else list(alerts)
        firing = cache(lambda: ActiveAlerts(view).alerts() if given is None else by_urgency(given))
        view = View(estate, now, findings, erasures, firing)
        return view


Judged = TypeVar("Judged", Engine, View)


class ActiveAlerts(Generic[Judged]):
    """Holds the findings as alerts, with their acks and silences.

    `refresh` belongs to the thread that owns the engine. Any thread may call `alerts` and `get` meanwhile.
    """

    def __init__(self, engine: Judged) -> None:
        self.engine: Judged = engine
        self._alerts: dict[str, Alert] = {}
        self._subjects: dict[str, Subject] = {}
        self._commands: dict[str, list[AlertCommand]] = {}
        self._respelled: dict[str, Subject] = {}  # today's subject, by the fingerprint that its former spelling gave
        self._notices_seen = 0
        self._handled = DirtySet()
        self._offered: dict[str, str] = {}  # each fix, before it was fitted to the policy
        self._fitted_to = engine.policy
        self._fitted = cache(self._fit)  # One limit may catch thousands of jobs. It holds for one `refresh`.
        for subject in engine.findings:
            self._word(subject)

    def alerts(self) -> list[Alert]:
        return by_urgency(list(self._alerts.values()))

    def view(self: "ActiveAlerts[Engine]") -> View:
        return self.engine.view(self._alerts.values())

    def get(self, fingerprint: str) -> Alert | None:
        return self._alerts.get(fingerprint)

    def refresh(
        self: "ActiveAlerts[Engine]", now: int, seconds: float | None = None, erasures: set[str] | None = None
    ) -> dict[str, Subject]:
        """Evaluate (see `Engine.evaluate`). Return the subjects that fired, changed or resolved, by fingerprint."""
        subjects = self.engine.evaluate(now, seconds, erasures)
        self._fitted.cache_clear()
        self._take_commands()
        due = self._handled.advance(self.engine.now)
        subjects.update(self._successors(subjects))
        subjects.update(self._subjects[key] for key in due if key in self._subjects)
        due.clear()
        if self._fitted_to is not self.engine.policy:
            self._fitted_to = self.engine.policy
            unfit = (key for key, one in self._alerts.items() if one.fix != self._fitted(self._offered[key]))
            subjects.update(self._subjects[key] for key in unfit)
        return {self._word(subject): subject for subject in subjects}

    def _fit(self, lines: str) -> str:
        return fitted(lines, self.engine.policy_index, self.engine.graph.aliases.names)

    def _successors(self, subjects: set[Subject]) -> set[Subject]:
        """Return the firing alerts that a symlink has made of those handled ones. They take over the ack."""
        resolve = self.engine.graph.resolve
        renamed = (
            Subject(subject.kind, resolve(subject.name))
            for subject in subjects
            if KINDS[subject.kind].subject == "dataset" and self._commands and fingerprint(*subject) in self._commands
        )
        return {subject for subject in renamed if subject in self.engine.findings}

    def _commands_on(self, alert: Alert) -> list[AlertCommand]:
        """Return the commands on the alert, under every name that its subject has had."""
        names = {alert.subject}
        if self._commands and KINDS[alert.kind].subject == "dataset":
            names.update(self.engine.graph.aliases.names(alert.subject))
        return [command for name in names for command in self._commands.get(fingerprint(alert.kind, name), ())]

    def _take_commands(self) -> None:
        notices = self.engine.store.notices
        if len(notices) > self._notices_seen:
            for notice in list(notices.values())[self._notices_seen :]:
                if isinstance(notice, AlertCommand):
                    self._file(notice)
                elif isinstance(notice, Respelling):
                    self._respell(notice)
            self._notices_seen = len(notices)

    def _respell(self, note: Respelling) -> None:
        for kind in _KINDS_ON_DATASETS:
            former = fingerprint(kind, note.former)
            self._respelled[former] = Subject(kind, note.name)
            for command in self._commands.pop(former, ()):
                self._file(command)

    def _file(self, command: AlertCommand) -> None:
        """Keep a command under the fingerprint that its alert has today."""
        key = command.fingerprint
        if subject := self._respelled.get(key):
            key = fingerprint(*subject)
            self._handled.touched.add(fingerprint(subject.kind, self.engine.graph.resolve(subject.name)))
        self._commands.setdefault(key, []).append(command)
        self._handled.touched.add(key)

    def _word(self, subject: Subject) -> str:
        key = fingerprint(*subject)
        if (finding := self.engine.findings.get(subject)) is None:
            self._alerts.pop(key, None)
            self._subjects.pop(key, None)
            self._offered.pop(key, None)
            return key
        self._take_commands()
        alert = to_alert(subject.kind, finding)
        self._offered[key] = alert.fix
        fit_policy_lines(alert, self._fitted)
        alert.handling = in_force(self._commands_on(alert), alert.severity, self.engine.now)
        if alert.handling:
            self._handled.wake(key, from_datetime(alert.handling.until))
        self._alerts[key], self._subjects[key] = alert, subject
        return key
