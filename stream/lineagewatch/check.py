"""Judges facts with no monitor: those of event files, a snapshot, a backup or a monitor's past."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from lineagewatch.alerts.history import PastAlerts
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import format_time, wall_clock
from lineagewatch.engine import Engine
from lineagewatch.events.corrections import Corrections
from lineagewatch.events.decode import decode
from lineagewatch.events.envelope import Rejected
from lineagewatch.events.facts import Fact
from lineagewatch.events.names import split_name
from lineagewatch.events.records import read_facts
from lineagewatch.policy.model import Policy
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.restoring import Wanted, empty_store
from lineagewatch.state.store import Store
from lineagewatch.view import View

#: Reads the facts from their beginning. It is called again if they hold a void.
Facts = Callable[[], Generator[Fact, None, None]]

_BATCH = 16_000
# Up to here all erasures are judged, which costs little, and a dossier has the content hash of the whole snapshot.
_FEW_ERASURES, _FEW_RUNS = 10, 10_000
_NO_RUN = "as-declared"


@dataclass(frozen=True)
class Restored:
    """A store, with the policy and the time by which it is to be judged."""

    store: Store
    policy: Policy
    now: int
    past: PastAlerts = field(default_factory=PastAlerts)
    #: Why the monitor that the facts came from was not caught up.
    waiting_for: str | None = None

    def view(self, policy: Policy | None = None, erasures: Sequence[str] = ()) -> View:
        """Apply the rules, by its own policy or another. Given `erasures`, it may leave all others unjudged."""
        engine = Engine(self.store, policy or self.policy)
        rule, only = engine.erasure_rule, None
        due, spared, settled = rule.dirty.touched, set[str](), rule.book(self.store.database)
        runs = sum(map(sum, self.store.shape_runs.values()))
        if erasures and (len(due) + len(settled) > _FEW_ERASURES or runs > _FEW_RUNS):
            # Those that differ only in case are kept for the hint at a mistyped id.
            wanted = set(map(str.casefold, erasures))
            spared = {request_id for request_id in due if request_id.casefold() not in wanted}
            only = sorted((due - spared).union(one.id for one in map(settled.spelled_like, wanted) if one))
        due -= spared
        engine.evaluate(self.now)
        due |= spared
        return replace(engine.peek(), past=self.past, waiting_for=self.waiting_for, only_erasures=only)


@contextmanager
def restore(
    facts: Facts, policy: Policy, as_of: int | None = None, now: int | None = None, within: Path | None = None
) -> Iterator[Restored]:
    """Apply the facts that are not dated after `as_of`, to a store that is deleted on exit.

    It is judged at `as_of`, or else at `now`, which by default is the clock's. For an earlier time than that, the
    policy that the facts have on record takes the place of the given one.
    """
    now = wall_clock() if now is None else now
    corrections = Corrections()
    while True:  # A void, or a former policy that folded other names, calls for another pass.
        with (
            TemporaryDirectory(prefix="lineagewatch-", dir=within) as folder,
            empty_store(Path(folder), Wanted(policy.fold, corrections), durable=False) as store,
        ):
            _apply(store, facts(), as_of)
            store.database.begin_flush()
            policy = policy_as_of(as_of, now, store, policy)
            store.fold_by(policy.fold)
            if not store.totals.outdated:
                yield Restored(store, policy, now if as_of is None else as_of)
                return
            corrections = store.corrections


def policy_as_of(as_of: int | None, now: int, store: Store, otherwise: Policy) -> Policy:
    """Return the policy that the store has on record for that time, if it is past and there is one."""
    on_record = [change for change in store.policies() if as_of is not None and change.time <= as_of < now]
    return Policy.model_validate_json(on_record[-1].read()) if on_record else otherwise


def _apply(store: Store, facts: Generator[Fact, None, None], as_of: int | None) -> None:
    with closing(facts):
        for first in facts:
            apply_facts(store, chain([first], islice(facts, _BATCH - 1)), until=as_of)


class StateCopy(BaseModel):
    """A monitor's state in files, for another process to judge."""

    policy: Policy
    now: int
    offset: int
    as_of: int | None
    store: Path
    #: For a past time: the facts that the store lacks. If those leave out some later events, how many there are in all.
    tail: Path | None = None
    events: int | None = None
    #: All facts, if they were asked for.
    facts: Path | None = None

    @contextmanager
    def restored(self) -> Iterator[Restored]:
        with Store(self.store, durable=False) as store:
            if self.tail:
                _apply(store, read_facts(self.tail), self.as_of)
            if self.events is not None:
                store.totals.left_out = self.events - store.totals.accepted
            yield Restored(store, self.policy, self.now if self.as_of is None else self.as_of)


def as_declared(policy: Policy, now: int) -> Generator[Fact, None, None]:
    """Yield one run of each declared job, as if it had ended `grace` ago, to judge a change before anything runs."""
    declared, time = policy.declared, now - policy.grace
    if not declared.datasets and not declared.jobs:
        raise UserError("name event files, or give a --policy whose imports declare datasets or jobs")
    events: list[tuple[str, dict[str, object]]] = [
        (dataset.file, {"dataset": _named(dataset.name)}) for dataset in declared.datasets
    ]
    for job in declared.jobs:
        if job.emits or job.purpose:  # Nobody asks a dashboard for a purpose, but one that it states is judged.
            run = {"eventType": "COMPLETE", "run": {"runId": _NO_RUN}, "job": _named(job.name)}
            inputs = [_named(read.dataset) for read in job.inputs]
            events.append((job.file, {**run, "inputs": inputs, "outputs": list(map(_named, job.outputs))}))
    for file, event in events:
        try:
            fact, blobs = decode(json.dumps({**event, "eventTime": format_time(time)}).encode(), time)
        except Rejected as rejected:
            raise UserError(f"{file} declares what no event could report: {rejected}") from None
        yield from (*blobs, fact)


def _named(name: str) -> dict[str, str]:
    namespace, short = split_name(name)
    return {"namespace": namespace, "name": short or "/"}
