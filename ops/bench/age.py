"""What age costs a monitor's start, its memory, a list and a dossier. No broker is involved.

usage: python -m ops.bench.age [REQUESTS [DAYS]]

REQUESTS is the larger number of settled requests, and DAYS the shorter history.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from multiprocessing import get_context
from os import getpid
from pathlib import Path
from shutil import copytree, rmtree
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time, sleep
from typing import Any, NamedTuple

from rocksdict import Rdict

from lineagewatch.check import Restored
from lineagewatch.common.process import collect_garbage_rarely
from lineagewatch.common.times import DAY, HOUR, from_datetime
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.events.facts import ErasureCommand, Fact, TicketUpdate
from lineagewatch.policy.model import Policy
from lineagewatch.queries.erasures import ErasuresQuestion
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from ops.bench.estate import START, Estate
from ops.bench.results import Result, peak_mebibytes
from ops.bench.scaling import preload, stream
from ops.bench.watching import Inspected
from tests.support.events import micros

_BEGINNING = from_datetime(START)
_FEW = 1000
_A_DAY = 1000  # requests
_CHANGES = 2000, 20_000  # of alerts
_TRIES, _ROUNDS = 3, 21


class _State(NamedTuple):
    """A store as a monitor left it, and the time and the policy at which it is started."""

    path: Path
    now: int
    policy: Policy


class _Start(NamedTuple):
    seconds: float
    mebibytes: float
    page: float
    settled: int


def _apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run it in a new process, which has its own heap and caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _settle(store: Store, policy: Policy, now: int) -> None:
    """Judge in slices, as a monitor does, so that it never follows all requests at once."""
    engine = Engine(store, policy, settles=True)
    engine.evaluate(now, seconds=1)
    while not engine.settled:
        engine.evaluate(now, seconds=1)


def _words(request_id: str, time: int) -> Iterator[Fact]:
    yield ErasureCommand(time, "open", request_id, "dpo", "by mail", requested_at=time - DAY)
    yield from (TicketUpdate(time + DAY, request_id, 1, True, delivered) for delivered in (False, True))


def _estate() -> Estate:
    return Estate(201, hourly=0, appending=0)


def _with_settled(path: Path, requests: int) -> _State:
    """Each request has a receipt, a run and a ticket. The last hour's runs came while the monitor was down."""
    estate, days, policy = _estate(), -(-requests // _A_DAY), Policy()
    with Store(path) as store:
        preload(store, estate.hour(0))
        for day in range(days):
            hour, number = 24 * day + 14, min(_A_DAY, requests - day * _A_DAY)
            preload(store, [*estate.hour(hour, erasures=number), *estate.hour(hour + 10)])
            time = _BEGINNING + hour * HOUR
            apply_facts(store, (word for index in range(number) for word in _words(f"DSR-{hour}-{index}", time)))
        _settle(store, policy, now := _BEGINNING + (days + 200) * DAY)
        preload(store, estate.hour(24 * (days + 200)))
    return _State(path, now + HOUR, policy)


def _watching_for(days: int) -> Policy:
    return Policy.model_validate({"erasure": {"watch_for": f"{days}d"}})


def _with_runs(path: Path, days: int, watched: int) -> _State:
    estate, policy = Estate(201, appending=0), _watching_for(watched)
    with Store(path) as store:
        preload(store, (event for hour in range(24 * days) for event in estate.hour(hour, erasures=hour % 24 == 14)))
        _settle(store, policy, now := _BEGINNING + days * DAY)
        preload(store, estate.hour(24 * days))
    return _State(path, now + HOUR, policy)


def _with_inspections(path: Path, days: int, watched: int) -> _State:
    watch, policy = Inspected(), _watching_for(watched)
    with Store(path) as store:
        for batch in watch.history(days):
            apply_facts(store, batch)
        _settle(store, policy, micros(24 * days))
        apply_facts(store, watch.round(24 * days + 1, days))
    return _State(path, micros(24 * days + 1), policy)


def _at_rest(make: Callable[..., _State], *arguments: Any) -> _State:
    """Make the state, and let RocksDB finish the compactions that so quick a history has left it owing."""
    state = make(*arguments)
    with closing(Rdict(str(state.path))) as files:
        while any(
            files.property_int_value(f"rocksdb.{work}") for work in ("compaction-pending", "num-running-compactions")
        ):
            sleep(0.1)
    return state


def _start(state: _State) -> _Start:
    """Start on a copy, so that each try has the same tail to review."""
    collect_garbage_rarely()
    copytree(state.path, copy := state.path.with_suffix(".copy"))
    began = process_time()
    with Store(copy) as store:
        active = ActiveAlerts(Engine(store, state.policy, settles=True))
        active.refresh(state.now)
        active.engine.coverage()
        ready = process_time()
        ErasuresQuestion(limit=100).answer(view := active.view())
        start = _Start(ready - began, peak_mebibytes(getpid()), process_time() - ready, len(view.erasures.settled))
    rmtree(copy)
    return start


def _dossier(state: _State, request_id: str) -> float:
    # Only here, since a monitor never loads DuckDB, and its memory must not count.
    from lineagewatch.reports import ReportName, build_report
    from lineagewatch.reports.snapshot.read import open_snapshot
    from lineagewatch.reports.snapshot.write import write_snapshot
    from lineagewatch.reports.words import Language

    collect_garbage_rarely()
    with TemporaryDirectory() as folder:
        copytree(state.path, copy := Path(folder, "store"))
        began = process_time()
        with Store(copy, durable=False) as store:
            view = Restored(store, state.policy, state.now).view(erasures=[request_id])
            write_snapshot(nullcontext(view), path := Path(folder, "snapshot.duckdb"))
        with open_snapshot(path) as snapshot:
            build_report(ReportName.DOSSIER, snapshot, Language.EN, request_id)
        return process_time() - began


def _dossier_of_a_monitor(folder: Path, changes: int) -> float:
    from ops.bench.exports import dossier_seconds  # Only here, for the same reason.

    return dossier_seconds(folder, changes)


def _cost_per_event(none: Path, settled: _State) -> tuple[float, float]:
    """Return the microseconds with the settled requests and with none, in the median of rounds that take turns."""
    collect_garbage_rarely()
    estate, first, rounds = _estate(), (settled.now - _BEGINNING) // HOUR, []
    with Store(none) as plain, Store(settled.path) as store:
        preload(plain, estate.hour(0))
        pair = [ActiveAlerts(Engine(one, settled.policy, settles=True)) for one in (store, plain)]
        for active in pair:
            active.refresh(settled.now)
        for hour in range(first, first + 2 * _ROUNDS, 2):
            # Each goes first once, since the second finds the events in the decoder's caches.
            one, other = (estate.hour(hour + turn, everything=True) for turn in (0, 1))
            seconds = [sum(stream(active, one)) for active in pair]
            again = [sum(stream(active, other)) for active in reversed(pair)][::-1]
            rounds.append([sum(both) / (len(one) + len(other)) * 1e6 for both in zip(seconds, again, strict=True)])
    before = median(cost for _, cost in rounds)
    return before * median(cost / base for cost, base in rounds), before


def _least(work: Callable[..., Any], pair: list[_State], *arguments: Any) -> Iterator[Any]:
    """The two take turns, and the least of each counts."""
    return map(min, zip(*([_apart(work, state, *arguments) for state in pair] for _ in range(_TRIES)), strict=True))


def _ratio(measure: str, after: float, before: float, unit: str, limit: float) -> Result:
    figure = f"{after / before:.2f}x ({after:,.2f} against {before:,.2f} {unit})"
    return Result(measure, figure, f"within {limit}x", after <= limit * before)


def measure(folder: Path, requests: int = 100_000, days: int = 30) -> Iterator[Result]:
    pair = [_apart(_at_rest, _with_settled, folder / f"settled-{one}", one) for one in (_FEW, requests)]
    few, many = _least(_start, pair)
    assert (few.settled, many.settled) == (_FEW, requests), "some requests were not settled, or woke"
    yield _ratio(
        f"A restart with {requests:,} settled requests against {_FEW:,}", many.seconds, few.seconds, "s CPU", 1.5
    )
    yield _ratio("... the process's memory", many.mebibytes, few.mebibytes, "MiB", 1.5)
    yield _ratio("... a page of 100 of them", many.page, few.page, "s CPU", 1.5)
    after, before = _apart(_cost_per_event, folder / "none", pair[1])
    yield _ratio("... the cost per event, against no request", after, before, "µs", 1.1)
    # As many requests are watched in both, as in an estate of half a year and one of five years.
    pair = [_apart(_at_rest, _with_runs, folder / f"runs-{one}", one, days) for one in (days, 10 * days)]
    short, long = _least(_start, pair)
    yield _ratio(f"A start after {10 * days} days of runs against {days}", long.seconds, short.seconds, "s CPU", 1.5)
    before, after = _least(_dossier, pair, "DSR-14-0")
    yield _ratio("... one dossier", after, before, "s CPU", 2)
    before, after = (_apart(_dossier_of_a_monitor, folder / f"alerts-{one}", one) for one in _CHANGES)
    yield _ratio("... through a monitor, after ten times the changes of alerts", after, before, "s CPU", 2)
    pair = [_apart(_at_rest, _with_inspections, folder / f"inspections-{one}", one, days) for one in (days, 10 * days)]
    short, long = _least(_start, pair)
    yield _ratio("... a start where 20 tables are inspected hourly", long.seconds, short.seconds, "s CPU", 1.5)


if __name__ == "__main__":
    with TemporaryDirectory(prefix="lineagewatch-bench-") as scratch:
        for result in measure(Path(scratch), *map(int, sys.argv[1:])):
            print(result, flush=True)
