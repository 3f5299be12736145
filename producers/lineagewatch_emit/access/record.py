"""Reads the record of processing activities, as `lineagewatch export art30` writes it, for what a person is told."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from lineagewatch_emit.monitor import Scope
from lineagewatch_emit.searching.config import as_listed

_SEARCH = "lineagewatch-emit search"


class Stated(Struct):
    value: str
    #: Of a transfer, whose value is the country.
    recipient: str = ""
    safeguards: str = ""
    #: Of a period.
    dataset: str = ""


class Activity(Struct):
    """Null or an empty list means that nobody said. For recipients and transfers, an empty list says "none"."""

    name: str
    job: str | None
    personal: bool | None
    purpose: Stated | None
    legal_basis: Stated | None
    data_categories: list[Stated]
    special_categories: list[Stated]
    retention: list[Stated]
    reads: list[Stated]
    writes: list[Stated]
    recipients: list[Stated] | None
    transfers: list[Stated] | None
    retention_by_dataset: list[Stated] = []
    legal_holds: list[Stated] = []
    model_versions: list[Stated] = []
    group: str | None = None

    @property
    def datasets(self) -> list[str]:
        return [own.value for own in (*self.reads, *self.writes)]


class Controller(Struct):
    name: Stated | None
    contact: Stated | None
    dpo: Stated | None


class Record(Struct):
    scope: Scope
    controller: Controller
    activities: list[Activity]
    aliases: dict[str, str] = {}

    def __post_init__(self) -> None:
        # That activity is the keyring, which has nobody for asking for access.
        self.activities = [own for own in self.activities if own.name != _SEARCH]

    def names_of(self, names: Iterable[object]) -> set[str]:
        """Give the spellings under which the record may have a dataset."""
        own = {_spelled(str(name)) for name in names if name}
        return own | {_spelled(name) for alias, name in self.aliases.items() if _spelled(alias) in own}

    def on(self, names: Collection[str]) -> list[Activity]:
        """Give the activities that read or write a dataset, or a folder that it is in."""
        return [own for own in self.activities if any(_covers(name, names) for name in own.datasets)]

    def retention_of(self, names: Collection[str]) -> list[str]:
        periods = []
        for activity in self.on(names):
            periods += [own.value for own in activity.retention_by_dataset if _covers(own.dataset, names)]
            periods += [own.value for own in activity.retention if not activity.job]
        return list(dict.fromkeys(periods))

    def holds_on(self, names: Collection[str]) -> list[str]:
        holds = (own.value.partition(": ") for activity in self.on(names) for own in activity.legal_holds)
        return list(dict.fromkeys(ground for dataset, _, ground in holds if _covers(dataset, names)))

    def beyond(self, stores: Collection[str], datasets: Collection[str]) -> list[tuple[Activity, list[str]]]:
        """Give the activities that may have personal data outside these stores, each with its datasets there."""
        starts = tuple(f"{_spelled(store)}{mark}" for store in stores for mark in "./")

        def is_beyond(name: str) -> bool:
            return _spelled(name) not in datasets and not f"{_spelled(name)}/".startswith(starts)

        personal = (own for own in self.activities if own.personal is not False)
        found = ((own, sorted(set(filter(is_beyond, own.datasets)))) for own in personal)
        return [(own, names) for own, names in found if names or not (own.job or own.datasets)]


def _spelled(name: str) -> str:
    return as_listed(name).lower().rstrip("/")


def _covers(name: str, names: Collection[str]) -> bool:
    own = _spelled(name)
    return any(f"{one}/".startswith(f"{own}/") or own.startswith(f"{one}/") for one in names)
