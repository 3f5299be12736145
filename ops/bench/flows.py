"""What the rules on flows add to an event and to a start, and how soon a new limit is judged. No broker is involved.

usage: python -m ops.bench.flows [HUBS]
"""

import gc
import json
import sys
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

from lineagewatch.common.process import collect_garbage_rarely
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.policy.model import Policy
from lineagewatch.state.store import Store
from ops.bench.estate import START, Estate, Table
from ops.bench.results import Result
from ops.bench.scaling import preload, stream

_COPIES = 10_000  # of each hub
_ROUND = 1000
_ROUNDS, _STARTS = 21, 2
_PURPOSES = [f"team{team}-reporting" for team in range(12)]


def _name(table: Table) -> str:
    return "{namespace}/{name}".format(**table.identity)


def _policy(limits: dict[str, Any]) -> Policy:
    """Switch every rule on, for every dataset and job."""
    everywhere = {"*": {"tags": {"residency": "eu", "retention": "30d"}}}
    jobs = {"*": {"expect_every": "1d"}}
    return Policy.model_validate({"enforce": ["residency", "retention"], "datasets": limits | everywhere, "jobs": jobs})


def _personal_column(hub: Table) -> bytes:
    tags = {"tags": [{"key": "pii", "value": "true", "field": hub.columns[0]}]}
    return json.dumps({"eventTime": START.isoformat(), "dataset": {**hub.identity, "facets": {"tags": tags}}}).encode()


def _judged(store: Store, policy: Policy) -> ActiveAlerts:
    active = ActiveAlerts(Engine(store, policy))
    active.refresh(store.totals.last_event or 0)
    return active


def _start(path: Path, policy: Policy) -> float:
    """Return the seconds for judging a store that was just opened, so that none of its caches is warm."""
    gc.collect()
    with Store(path) as store:
        began = process_time()
        active = _judged(store, policy)
        seconds = process_time() - began
        del active  # Freeing it is no part of a start.
        return seconds


def measure(folder: Path, hubs: int = 10) -> Iterator[Result]:
    collect_garbage_rarely()
    estate = Estate(hubs * (_COPIES + 1), behind_a_hub=_COPIES)
    limits = {_name(hub): {"purposes": _PURPOSES} for hub in estate.hubs[1:]}
    with Store(folder / "plain") as plain:
        preload(plain, estate.hour(0, everything=True))
        plain.database.checkpoint(folder / "limited")
    with Store(folder / "limited") as limited:
        preload(limited, map(_personal_column, estate.hubs))
    pair = (folder / "plain", Policy()), (folder / "limited", _policy(limits))
    plain_start, start = map(min, zip(*([_start(*one) for one in pair] for _ in range(_STARTS)), strict=True))
    with Store(folder / "plain") as plain, Store(folder / "limited") as limited:
        without, under = _judged(plain, Policy()), _judged(limited, _policy(limits))
        events, rounds = chain.from_iterable(estate.hour(hour, everything=True) for hour in count(24)), []
        gc.freeze()  # as a monitor does once it has caught up
        for _ in range(_ROUNDS):
            # Each goes first once, since the second finds the events in the decoder's caches.
            one, other = list(islice(events, _ROUND // 2)), list(islice(events, _ROUND // 2))
            base, with_rules = sum(stream(without, one)), sum(stream(under, one)) + sum(stream(under, other))
            rounds.append((base + sum(stream(without, other)), with_rules))
        policy = _policy({_name(estate.hubs[0]): {"purposes": _PURPOSES[:1]}} | limits)
        began = process_time()
        under.engine.set_policy(policy)
        fired = under.refresh(under.engine.now)
        judging = process_time() - began
    ratio = median(with_rules / base for base, with_rules in rounds)
    base, with_rules = (median(seconds) / _ROUND * 1e6 for seconds in zip(*rounds, strict=True))
    yield Result(
        f"Cost per event at {hubs * _COPIES:,} datasets, all rules on flows against none",
        f"{ratio:.2f}x ({with_rules:.0f} against {base:.0f} µs)",
        "within 1.3x",
        ratio <= 1.3,
    )
    yield Result(
        f"... a new limit on a hub with {_COPIES:,} copies",
        f"{judging:.2f} s CPU, for {len(fired):,} alerts",
        "under 2 s",
        judging < 2,
    )
    yield Result(
        "... judging everything at a start",
        f"{start / plain_start:.2f}x ({start:.1f} against {plain_start:.1f} s CPU)",
        "within 2x",
        start <= 2 * plain_start,
    )


if __name__ == "__main__":
    with TemporaryDirectory(prefix="lineagewatch-bench-") as scratch:
        print(*measure(Path(scratch), *map(int, sys.argv[1:])), sep="\n")
