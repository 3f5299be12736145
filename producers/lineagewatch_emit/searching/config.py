"""What a search is told beside its keys: the configuration file, and the monitor's plan."""

import os
import re
from dataclasses import fields
from datetime import datetime
from typing import Any

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import replace

from lineagewatch_emit.monitor import ask_monitor
from lineagewatch_emit.searching.budget import Budget
from lineagewatch_emit.searching.keyring import Link
from lineagewatch_emit.stores import StoreOptions
from lineagewatch_emit.values import seconds_of


class Config(Struct, forbid_unknown_fields=True):
    #: Each is a location, or a mapping of `store` and that store's options.
    stores: list[str | dict[str, Any]] = []
    links: list[Link] = []
    watch_for: str = "180d"
    #: The bytes that one search may read, such as 500GB.
    budget: str | int | None = None
    spark: bool = False

    def __post_init__(self) -> None:
        Budget(self.budget)
        seconds_of(self.watch_for)
        self.locations()

    def locations(self) -> list[tuple[str, StoreOptions]]:
        found, known = [], [own.name for own in fields(StoreOptions)]
        for position, store in enumerate(self.stores, 1):
            options = {"store": store} if isinstance(store, str) else dict(store)
            if not isinstance(location := options.pop("store", None), str):
                raise ValueError(f"store {position} has options, and no line `store:` with its location")
            if options.keys() - known:
                raise ValueError(f"store {position} has an option that is none of {', '.join(known)}")
            try:
                found.append((location, msgspec.convert(options, StoreOptions)))
            except msgspec.ValidationError as error:
                raise ValueError(f"store {position}: {error}") from None
        return found


class Watched(Struct):
    id: str
    status: str
    watch_until: datetime | None = None
    kind: str = "erasure"


class Plan(Struct):
    requests: list[Watched]
    waiting: list[str] = []
    links: list[Link] = []
    incomplete_journals: list[str] = []


def read_config(file: str | os.PathLike[str]) -> Config:
    try:
        with open(file, "rb") as content:
            return msgspec.convert(yaml.safe_load(content) or {}, Config)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    except yaml.YAMLError as error:  # Its text quotes the line, which may have a password.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{file} is not valid YAML{f' in line {mark.line + 1}' if mark else ''}") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"{file}: {error}") from None


def read_plan(url: str) -> Plan:
    plan = ask_monitor(url, "search/plan", Plan, "plan for a search")
    plan.waiting = list(map(as_listed, plan.waiting))
    plan.links = [replace(own, dataset=as_listed(own.dataset), target=as_listed(own.target)) for own in plan.links]
    return plan


def as_listed(name: str) -> str:
    """Spell a local path as a store does. The monitor gives it a host."""
    return re.sub(r"^file://localhost/", "file/", name)
