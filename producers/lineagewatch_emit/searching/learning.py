"""Learns each person's keys from their own rows, downwards from table to table, before anything is searched.

Only the columns that identify rows are read. A table is asked once for each key, so the rounds end when no row brings
a new one. A phone or an address that a row brings is first asked of all tables, to see whether somebody else has it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain

from lineagewatch_emit.matching import Key, Kind
from lineagewatch_emit.searching.keyring import Entry, Held, Keyring, State
from lineagewatch_emit.searching.owners import ANY_NUMBERING, Claim, Roles, claims_on
from lineagewatch_emit.searching.picking import Probe, Row, picked
from lineagewatch_emit.searching.reading import Workers
from lineagewatch_emit.searching.shapes import CONTACTS, Shape, flattened
from lineagewatch_emit.searching.sifting import sieve_of_cells
from lineagewatch_emit.searching.ties import Columns, Table, Ties
from lineagewatch_emit.stores.base import Batch, Dataset, Part, Sieve, Unread

# Of one person's rows in one part of a table. Where nothing refers to them, their numbers are worth little.
MOST_ROWS, _MOST_UNREFERRED_ROWS = 100_000, 200

Rows = list[tuple[Row, bool]]
"""Each with whether it is current."""
Picked = tuple[Rows, list[Unread]]
OfParts = Callable[[Callable[[Workers, Part], Picked], Dataset, Sequence[Part]], Iterator[Picked | Unread]]


@dataclass(eq=False)
class Teacher:
    """A table, with the parts to learn from. Those in `known` have been asked for all keys that the keyring had."""

    table: Table
    parts: list[Part]
    known: Callable[[str], set[str]] = lambda _: set()
    """Gives the keys of those parts, if the columns then had the roles that this text describes."""
    unread: set[Unread] = field(default_factory=set)
    #: How many of each heading's keys a column was asked for.
    asked: dict[tuple[Columns, str], int] = field(default_factory=dict)


class Learner:
    """Adds what it learns to the keyring. `of_parts` reads a dataset's parts, here or on a cluster."""

    def __init__(self, keyring: Keyring, ties: Ties, of_parts: OfParts) -> None:
        self._keyring, self._ties, self._of_parts = keyring, ties, of_parts
        self._holders: dict[tuple[str, str], list[tuple[Entry, Held]]] = defaultdict(list)
        self._wanted: dict[str, list[Held]] = defaultdict(list)
        self._has: set[tuple[Entry, str]] = set()
        self._probe = lru_cache(32)(Probe)
        self._teachers: list[Teacher] = []
        self._sources: dict[str, Teacher] = {}
        self._referred: set[str] = set()
        #: The numbers whose rows were seen to be their people's, each with whether that was in its own table.
        self._confirmed: dict[Held, bool] = {}
        self._offered: dict[Held, Entry] = {}
        for entry in keyring.standing():
            for held in entry.keys:
                self._index(entry, held)
        self._stored = {heading: len(keys) for heading, keys in self._wanted.items()}

    def learn(self, teachers: Iterable[Teacher], tables: Sequence[Table]) -> None:
        """Ask these tables, and those of earlier calls, until none has more to say. `tables` are all that there are."""
        self._teachers += (own for own in teachers if own.table.keys or own.table.shape.contacts)
        self._referred = {own for table in tables for own in chain(*self._ties.targets(table).values())}
        self._sort()
        while True:
            while self._round():
                pass
            if not self._offered:
                break
            self._settle_offers()
        for held in self._confirmed:
            # A number that was given vouches for its row once. After that, it may have passed to a stranger.
            held.present &= held.state != "given"
        self._ties.remember_ties()

    def own_claims(self, table: Table, roles: Roles, row: Row, is_current: bool) -> list[Claim]:
        """Give the claims of those whose own row this is."""
        is_source = is_current and self._ties.is_source(table)
        return [claim for claim in self._claims(row, roles) if claim.is_own(roles, is_source, self._leads)]

    def _sort(self) -> None:
        """Put a table before its copies, and people before what is below them. One round is then usually enough."""
        self._sources = {own.id: teacher for teacher in reversed(self._teachers) for own in teacher.table.keys.values()}
        depths: dict[Teacher, int] = {}

        def depth(teacher: Teacher) -> int:
            if teacher not in depths:
                depths[teacher] = 0
                above = (self._sources.get(own) for own in chain(*self._ties.targets(teacher.table).values()))
                depths[teacher] = max((depth(own) + 1 for own in above if own and own is not teacher), default=0)
            return depths[teacher]

        def rank(teacher: Teacher) -> tuple[object, ...]:
            key = next(iter(teacher.table.keys.values()), None)
            if not key:
                return (True,)
            is_of_people = Roles.of(teacher.table, self._ties).is_of_people
            return (
                False,
                key.is_copy,
                not is_of_people,
                depth(teacher),
                not key.is_declared,
                key.id not in self._referred,
            )

        self._teachers.sort(key=rank)

    def _round(self) -> bool:
        before = sum(map(len, self._wanted.values()))
        for teacher in self._teachers:
            self._visit(teacher)
        return sum(map(len, self._wanted.values())) > before

    def _visit(self, teacher: Teacher) -> None:
        roles = Roles.of(teacher.table, self._ties)
        is_first = not teacher.asked
        parts = self._changed_parts(teacher, roles) if is_first else []
        if parts and roles.is_of_people:
            for held in (held for own in teacher.table.keys.values() for held in self._wanted.get(own.id, ())):
                held.present = False
        channels = [(columns, heading) for columns, headings in roles.headings.items() for heading in headings]
        new = {
            own: self._wanted[own[1]][teacher.asked.get(own, self._stored.get(own[1], 0) * is_first) :]
            for own in channels
        }
        everything = {own: self._wanted[own[1]][:] for own in channels} if parts else {}
        teacher.asked |= {own: len(self._wanted[own[1]]) for own in channels}
        changed = {part.key for part in parts}
        others = [part for part in teacher.parts if part.key not in changed]
        rows = self._fetch(teacher, roles, parts, everything) + self._fetch(teacher, roles, others, new)
        learned = self._study(teacher, roles, rows)
        for columns, numbering in roles.keys.items():
            # The row that brought a number is the only one with it.
            if columns[-1] in teacher.table.shape.unique and all(part.place == "rows" for part in teacher.parts):
                teacher.asked[columns, numbering] = len(self._wanted[numbering])
        for source in map(self._sources.get, learned):
            # Before a number from a copy leads anywhere, its own table says whose it is now.
            if source and source is not teacher:
                self._visit(source)

    def _changed_parts(self, teacher: Teacher, roles: Roles) -> list[Part]:
        known = teacher.known(self.describe(teacher, roles))
        parts = [part for part in teacher.parts if part.key not in known]
        # That an address is in several rows shows only in all of them.
        return teacher.parts if parts and roles.is_of_people else parts

    def describe(self, teacher: Teacher, roles: Roles | None = None) -> str:
        roles = roles or Roles.of(teacher.table, self._ties)
        headings = {columns: sorted(own) for columns, own in roles.headings.items()}
        return repr((roles.keys, roles.owners, headings, self._most_rows(teacher, roles)))

    def _most_rows(self, teacher: Teacher, roles: Roles) -> int:
        is_referred = any(own.id in self._referred for own in teacher.table.keys.values())
        return MOST_ROWS if is_referred or roles.is_of_people else _MOST_UNREFERRED_ROWS

    def _fetch(
        self, teacher: Teacher, roles: Roles, parts: Sequence[Part], wanted: dict[tuple[Columns, str], list[Held]]
    ) -> Rows:
        keys: dict[Columns, list[Held]] = defaultdict(list)
        for (columns, _), own in wanted.items():
            keys[columns] += own
        if not parts or not (roles.keys or roles.contacts) or not any(keys.values()):
            return []
        probes = {columns: self._probe(tuple(own), roles.contacts.get(columns)) for columns, own in keys.items() if own}
        cells = {columns: roles.contacts.get(columns) for columns in roles.headings}
        most, sieve = self._most_rows(teacher, roles), partial(sieve_of_cells, keys)
        read = partial(_rows_in, teacher.table.shape, probes, cells, most, sieve)
        rows: Rows = []
        for answer in self._of_parts(read, teacher.table.dataset, parts):
            found, unread = ([], [answer]) if isinstance(answer, Unread) else answer
            rows += found
            teacher.unread.update(unread)
        return rows

    def _study(self, teacher: Teacher, roles: Roles, rows: Rows) -> set[str]:
        """Take the keys of the rows that are somebody's own. Return the numberings that gained one."""
        gives_numbers = self._ties.is_source(teacher.table)
        own: list[tuple[Claim, Row]] = []
        strangers: list[tuple[Entry, Held]] = []
        # Old versions are judged after the current rows, which say whose a number is.
        for is_current in (True, False):
            for row in (row for row, current in rows if current == is_current):
                for claim in self._claims(row, roles):
                    if claim.is_own(roles, gives_numbers and is_current, self._leads):
                        own.append((claim, row))
                        self._confirm(claim.keys if is_current else (), gives_numbers)
                    elif is_current and gives_numbers and (claim.other_contacts or claim.other_owner):
                        strangers += ((claim.entry, held) for held in claim.keys if held.is_sought)
            while strangers:
                self._doubt(*strangers.pop(), teacher, roles)
        if roles.is_of_people and roles.keys:
            own = self._uncontested(teacher, roles, own)
        learned = set()
        for claim, row in own:
            for columns, numbering in roles.keys.items():
                for key in row.get(columns, ()):
                    if new := self._add(claim.entry, key, "learned", numbering):
                        self._confirm([new], gives_numbers)
                        learned.add(numbering)
            if not claim.other_owner and (claim.contacts or claim.keys or not roles.is_of_others):
                for key in (key for columns in roles.contacts for key in row.get(columns, ())):
                    self._add(claim.entry, key, "shared", key.kind.name)
        return learned

    def _doubt(self, entry: Entry, held: Held, teacher: Teacher, roles: Roles) -> None:
        """Take note that a number's row is not the person's."""
        if self._confirmed.get(held) or not held.is_sought:
            return
        held.doubted, held.present = True, False
        is_promised = teacher.table.dataset.primary_key or held.heading in self._referred or roles.is_of_people
        if held.state == "learned" and not is_promised:
            # It only counted the rows of a table that has been built anew since.
            self._keyring.drop(entry, held)

    def _uncontested(self, teacher: Teacher, roles: Roles, own: list[tuple[Claim, Row]]) -> list[tuple[Claim, Row]]:
        """Leave out the people who only share an address, and keep their numbers until somebody decides."""
        columns, numbering = next(iter(roles.keys.items()))
        numbers: dict[Held, set[str]] = defaultdict(set)
        given: set[Held] = set()
        for claim, row in own:
            for held in claim.contacts:
                numbers[held].update(key.normal for key in row.get(columns, ()))
                given.update([held] * any(key.state == "given" for key in (*claim.keys, *claim.owners)))
        kept = []
        for claim, row in own:
            sought = [held for held in claim.contacts if held.is_sought]
            contested = [held for held in sought if len(numbers[held]) > 1 or claim.entry.is_contested(held)]
            if claim.keys or claim.owners or len(contested) < len(sought):
                kept.append((claim, row))
                continue
            for key in row.get(columns, ()):
                # A number in the request says which of the rows is meant.
                if new := self._add(claim.entry, key, "dropped" if contested[0] in given else "undecided", numbering):
                    new.contest = (teacher.table.dataset.name, contested[0].normal)
        return kept

    def _settle_offers(self) -> None:
        """Make keys of the addresses, phones and IBANs that nobody else's row has."""
        offered, self._offered = self._offered, {}
        of_kind = {kind.name: [held for held in offered if held.kind == kind.name] for kind in CONTACTS}
        fetched, shared = [], set()
        for teacher in self._teachers:
            roles = Roles.of(teacher.table, self._ties)
            wanted = {(columns, kind.name): of_kind[kind.name] for columns, kind in roles.contacts.items()}
            fetched.append((teacher, roles, rows := self._fetch(teacher, roles, teacher.parts, wanted)))
            for claim in (claim for row, _ in rows for claim in self._claims(row, roles) if claim.is_somebody_elses):
                shared.update(claim.contacts)
        for held, entry in offered.items():
            entry.keys.append(held)
            if held not in shared:
                held.state = "learned"
                self._keyring.contents.kinds.add(held.kind)
                self._keyring.changed(entry)
                self._has.add((entry, held.kind))
                self._wanted[held.kind].append(held)
        # The rows that have the new keys are at hand, so no table is asked for them again.
        for teacher, roles, rows in fetched:
            teacher.asked |= {(own, kind.name): len(self._wanted[kind.name]) for own, kind in roles.contacts.items()}
            self._study(teacher, roles, rows)

    def _claims(self, row: Row, roles: Roles) -> Iterable[Claim]:
        return claims_on(row, roles, self._holders, lambda entry, heading: (entry, heading) in self._has)

    def _leads(self, held: Held) -> bool:
        """Tell whether rows with this number are the person's. Only its own table can say that it is a stranger's."""
        if held.doubted or not held.is_sought:
            return False
        is_watched = held.heading in self._sources or (held.state == "given" and held.present)
        return is_watched or held in self._confirmed or Kind[held.kind].is_distinctive

    def _confirm(self, keys: Iterable[Held], is_source: bool) -> None:
        for held in keys:
            self._confirmed[held] = is_source or self._confirmed.get(held, False)
            if is_source and held.state == "learned":
                held.present, held.doubted = True, False

    def _add(self, entry: Entry, key: Key, state: State, heading: str) -> Held | None:
        """Give the request a key unless it has it. A contact counts as shared until all tables have been asked."""
        if any(holder is entry for holder, _ in self._holders.get((heading, key.normal), ())):
            return None
        held = Held.of(key, state, heading)
        if state == "shared":
            self._offered[held] = entry
            self._holders[heading, held.normal].append((entry, held))
        else:
            self._keyring.add(entry, held)
            self._ties.remember(heading)
            self._index(entry, held)
        return held

    def _index(self, entry: Entry, held: Held) -> None:
        kind = Kind[held.kind]
        if held.heading in self._keyring.contents.numberings:
            heading = held.heading
        else:
            heading = held.kind if kind in CONTACTS else ANY_NUMBERING if kind.is_distinctive else held.heading
        self._holders[heading, held.normal].append((entry, held))
        if held.is_sought:
            self._wanted[heading].append(held)
            self._has.add((entry, heading))


def _rows_in(
    shape: Shape,
    probes: dict[Columns, Probe],
    cells: dict[Columns, Kind | None],
    most: int,
    sieve: Callable[[Batch], Sieve | None],
    workers: Workers,
    part: Part,
) -> Picked:
    """Pick the rows of one part that the probes find."""
    unread, is_current = list[Unread](), [False]
    columns = list(dict.fromkeys(shape.within.get(name, name) for name in chain(*cells)))

    def batches() -> Iterator[object]:
        for content in workers.contents(part, columns, sieve):
            if isinstance(content, Unread):
                unread.append(content)
            elif isinstance(content, Batch) and content.table == shape.table:
                is_current[0] = (content.place or part.place) == "rows"
                yield flattened(content.rows)[0]

    rows: Rows = []
    with workers.guard(unread.append):
        rows.extend((row, is_current[0]) for row in picked(batches(), probes, cells, most))
    return rows, unread
