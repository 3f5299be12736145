"""How the cost grows where names change with every run, and where one event is wide. No broker is involved."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from time import process_time

from lineagewatch.common.process import Heartbeat, collect_garbage_rarely
from lineagewatch.common.times import SYSTEM_CLOCK
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.policy.model import Policy
from lineagewatch.service.judging import FairLock, Judging, Reach
from lineagewatch.state.store import Store
from ops.bench.results import Result
from ops.bench.scaling import facts_of, preload, stream
from tests.support.events import dataset, erase, rebuild, run

Events = list[dict[str, object]]
_YEAR = 365 * 24
_PERSONAL = dataset("src", tags={"subject_type": "customer"})


def _hourly(runs: int, erasures: int, one_run: Callable[[float, int], Events]) -> Iterator[dict[str, object]]:
    """Yield a run an hour up to a fixed day, with the erasures spread evenly between them."""
    erased = 0
    for number in range(runs):
        hour = number - runs
        yield from one_run(hour, number)
        while erased < (number + 1) * erasures // runs:
            yield from erase(f"R{erased}", hour + 0.7, "src", end=hour + 0.8)
            erased += 1


def temporary_tables(runs: int, erasures: int) -> Iterator[dict[str, object]]:
    def one_run(hour: float, number: int) -> Events:
        staging = f"tmp_{number}"
        return [
            *run("stage", hour, [_PERSONAL], [dataset(staging, "OVERWRITE")], end=hour + 0.1),
            *run("publish", hour + 0.2, [staging], [dataset("target", "OVERWRITE")], end=hour + 0.3),
            *run("drop", hour + 0.4, writes=[dataset(staging, "DROP")], end=hour + 0.5),
        ]

    return _hourly(runs, erasures, one_run)


def job_names(runs: int, erasures: int) -> Iterator[dict[str, object]]:
    return _hourly(
        runs, erasures, lambda hour, number: run(f"sync_{number}", hour, [_PERSONAL], [dataset("a", "OVERWRITE")])
    )


def input_files(runs: int, erasures: int) -> Iterator[dict[str, object]]:
    def one_run(hour: float, number: int) -> Events:
        load = run("load", hour, [f"s3://landing/people/{number}.csv"], [dataset("src", dbt="incremental")])
        return [*load, *rebuild("a", hour + 0.3, _PERSONAL)]

    return _hourly(runs, erasures, one_run)


def wide_run(width: int, erasures: int) -> Iterator[dict[str, object]]:
    inputs = [_PERSONAL, *(f"in_{number}" for number in range(width - 1))]
    yield from run("wide", -100, inputs, [dataset(f"out_{number}", "OVERWRITE") for number in range(width)])
    for number in range(erasures):
        yield from erase(f"R{number}", -99 + number, "src")
    yield from rebuild("unrelated", 0)


SHAPES = {
    "a new temporary table each run": (temporary_tables, (200, 20), (2000, 200)),
    "a new job name each run": (job_names, (500, 50), (5000, 500)),
    "a new input file each load": (input_files, (500, 10), (5000, 100)),
    "one run with N inputs and N outputs": (wide_run, (300, 1), (3000, 1)),
}


def _encoded(events: Iterator[dict[str, object]]) -> list[bytes]:
    return [json.dumps(event).encode() for event in events]


def _as_stream(events: list[bytes]) -> float:
    with TemporaryDirectory() as folder, Store(Path(folder), durable=False) as store:
        return sum(stream(ActiveAlerts(Engine(store, Policy())), events))


def _as_check(events: list[bytes]) -> float:
    """Return the CPU seconds to read all events, judge them, and report every erasure."""
    with TemporaryDirectory() as folder, Store(Path(folder), durable=False) as store:
        began = process_time()
        preload(store, events)
        active = ActiveAlerts(Engine(store, Policy()))
        active.refresh(store.totals.last_event or 0)
        for erasure in active.engine.peek().erasures.reports():
            erasure.model_dump_json()
        return process_time() - began


def _a_year() -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        with Store(Path(folder)) as store:
            preload(store, _encoded(temporary_tables(_YEAR, 10 * 365)))
        began = process_time()
        with Store(Path(folder)) as store:
            active, now = ActiveAlerts(Engine(store, Policy())), store.totals.last_event or 0
            active.refresh(now)
            start = process_time() - began
            yield Result(
                "A start, after a year of those tables and ten erasures a day",
                f"{start:.1f} s CPU",
                "15 s",
                start <= 15,
            )
            policy = Policy.model_validate({"grace": "1h"})
            yield _judging("... a policy change", active, policy, now, process_time())
            late = _encoded(iter(run("publish", -_YEAR / 2, ["src"], [dataset("target", "OVERWRITE")])))
            began = process_time()
            active.engine.apply(facts_of(late))
            yield _judging("... an event that is half a year late", active, policy, now, began)


def _judging(measure: str, active: ActiveAlerts, policy: Policy, now: int, began: float) -> Result:
    """Judge in turns, with the code of the monitor, which takes in facts and publishes between two turns."""
    longest, turn = 0.0, began
    judging = Judging(FairLock(), SYSTEM_CLOCK, Heartbeat(measure), Event())
    while True:
        judging.judge(active, policy, now, may_leave_some=True)
        judging.judge_erasures(active, now, Reach(0, None))
        longest, turn = max(longest, process_time() - turn), process_time()
        if active.engine.settled:
            return Result(
                measure, f"longest turn {longest:.1f} s; {turn - began:.1f} s CPU in all", "2 s a turn", longest <= 2
            )


def measure() -> Iterator[Result]:
    collect_garbage_rarely()
    for shape, (events, small, large) in SHAPES.items():
        few, many = _encoded(events(*small)), _encoded(events(*large))
        for way, cost in (("as a stream", _as_stream), ("in `check`", _as_check)):
            base, grown = min(cost(few) for _ in range(3)), min(cost(many) for _ in range(2))
            figure = f"{grown / base:.1f}x ({grown:.2f} against {base:.2f} s CPU)"
            yield Result(f"Ten times the size: {shape}, {way}", figure, "within 12x", grown <= 12 * base)
    yield from _a_year()
