"""The engine over event files, with no broker."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.common.times import wall_clock
from lineagewatch.policy.model import Policy
from lineagewatch.rules.engine import Engine
from lineagewatch.state.load import load_files
from lineagewatch.state.store import Store


@contextmanager
def new_engine_over_files(paths: Sequence[Path], policy: Policy, until: int | None = None) -> Iterator[Engine]:
    """Yield an engine that has judged nothing yet, without the events after `until`."""
    with TemporaryDirectory(prefix="lineagewatch-") as folder, Store(Path(folder), durable=False) as store:
        store.fold_by(policy.fold)
        load_files(store, paths, until=until)
        yield Engine(store, policy)


@contextmanager
def engine_over_files(paths: Sequence[Path], policy: Policy, now: int | None = None) -> Iterator[Engine]:
    """Evaluated at `now`, which also leaves out later events; else at the wall clock, with all of them."""
    with new_engine_over_files(paths, policy, now) as engine:
        engine.evaluate(wall_clock() if now is None else now)
        yield engine
