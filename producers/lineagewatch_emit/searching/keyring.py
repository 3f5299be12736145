"""What the keyring holds: each request's keys, what ties plain numbers to columns, and what was last found and sent.

These classes are the stored format. A field may be added, with a default; none may be renamed.
"""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct, field
from phonenumbers import PhoneNumberFormat, format_number

from lineagewatch_emit.matching import Key, Kind, keys_in
from lineagewatch_emit.matching.keys import international
from lineagewatch_emit.searching.sampling import Holding
from lineagewatch_emit.searching.shapes import Prints
from lineagewatch_emit.searching.vault import KeyringError, Vault
from lineagewatch_emit.searching.vocabulary import mentions, names_a_key
from lineagewatch_emit.sender import log
from lineagewatch_emit.stores.base import Place
from lineagewatch_emit.tables.rows.requests import Requests, read_requests
from lineagewatch_emit.values import Name, moment_of

#: Only the first two are sought. `shared` is in somebody else's row too, and `undecided` is the number of one of
#: several rows that have the person's address.
State = Literal["given", "learned", "shared", "undecided", "dropped"]


def token() -> str:
    return secrets.token_hex(8)


class Held(Struct, omit_defaults=True, eq=False, gc=False):
    """One key. Its `heading` is that of the requests file, or for a learned number the id of its `Numbering`."""

    state: State
    kind: str
    heading: str
    normal: str
    text: str
    phone: str = ""
    #: Whether a number's row was the person's when its table was last read.
    present: bool = False
    #: Whether it has since been seen in a row that looks like a stranger's. It is still sought, and teaches nothing.
    doubted: bool = False
    #: For a number that is or was undecided: the dataset, and the key that several of its rows have.
    contest: tuple[Name, str] | None = None

    @classmethod
    def of(cls, key: Key, state: State, heading: str) -> "Held":
        phone = format_number(key.phone, PhoneNumberFormat.E164) if key.phone else ""
        return cls(state, key.kind.name, heading, key.normal, key.given, phone, present=state == "given")

    @property
    def is_sought(self) -> bool:
        return self.state in ("given", "learned")

    def key(self, request: str) -> Key:
        phone = international(self.phone) if self.phone else None
        return Key(request, self.heading, Kind[self.kind], self.normal, self.text, phone)

    def __repr__(self) -> str:
        return f"Held({self.state}, {self.kind})"


class Found(Struct, gc=False):
    """A request's matches in one kind of place and one form. `columns` has the keys in each, by their positions."""

    request: str
    place: Place
    form: str
    count: int
    columns: dict[str, list[int]]


class Entry(Struct, omit_defaults=True, eq=False):
    """One request. Its keys keep their positions, by which a person names them."""

    id: str
    key_set: str
    version: int = 0
    keys: list[Held] = []
    received: datetime | None = None
    found: bool = False
    absent_since: datetime | None = None
    forgotten: bool = False

    def sought(self) -> list[Held]:
        return [held for held in self.keys if held.is_sought]

    def is_contested(self, contact: Held) -> bool:
        """Tell whether rows that are not known to be the person's have this address or phone too."""
        return any(held.contest and held.contest[1] == contact.normal and not held.is_sought for held in self.keys)

    def ambiguous(self) -> list[Name]:
        return sorted({held.contest[0] for held in self.keys if held.state == "undecided" and held.contest})


class Numbering(Struct, omit_defaults=True):
    """The numbers that one table gives out, such as those of its customers. `name` is like `customer_id`."""

    id: str
    dataset: str
    key: tuple[str, ...]
    name: str
    #: The table's other columns, and some of its rows, by which its copies are known.
    columns: list[str] = []
    prints: Prints | None = None
    is_declared: bool = False
    has_addresses: bool = False
    #: Whether the table's name says that it is a copy, as `customers_bak` does.
    is_copy: bool = False


class Referrer(Struct, frozen=True):
    """A foreign key. The copies of its table, which have no constraints, are tied by it too."""

    subject: str
    key: tuple[str, ...]
    beside: tuple[str, ...]
    target: str


class Link(Struct, frozen=True):
    """Says that a column refers to another, or is a copy of it."""

    dataset: str
    column: str
    target: str
    target_column: str
    kind: Literal["reference", "copy"] = "reference"


class Journal(Struct):
    """What was last sent to one destination, as digests."""

    id: str = field(default_factory=token)
    serial: int = 0
    is_clean: bool = True
    requests: dict[str, str] = {}
    #: By store, and then by the dataset's namespace and name with a line break between them.
    datasets: dict[str, dict[str, str]] = {}


class Contents(Struct):
    entries: dict[str, Entry] = {}
    #: New whenever a key is added or dropped, so that what was read for other keys is read again.
    stamp: str = field(default_factory=token)
    #: Those in which somebody has had a key, and for each key column that is a copy, the one that it holds.
    numberings: dict[str, Numbering] = {}
    copies: dict[str, str] = {}
    referrers: set[Referrer] = set()
    #: The monitor's, which hold also while it cannot be reached.
    links: list[Link] = []
    #: The names of all kinds of key that were ever sought.
    kinds: set[str] = set()
    #: By store and dataset.
    places: dict[str, dict[str, list[Found]]] = {}
    samples: dict[str, dict[str, list[Holding]]] = {}
    journals: dict[str, Journal] = {}


