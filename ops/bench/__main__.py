"""Runs the parts of the benchmark that are named, or else all. `files` also measures on each FILE of events.

usage: python -m ops.bench [PART...] [FILE...]

It needs Linux.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from ops.bench import (
    age,
    backlog,
    batch,
    churn,
    cluster,
    files,
    flows,
    history,
    imports,
    inventory,
    latency,
    scaling,
    search,
    tables,
    watching,
)
from ops.bench.results import Result
from tests.support.kafka import Broker


def _listed(measure: Callable[..., Iterator[Result]], *arguments: Path) -> list[Result]:
    return list(measure(*arguments))


def _apart(measure: Callable[..., Iterator[Result]], *arguments: Path) -> list[Result]:
    """Measure in another process. A child's peak memory starts from its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_listed, measure, *arguments).result()


#: Each is given a scratch folder and the FILEs.
_PARTS: dict[str, Callable[[Path, list[Path]], Iterable[Result]]] = {
    "files": files.measure,
    "scaling": lambda *_: scaling.measure(),
    "churn": lambda *_: _apart(churn.measure),
    "flows": lambda folder, _: _apart(flows.measure, folder),
    "watching": lambda folder, _: _apart(watching.measure, folder),
    "age": lambda folder, _: age.measure(folder),
    "imports": lambda folder, _: imports.measure(folder),
    "search": lambda folder, _: search.measure(folder),
    "inventory": lambda folder, _: _apart(inventory.measure, folder),
    "cluster": lambda folder, _: cluster.measure(folder),
    "tables": lambda folder, _: tables.measure(folder),
}
#: These come last, and share a broker.
_ON_KAFKA: dict[str, Callable[[Path, Broker], Iterable[Result]]] = {
    "backlog": backlog.measure,
    "latency": latency.measure,
    "batch": batch.measure,
    "history": lambda folder, broker: history.measure(folder, broker.address),
}
_NAMES = [*_PARTS, *_ON_KAFKA]


def _results(parts: list[str], loads: list[Path], folder: Path) -> Iterator[Result]:
    for name, measure in _PARTS.items():
        if name in parts:
            yield from measure(folder, loads)
    if on_kafka := [name for name in _ON_KAFKA if name in parts]:
        (folder / "kafka").mkdir()
        broker = Broker(folder / "kafka").start()
        try:
            for name in on_kafka:
                yield from _ON_KAFKA[name](folder, broker)
        finally:
            broker.kill()


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if word in _NAMES]
    loads = [Path(word) for word in sys.argv[1:] if word not in _NAMES]
    if not all(load.is_file() for load in loads):
        sys.exit(f"{__doc__}\nThe parts: {', '.join(_NAMES)}")
    print("| Measure | Result | Target | |\n| --- | --- | --- | --- |", flush=True)
    with TemporaryDirectory(prefix="lineagewatch-bench-") as scratch:
        for result in _results(parts or _NAMES, loads, Path(scratch)):
            print(result, flush=True)
