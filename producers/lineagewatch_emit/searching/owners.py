"""Judges one row: whether it is a person's own, somebody else's, or only mentions them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from lineagewatch_emit.matching import Kind
from lineagewatch_emit.searching.keyring import Entry, Held
from lineagewatch_emit.searching.picking import Row
from lineagewatch_emit.searching.ties import Columns, Table, Ties
from lineagewatch_emit.searching.vocabulary import (
    is_a_name,
    is_of_people,
    is_own_contact,
    mentions,
    names_an_author,
    subjects_of_column,
)

#: The heading under which a UUID or a long id that was given is sought in every column of numbers.
ANY_NUMBERING = "*"


@dataclass
class Roles:
    """What a table's columns say of whose a row is. Its other columns at most mention people."""

    #: Its own keys, the primary one first, each with the numbering under which a number is learned.
    keys: dict[Columns, str] = field(default_factory=dict)
    #: The columns that refer to the row above.
    owners: list[Columns] = field(default_factory=list)
    contacts: dict[Columns, Kind] = field(default_factory=dict)
    #: The headings of the keys that each of all these columns may hold.
    headings: dict[Columns, set[str]] = field(default_factory=dict)
    is_of_people: bool = False
    #: Whether its contacts are other people's, as in `invitations` and `emergency_contacts`.
    is_of_others: bool = False

    @classmethod
    def of(cls, table: Table, ties: Ties) -> "Roles":
        roles, tied = cls(contacts=_own_contacts(table), is_of_others=mentions(table.name)), ties.of(table)
        for columns, numbering in table.keys.items():
            if ties.original(numbering.id) == numbering.id or not _names_another(columns, tied, table, ties):
                roles.keys[columns] = ties.original(numbering.id)
        roles.owners = _owners(table, tied, roles, ties)
        roles.headings = {columns: {*tied[columns], ANY_NUMBERING} for columns in (*roles.keys, *roles.owners)}
        roles.headings |= {columns: {kind.name} for columns, kind in roles.contacts.items()}
        roles.is_of_people = _has_a_row_for_each_person(table, roles, ties)
        return roles


def _own_contacts(table: Table) -> dict[Columns, Kind]:
    """Give the columns with a row's own contacts. A vague name, such as `kontakt`, counts if it is alone."""
    contacts: dict[Columns, Kind] = {}
    for kind in dict.fromkeys(table.shape.contacts.values()):
        names = [name for name, own in table.shape.contacts.items() if own == kind]
        own = [name for name in names if is_own_contact(name, table.subject)]
        unknown = [name for name in names if not mentions(name, table.subject)]
        contacts |= {(name,): Kind[kind] for name in own or (unknown if len(unknown) == 1 else ())}
    return contacts


def _owners(table: Table, tied: dict[Columns, set[str]], roles: Roles, ties: Ties) -> list[Columns]:
    targets = {columns: set(map(ties.original, own)) for columns, own in ties.targets(table).items()}
    of_people = [columns for columns in targets if any(map(ties.is_of_people, targets[columns]))]
    alike: dict[frozenset[str], list[Columns]] = defaultdict(list)
    for columns in (columns for columns in tied if columns in targets or columns not in table.keys):
        numberings = targets.get(columns, set())
        # Neither a reference to the table itself says whose a row is, nor a column that could mean two tables.
        if len(numberings) > 1 or (columns not in roles.keys and numberings.intersection(roles.keys.values())):
            continue
        is_author = of_people == [columns] and not roles.contacts and names_an_author(columns[-1])
        if is_author or not _names_another(columns, tied, table, ties):
            alike[frozenset(tied[columns])].append(columns)
    # Beside `customer_id`, another column of customers has another part, such as `lucky_customer_id`.
    groups = ([own for own in group if ties.is_named_after_its_target(own[-1])] or group for group in alike.values())
    return [columns for group in groups for columns in group]