class Keyring:
    """The contents of an open vault. Nothing is written until `save`."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault
        try:
            self.contents = msgspec.msgpack.decode(vault.content, type=Contents) if vault.content else Contents()
        except msgspec.DecodeError:
            raise KeyringError(f"the keyring {vault.path} is of a later release: upgrade lineagewatch-emit") from None
        self._saved = vault.content

    def save(self) -> None:
        if (content := msgspec.msgpack.encode(self.contents)) != self._saved:
            self.vault.save(content)
            self._saved = content

    def standing(self) -> list[Entry]:
        return [entry for entry in self.contents.entries.values() if not entry.forgotten]

    def entry(self, request: str) -> Entry:
        if not (entry := self.contents.entries.get(request.casefold())):
            # What was typed is not repeated, since it may be an address.
            raise ValueError("the keyring has no such request: `keyring list` shows those that it has")
        return entry

    def places_of(self, entry: Entry) -> Iterator[tuple[str, Found]]:
        for datasets in self.contents.places.values():
            yield from ((name, own) for name, found in datasets.items() for own in found if own.request == entry.id)

    def take(self, requests: Requests) -> None:
        """Add the requests of a file, and their keys. Those that were forgotten or dropped stay so."""
        for request, (keys, received) in _given(requests).items():
            entry = self.contents.entries.setdefault(request.casefold(), Entry(request, token()))
            entry.received = received or entry.received
            for key in () if entry.forgotten else keys:
                same = [held for held in entry.keys if held.normal == key.normal]
                if key.kind.is_distinctive and same and same[0].state in ("learned", "shared"):
                    same[0].state = "given"
                    self.changed(entry)
                elif not any(key.kind.is_distinctive or held.heading == key.heading for held in same):
                    self.add(entry, Held.of(key, "given", key.heading))

    def add(self, entry: Entry, held: Held) -> None:
        entry.keys.append(held)
        if held.is_sought:
            self.contents.kinds.add(held.kind)
            self.changed(entry)

    def drop(self, entry: Entry, held: Held) -> None:
        if held.is_sought:
            entry.key_set = token()
            self.changed(entry)
        held.state = "dropped"

    def changed(self, entry: Entry) -> None:
        entry.version += 1
        self.contents.stamp = token()

    def mend(self, request: str, requests: str | os.PathLike[str] | Mapping[str, object]) -> None:
        """Replace a request's keys by the given ones. What was learned from the wrong ones is another person's."""
        entry = self.entry(request)
        given = {name.casefold(): keys for name, (keys, _) in _given(read_requests(requests)).items()}
        if not (keys := given.get(entry.id.casefold())):
            raise ValueError(f"{requests} does not list {entry.id}")
        right = {key.normal for key in keys}
        wrong = [held for held in entry.keys if held.state == "given" and held.normal not in right]
        if not wrong and not entry.forgotten:
            if isinstance(requests, Mapping):
                raise ValueError(f"{entry.id} has that key already, and no other")
            raise ValueError(f"{requests} has every key that {entry.id} was given: correct the wrong one there first")
        self.forget([entry])
        entry.forgotten, entry.key_set = False, token()
        for key in keys:
            self.add(entry, Held.of(key, "given", key.heading))
        # An old export of the tickets must not bring them back.
        entry.keys += [msgspec.structs.replace(held, state="dropped") for held in wrong]

    def decide(self, request: str, keep: Iterable[int], drop: Iterable[int]) -> None:
        """Say which keys, by their positions from 1, are the person's."""
        entry = self.entry(request)
        verdicts = dict.fromkeys(keep, True) | dict.fromkeys(drop, False)
        if unknown := [position for position in verdicts if not 1 <= position <= len(entry.keys)]:
            raise ValueError(f"{entry.id} has no key {unknown[0]}: `keyring list {entry.id}` shows its keys")
        for position, is_theirs in verdicts.items():
            held = entry.keys[position - 1]
            if is_theirs:
                held.present = held.present or held.state == "undecided"
                held.state, held.doubted = held.state if held.is_sought else "learned", False
                self.contents.kinds.add(held.kind)
            else:
                self.drop(entry, held)
        if not entry.sought():
            raise ValueError(f"{entry.id} would have no key left: mend it, or forget it")
        self.changed(entry)

    def forget(self, entries: Iterable[Entry]) -> None:
        """Delete these requests' keys and places. Their ids stay, so that the monitor is told."""
        gone = set()
        for entry in entries:
            entry.keys, entry.found, entry.absent_since, entry.forgotten = [], False, None, True
            gone.add(entry.id)
        if gone:
            for store, datasets in self.contents.places.items():
                left = {name: [own for own in found if own.request not in gone] for name, found in datasets.items()}
                self.contents.places[store] = {name: found for name, found in left.items() if found}


def _given(listed: Requests) -> dict[str, tuple[list[Key], datetime | None]]:
    """Read each request's keys. A ticket also has an agent's address, a summary and a name, which are none."""
    keys: dict[str, list[Key]] = {}
    for heading, by_request in listed.by_column.items():
        taken = 0
        for request, texts in by_request.items():
            own = keys.setdefault(request, [])
            for text in () if mentions(heading) else dict.fromkeys(texts):
                read = keys_in(text, request, heading, exact=listed.is_exact)
                own += (usable := [key for key in read if key.kind.is_distinctive or names_a_key(heading)])
                taken += len(usable)
        if not taken:
            log.warning("The requests' column %s holds no key of the person, and is left out", heading)
    if keyless := [request for request, own in keys.items() if not own]:
        raise ValueError(
            f"{keyless[0]} has no key: give an address, a phone, or a number under a heading such as customer_id"
        )
    received = {request: moment_of(day, "received") for request, day in listed.received.items()}
    return {request: (own, received.get(request)) for request, own in keys.items()}
