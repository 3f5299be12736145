"""What questions are put to: a running monitor, or an engine over files."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from time import monotonic
from typing import Protocol, TypeVar

from pydantic import BaseModel, Field

from lineagewatch.alerts.active import Board
from lineagewatch.alerts.model import Alert
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.scope import Scope, scope_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_TURN_SECONDS = 0.025


class Basis(BaseModel):
    """How far an answer can be trusted."""

    caught_up: bool = Field(description="If false, recent events are missing, and so may be alerts and copies.")
    waiting_for: str | None = Field(description="Why it is not caught up.")
    scope: Scope | None


class Estate(Protocol):
    def basis(self) -> Basis: ...

    def alerts(self) -> list[Alert]:
        """Most urgent first."""

    def reading(self) -> AbstractContextManager[Engine]:
        """A monitor's stream waits meanwhile."""


class StillEstate:
    """An evaluated engine that nothing changes any more."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @cached_property
    def _board(self) -> Board:
        return Board(self._engine)

    def basis(self) -> Basis:
        return Basis(caught_up=True, waiting_for=None, scope=scope_of(self._engine.store))

    def alerts(self) -> list[Alert]:
        return self._board.alerts()

    def reading(self) -> AbstractContextManager[Engine]:
        return nullcontext(self._engine)


def in_turns(estate: Estate, items: Iterable[Item], work: Callable[[Engine, Item], Result | None]) -> list[Result]:
    """What `work` makes of each item, None left out. The stream gets its turn in between.

    So the graph may change between two items. `items` may be a list that `work` appends to.
    """
    results, remaining = [], iter(items)
    while True:
        with estate.reading() as engine:
            stop = monotonic() + _TURN_SECONDS
            for item in remaining:
                if (result := work(engine, item)) is not None:
                    results.append(result)
                if monotonic() > stop:
                    break
            else:
                return results
