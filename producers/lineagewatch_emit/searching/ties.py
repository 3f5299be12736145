"""Decides which columns hold which table's numbers: by foreign keys and links, by names, and by being a copy."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from lineagewatch_emit.matching import Kind
from lineagewatch_emit.matching.columns import is_bare_id, names_a_person, spelling
from lineagewatch_emit.searching.keyring import Keyring, Link, Numbering, Referrer
from lineagewatch_emit.searching.shapes import CONTACTS, Shape
from lineagewatch_emit.searching.vocabulary import (
    is_common,
    is_of_people,
    labels_for,
    looks_personal,
    mentions,
    says_what_rows_are,
    stem,
    subject_of_table,
    subjects_of_column,
)
from lineagewatch_emit.sender import log
from lineagewatch_emit.stores.base import Dataset

Columns = tuple[str, ...]

_OWN_IDS = ("id", "pk", "nr", "uuid", "guid", "uid", "publicid", "externalid")
# A foreign key of such a name says nothing of the columns of that name in other tables.
_ANYBODYS = re.compile(r"(entity|object|owner|ref|source|subject|target)?(id)?")


@dataclass(eq=False)
class Table:
    """One shape of a dataset, with the numberings that it gives out. The first is its primary key."""

    dataset: Dataset
    store: str
    shape: Shape
    keys: dict[Columns, Numbering] = field(default_factory=dict)

    @cached_property
    def name(self) -> str:
        own = self.shape.table.rpartition(".")[2]
        return own if says_what_rows_are(own) else self.dataset.table

    @cached_property
    def subject(self) -> str:
        return subject_of_table(self.name)[0]

    @cached_property
    def path(self) -> str:
        within = "" if self.name == self.dataset.table and "." not in self.shape.table else f"/{self.shape.table}"
        return f"{self.dataset.name}{within}".lower()

    def column(self, name: str) -> str | None:
        return self._spelled.get(spelling(name))

    @cached_property
    def _spelled(self) -> dict[str, str]:
        return {spelling(name): name for name in reversed(self.shape.plain)}


class Ties:
    """All numberings of the estate. One in which somebody has a key is remembered, and outlives its table."""

    def __init__(self, keyring: Keyring, datasets: Iterable[Dataset], tables: Sequence[Table], links: Sequence[Link]):
        self._kept = keyring.contents
        self._numberings = dict(self._kept.numberings)
        self._by_subject: dict[str, dict[str, None]] = defaultdict(dict)
        self._declared: dict[tuple[str, Columns], str] = {}
        self._copied: set[tuple[str, Columns]] = set()
        self._seen: set[str] = set()
        self._tables: dict[str, Table] = {}
        self._originals: dict[str, str] = {}
        self._headings: dict[str, set[str]] = defaultdict(set)
        for held in (held for entry in keyring.standing() for held in entry.keys if held.state == "given"):
            if Kind[held.kind] not in CONTACTS:
                self._headings[next(iter(subjects_of_column(held.heading)), "")].add(held.heading)
        self._declare(list(datasets), links)
        self._declared_in: dict[str, list[Columns]] = defaultdict(list)
        for path, columns in self._declared:
            self._declared_in[path].append(columns)
        self._referrers: dict[str, set[Referrer]] = defaultdict(set)
        for referrer in self._kept.referrers:
            self._referrers[referrer.key[-1]].add(referrer)
        for numbering in self._numberings.values():
            self._index(numbering)
        for table in tables:
            self.add(table)

    def add(self, table: Table) -> None:
        """Take in a table's numberings and foreign keys."""
        table.keys = dict(self._keys_of(table))
        self._tables.setdefault(table.path, table)
        for numbering in (own for own in table.keys.values() if own.id not in self._seen):
            self._seen.add(numbering.id)
            self._numberings[numbering.id] = numbering
            self._index(numbering)
            if numbering.id in self._kept.numberings and numbering.prints:
                self._kept.numberings[numbering.id] = numbering
        beside = tuple(sorted(map(spelling, table.shape.columns)))
        for columns in self._declared_in.get(table.path, ()):
            if (table.path, columns) not in self._copied:
                referrer = Referrer(table.subject, columns, beside, self._declared[table.path, columns])
                self._referrers[columns[-1]].add(referrer)

    def remember(self, numbering: str) -> None:
        """Keep a numbering in which somebody has a key. Other tables may now turn out to be its copies."""
        if numbering not in self._kept.numberings and numbering in self._numberings:
            self._kept.numberings[numbering] = self._numberings[numbering]
            self._originals.clear()

    def remember_ties(self) -> None:
        kept = self._kept
        referrers = (own for alike in self._referrers.values() for own in alike)
        kept.referrers |= {own for own in referrers if self.original(own.target) in kept.numberings}
        for own in self._numberings:
            if own != (original := self.original(own)) and original in kept.numberings:
                kept.copies[own] = original

    def targets(self, table: Table) -> dict[Columns, list[str]]:
        """Give the numberings that each of a table's other columns refers to."""
        found: dict[Columns, list[str]] = {}
        for spelled in self._declared_in.get(table.path, ()):
            columns, target = tuple(map(table.column, spelled)), self._target(table.path, spelled)
            if target and None not in columns:
                found[tuple(filter(None, columns))] = [target]
        taken = {column for columns in (*found, *table.keys) for column in columns}
        for column in table.shape.plain:
            if column not in taken and column not in table.shape.contacts:
                found |= self._like_a_foreign_key(table, column) or self._by_name(table, column)
        return found

    def of(self, table: Table) -> dict[Columns, set[str]]:
        """Give the headings of the keys that each tied column holds."""
        held = {columns: [numbering.id] for columns, numbering in table.keys.items()} | self.targets(table)
        ties = {columns: set(map(self.original, own)) for columns, own in held.items()}
        if self._headings:
            for column in table.shape.plain:
                known = [self._numberings[own].name for own in ties.get((column,), ()) if own in self._numberings]
                if given := {heading for name in (column, *known) for heading in self._given(name)}:
                    ties[column,] = ties.get((column,), set()) | given
        return ties

    def named(self, label: str) -> set[str]:
        """Give the headings of the keys that a nested field, or a label in a text, holds."""
        return {*map(self.original, self._called(label)), *self._given(label)}

    def names(self) -> list[tuple[str, str]]:
        """Give each name of a number that somebody has had, with the heading of those keys."""
        names = {(own.name, self.original(own.id)) for own in self._numberings.values() if own.name}
        names |= {(heading, heading) for alike in self._headings.values() for heading in alike}
        return sorted((name, heading) for name, heading in names if self.has_had_keys(heading))

    def labels(self) -> set[str]:
        """Give the words in which such a label may end."""
        return {label for name, _ in self.names() for label in labels_for(name)}

    def has_had_keys(self, heading: str) -> bool:
        return heading in self._kept.numberings or "\t" not in heading

    def knows(self, column: str) -> bool:
        """Tell whether some table gives out the numbers that a column's name stands for."""
        return bool(self._called(column))

    def is_source(self, table: Table) -> bool:
        """Tell whether a table is where its numbers come from, and so says whose each is now."""
        if not (numbering := next(iter(table.keys.values()), None)):
            return False
        original = self._numberings.get(self.original(numbering.id), numbering)
        return not numbering.is_copy and (original.id == numbering.id or original.is_copy)

    def subject_of(self, numbering: str) -> str:
        known = self._numberings.get(numbering)
        return next(iter(subjects_of_column(known.name)), "") if known else ""

    def is_of_people(self, heading: str) -> bool:
        """Tell whether these may be people's numbers, unlike those of orders."""
        known, subject = self._numberings.get(heading), self.subject_of(heading)
        return not known or is_of_people(subject) or known.has_addresses

    def is_named_after_its_target(self, column: str) -> bool:
        """Tell whether a name is that of a numbering and no more, as `customer_id` is."""
        return any(subject in self._by_subject for subject in subjects_of_column(column)[:1])

    def is_copied(self, table: Table, column: str) -> bool:
        """Tell whether lineage says that the column is a copy of one in a table in which people have keys."""
        source = self._declared.get((table.path, (spelling(column),)), "").partition("\t")[0]
        return any(own.dataset == source for own in self._kept.numberings.values())

    def original(self, numbering: str) -> str:
        """Give the numbering whose numbers this one has: that of the table that it copies or refers to, or itself."""
        if numbering in self._kept.numberings:
            return numbering
        if numbering not in self._originals:
            self._originals[numbering] = numbering  # ends a cycle of references
            path, _, columns = numbering.partition("\t")
            if target := self._target(path, tuple(columns.split("\t"))) or self._kept.copies.get(numbering):
                self._originals[numbering] = self.original(target)
            elif own := self._numberings.get(numbering):
                copied = [known for known in self._kept.numberings.values() if _is_copy(own, known)]
                self._originals[numbering] = _nearest(path, copied)[0].id if copied else numbering
        return self._originals[numbering]

    def _target(self, path: str, columns: Columns) -> str | None:
        """Give the numbering to which keys and links lead. A copy of a column that nothing ties goes by its name."""
        target, passed = self._declared.get((path, columns)), set[str]()
        while target and (path, columns) in self._copied and target not in self._numberings and target not in passed:
            passed.add(target)
            path, _, column = target.partition("\t")
            target, columns = self._declared.get((path, (column,))), (column,)
            if not target and (source := self._tables.get(path)) and (name := source.column(column)):
                tied = self._like_a_foreign_key(source, name) or self._by_name(source, name)
                return next(iter(tied.get((name,), ())), None)
        return target

    def _declare(self, datasets: Sequence[Dataset], links: Sequence[Link]) -> None:
        # A link may name a dataset by its name in a catalog, or by the end of its name.
        called: dict[str, list[str]] = defaultdict(list)
        for dataset in datasets:
            path = str(dataset.name).lower()
            for reference in dataset.references:
                target = _id(str(reference.target).lower(), reference.target_columns)
                self._declared[path, tuple(map(spelling, reference.columns))] = target
            for name in {path, str(dataset.link or dataset.name).lower()} if links else ():
                for ending in (name, *(name[cut.end() :] for cut in re.finditer("[./]", name))):
                    called[ending].append(path)
        for link in links:
            paths = called.get(link.dataset.lower(), ())
            if not paths and link not in self._kept.links:
                log.warning("No store has the dataset %s, which a link of the configuration names", link.dataset)
            for path in paths:
                targets = called.get(link.target.lower()) or self._former(link.target.lower())
                nearest = max(targets, key=lambda target: _shared(path, target))
                column = (path, (spelling(link.column),))
                if column not in self._declared or (column in self._copied and link.kind == "reference"):
                    self._declared[column] = _id(nearest, (link.target_column,))
                    (self._copied.add if link.kind == "copy" else self._copied.discard)(column)
        self._referred = {target for column, target in self._declared.items() if column not in self._copied}

    def _former(self, name: str) -> list[str]:
        paths = {own.partition("\t")[0] for own in (*self._kept.numberings, *self._kept.copies)}
        return sorted(path for path in paths if path.endswith((f"/{name}", f".{name}"))) or [name]

    def _keys_of(self, table: Table) -> Iterator[tuple[Columns, Numbering]]:
        """Find a table's keys. One without constraints has `id`, or a column that is named after the table."""
        shape, dataset = table.shape, table.dataset
        subject, is_copy = subject_of_table(table.name)
        plain = [name for name in shape.plain if name not in shape.contacts]
        namesakes = [name for name in plain if subjects_of_column(name)[:1] == (subject.replace("_", ""),)]
        bare = [name for name in plain if spelling(name) in _OWN_IDS]
        bare.sort(key=lambda name: _OWN_IDS.index(spelling(name)))
        namesakes.sort(key=lambda name: not spelling(name).endswith("id"))
        keys: list[Columns] = [dataset.primary_key] if dataset.primary_key else []
        keys = keys or [(name,) for name in [*filter(is_bare_id, bare), *namesakes, *bare][:1]]
        keys += [(name,) for name in (*bare, *namesakes) if name in shape.unique]
        for columns in (*dataset.unique, *((name,) for name in plain)):
            if _id(table.path, columns) in self._referred:
                keys.append(columns)
        if not keys and Kind.ADDRESS.name in shape.contacts.values() and not self._declared_in.get(table.path):
            # A list of people under a name of its own, such as an export.
            people = [name for name in shape.unique if names_a_person(name) and not mentions(name)]
            keys, is_copy = [(name,) for name in people[:1]], True
        for columns in dict.fromkeys(keys):
            if not set(columns) <= set(shape.plain) or (len(columns) == 1 and columns[0] in shape.contacts):
                continue
            if len(columns) > 1 and _id(table.path, columns) not in self._referred:
                continue  # A row that is only told from its siblings, such as an order's line, has no number.
            name = columns[-1]
            if name in bare and not is_bare_id(name):
                name = ""
            elif is_bare_id(name):
                name = "" if any(spelling(own).endswith("id") for own in namesakes) else f"{subject}_{name}"
            others = [spelling(own) for own in shape.columns if own not in columns and not is_common(own)]
            prints = shape.prints.get(columns[0]) if len(columns) == 1 else None
            # In `scores`, a primary key `customer_id` is the customer's number.
            borrowed = len(columns) == 1 and not is_bare_id(columns[0]) and columns[0] not in (*bare, *namesakes)
            numbering = Numbering(_id(table.path, columns), table.path, columns, name, others, prints)
            numbering.is_declared, numbering.is_copy = columns == dataset.primary_key, is_copy or borrowed
            numbering.has_addresses = Kind.ADDRESS.name in shape.contacts.values()
            yield columns, numbering

    def _index(self, numbering: Numbering) -> None:
        for subject in subjects_of_column(numbering.name)[:1] if numbering.name else ():
            self._by_subject[subject][numbering.id] = None

    def _called(self, column: str) -> dict[str, None]:
        """Give the numberings that a column's name may mean. `order_item_id` is an item's only if nothing is nearer."""
        for subject in subjects_of_column(column):
            if known := self._by_subject.get(subject):
                ending = spelling(column)[-2:]
                return {own: None for own in known if spelling(self._numberings[own].name).endswith(ending)} or known
        return {}

    def _by_name(self, table: Table, column: str) -> dict[Columns, list[str]]:
        if not (called := [self._numberings[own] for own in self._called(column)]):
            return {}
        # A copy is near only if it is known whose copy it is.
        called = [own for own in called if not own.is_copy or self.original(own.id) != own.id] or called
        nearest = _nearest(table.path, called)
        if not nearest[0].dataset.startswith(table.store.lower()):
            nearest = called
        found: dict[Columns, list[str]] = defaultdict(list)
        for own in nearest:
            if None not in (scope := tuple(map(table.column, own.key[:-1]))):
                found[*filter(None, scope), column].append(own.id)
        return found

    def _like_a_foreign_key(self, table: Table, column: str) -> dict[Columns, list[str]]:
        """Tie a column as the foreign key of its name is tied, if this is a copy of that table or the name is rare."""
        found: dict[Columns, list[str]] = defaultdict(list)
        if referrers := self._referrers.get(spelling(column)):
            own = set(map(spelling, table.shape.columns))
            is_named = bool(self._called(column))
            is_rare = not is_named and not mentions(column) and not _ANYBODYS.fullmatch(spelling(column))
            for referrer in sorted(referrers, key=repr):
                is_alike = len(own.intersection(referrer.beside)) >= max(2, len(own) * 2 / 3) and not is_bare_id(column)
                fits = is_rare or (not is_named and (is_alike or referrer.subject == table.subject))
                if fits and None not in (columns := tuple(map(table.column, referrer.key))):
                    found[tuple(filter(None, columns))].append(referrer.target)
        return found

    def _given(self, name: str) -> set[str]:
        subjects = (*subjects_of_column(name), stem(spelling(name)))
        return {heading for subject in subjects if subject for heading in self._headings.get(subject, ())}