def _names_another(columns: Columns, tied: dict[Columns, set[str]], table: Table, ties: Ties) -> bool:
    """`referred_by` holds another person's number. `gift_card_id` holds no person's."""
    return mentions(columns[-1], table.subject) and any(map(ties.is_of_people, tied[columns]))


def _has_a_row_for_each_person(table: Table, roles: Roles, ties: Ties) -> bool:
    above = (subject for owner in roles.owners for subject in subjects_of_column(owner[-1]))
    if any(table.subject.startswith(f"{subject}_") for subject in above):
        return False  # as in customer_contacts
    if all(name in table.shape.repeating for (name,) in roles.contacts):
        return False
    subjects = [table.subject, *map(ties.subject_of, roles.keys.values())]
    return any(map(is_of_people, subjects)) or (not roles.owners and any(map(is_a_name, table.shape.columns)))


@dataclass
class Claim:
    """One request's keys in one row, by the roles of their columns."""

    entry: Entry
    keys: list[Held] = field(default_factory=list)
    owners: list[Held] = field(default_factory=list)
    contacts: list[Held] = field(default_factory=list)
    #: Whether the row has a number, refers to a row, or has an address, that is known not to be the person's.
    other_key: bool = False
    other_owner: bool = False
    other_address: bool = False
    #: Whether it has contacts, and none is theirs.
    other_contacts: bool = False

    def is_own(self, roles: Roles, is_source: bool, leads: Callable[[Held], bool]) -> bool:
        """`is_source` says that it is a current row of the table that gives out its number."""
        if any(not held.is_sought for held in self.keys):
            return False
        if any(map(leads, self.owners)) and not (roles.is_of_people and self.other_address and not self.keys):
            return True
        if self.other_owner:
            return False
        for held in (held for held in self.contacts if held.is_sought):
            if self.keys:
                return True
            # A phone passes to somebody else more often than an address does.
            is_enough = held.kind == Kind.ADDRESS.name or not (self.other_address or self.other_key)
            if is_enough and (roles.is_of_people or not self.entry.is_contested(held)):
                return True
        if self.other_contacts:  # either a former address or a stranger who got the number
            return any(
                held.present and (held.state == "given" or (leads(held) and not is_source)) for held in self.keys
            )
        return any(map(leads, self.keys))

    @property
    def is_somebody_elses(self) -> bool:
        if any(held.is_sought and not held.doubted for held in (*self.keys, *self.owners)):
            return False
        return self.other_key or self.other_owner or self.other_address


def claims_on(
    row: Row,
    roles: Roles,
    holders: Mapping[tuple[str, str], list[tuple[Entry, Held]]],
    has: Callable[[Entry, str], bool],
) -> Iterable[Claim]:
    """`holders` gives who has a key under a heading, and `has` whether a request has any that is sought."""
    claims: dict[Entry, Claim] = {}
    hit: set[tuple[Entry, Columns]] = set()
    for columns, keys in row.items():
        for heading in roles.headings[columns]:
            for entry, held in (pair for key in keys for pair in holders.get((heading, key.normal), ())):
                claim = claims.setdefault(entry, Claim(entry))
                hit.add((entry, columns))
                claim.contacts += [held] * (columns in roles.contacts)
                claim.keys += [held] * (columns in roles.keys)
                claim.owners += [held] * (columns in roles.owners)

    def is_others(entry: Entry, columns: Iterable[Columns]) -> bool:
        filled = (own for own in columns if own in row and (entry, own) not in hit)
        return any(has(entry, heading) for own in filled for heading in roles.headings[own] - {ANY_NUMBERING})

    addresses = [own for own, kind in roles.contacts.items() if kind is Kind.ADDRESS]
    for entry, claim in claims.items():
        claim.other_key = roles.is_of_people and not claim.keys and is_others(entry, roles.keys)
        claim.other_owner = is_others(entry, roles.owners)
        claim.other_address = not any((entry, own) in hit for own in addresses) and is_others(entry, addresses)
        claim.other_contacts = not row.keys().isdisjoint(roles.contacts) and not any(
            held.is_sought for held in claim.contacts
        )
    return claims.values()