def _id(path: str, columns: Columns) -> str:
    return "\t".join([path, *map(spelling, columns)])


def _shared(path: str, other: str) -> int:
    """Count the folders, or the database and schema, that two datasets are both in."""
    pairs = zip(re.split("[./]", path)[:-1], re.split("[./]", other)[:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _nearest(path: str, numberings: Sequence[Numbering]) -> list[Numbering]:
    shared = [_shared(path, own.dataset) for own in numberings]
    most = max(shared, default=0)
    return [own for own, count in zip(numberings, shared, strict=True) if count == most]


def _is_copy(own: Numbering, known: Numbering) -> bool:
    """Tell whether one table has another's numbers. Their rows decide if they can, and else their names and columns."""
    if len(own.key) != len(known.key) or own.dataset == known.dataset:
        return False
    subjects, known_subjects = subjects_of_column(own.name), subjects_of_column(known.name)
    is_namesake = bool(subjects) and subjects[:1] == known_subjects[:1]
    if is_namesake and spelling(own.name)[-2:] == spelling(known.name)[-2:] and (own.is_copy or known.is_copy):
        return True
    if not is_namesake and spelling(known.name) in own.columns:
        return False  # It has those numbers in another column. That order 1 is customer 1's is chance.
    are_declared = own.is_declared and known.is_declared
    if own.prints and known.prints and (agrees := own.prints.agrees_with(known.prints)) is not None:
        if is_namesake:  # A model may have changed every column that it kept.
            return agrees or not (are_declared or own.prints.shares_addresses(known.prints))
        return agrees and (not are_declared or _is_within(own, known))
    if is_namesake or own.is_declared:
        return is_namesake
    # Employees have the columns of customers. If a copy has addresses, they show who is in it.
    is_alike = own.key == known.key and _is_within(own, known) and not own.has_addresses
    return is_alike or bool(set(subjects) & set(known_subjects[:1]))


def _is_within(own: Numbering, known: Numbering) -> bool:
    shared = set(own.columns) & set(known.columns)
    return len(shared) >= len(own.columns) * 2 / 3 and (len(shared) > 1 or any(map(looks_personal, shared)))
