"""Fetches the rows in which a search found somebody, and judges which of them, and which cells, may be handed over.

A search that takes a stranger's row for the person's only reports one place too many. Here that would be a leak, so
every doubt sends the row or the cell to review.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from typing import Any, Literal

import pyarrow as pa

from lineagewatch_emit.matching import Kind, Match
from lineagewatch_emit.matching.cells import Cells
from lineagewatch_emit.matching.columns import words_of
from lineagewatch_emit.matching.kinds import CHECKS, addresses_in, candidates_in
from lineagewatch_emit.searching.datasets import Listed, Result
from lineagewatch_emit.searching.keyring import Entry, Held
from lineagewatch_emit.searching.learning import MOST_ROWS
from lineagewatch_emit.searching.owners import Claim, Roles
from lineagewatch_emit.searching.picking import Row, column_of, keys_at
from lineagewatch_emit.searching.reading import ABOUT_ROWS, Scan
from lineagewatch_emit.searching.run import Search
from lineagewatch_emit.searching.shapes import flattened
from lineagewatch_emit.searching.ties import Table, Ties
from lineagewatch_emit.searching.vocabulary import is_a_name, is_a_secret, mentions
from lineagewatch_emit.stores.base import Batch, Part, Place
from lineagewatch_emit.stores.formats.grids import NOT_UTF8

RowDoubt = Literal["mention", "hash", "shared", "name", "others", "below", "flaw", "chosen"]
CellDoubt = Literal["secret", "person", "contact", "chosen"]

_WRITERS = {"absender", "author", "autor", "commenter", "from", "sender"}
_FIELD = re.compile(r'"([^"\\]{1,80})": ?(?:"([^"]*))?')
_NO_NAME = re.compile(r"[^A-Za-zÀ-\U0010ffff]*|true|false|[-0-9]{10}[T ][-+:.0-9]+Z?", re.IGNORECASE)


class Choice:
    """Columns that the user names as DATASET:COLUMN, with wildcards. A dataset may be named by its end."""

    def __init__(self, option: str, patterns: Sequence[str]) -> None:
        if wrong := [own for own in patterns if not re.fullmatch(".+:[^:/]+", own)]:
            raise ValueError(f"{option} takes DATASET:COLUMN, such as tickets:body or 'tickets:*', unlike {wrong[0]}")
        self._option, self._patterns, self._used = option, patterns, set[str]()

    def has(self, table: Table, column: str) -> bool:
        names = [f"{own}:{column}".lower() for own in (table.path, table.name)]
        fitting = [
            own
            for own in self._patterns
            if any(fnmatchcase(name, above + own.lower()) for name in names for above in ("", "*[./]"))
        ]
        self._used.update(fitting)
        return bool(fitting)

    def check_used(self) -> None:
        """A mistyped name must not hand over what was to be withheld."""
        if unused := [own for own in self._patterns if own not in self._used]:
            raise ValueError(f"{self._option} {unused[0]} names no column of the rows that were found")


@dataclass
class Choices:
    """What a reviewer has decided."""

    own: Choice
    release: Choice
    withhold: Choice


@dataclass(eq=False)
class FoundRow:
    dataset: Listed
    table: Table
    roles: Roles
    place: Place
    #: As JSON has them.
    cells: dict[str, Any]
    #: The columns that have a key of the person.
    matched: set[str]
    #: None if the search does not take it for their own.
    claim: Claim | None
    doubt: RowDoubt | None = None
    is_chosen: bool = False
    withheld: dict[str, CellDoubt] = field(default_factory=dict)
    #: The keys in its identifying columns.
    keys: Row = field(default_factory=dict)

    @property
    def held(self) -> list[Held]:
        return [*self.claim.keys, *self.claim.owners, *self.claim.contacts] if self.claim else []

    @property
    def is_the_persons(self) -> bool:
        """Whether it is in a table of people, and has a key that the request gave."""
        return self.roles.is_of_people and any(held.state == "given" for held in self.held)


@dataclass
class Findings:
    """All that the stores have of one request's person."""

    entry: Entry
    rows: list[FoundRow] = field(default_factory=list)
    #: The lines with a key in what has no rows, by dataset and file.
    lines: Counter[tuple[Listed, str]] = field(default_factory=Counter)
    #: The rows of each dataset, of which only the first are kept.
    counts: Counter[Listed] = field(default_factory=Counter)

    def cut(self) -> list[Listed]:
        return [dataset for dataset, count in self.counts.items() if count > MOST_ROWS]


def collect(search: Search, entries: Iterable[Entry], choices: Choices) -> list[Findings]:
    """Read the parts with matches again, and judge their rows. What fails now is added to the search's results."""
    found = {entry.id: Findings(entry) for entry in entries}
    for dataset, result in search.results.items():
        for part in (own for own in dataset.parts_with_matches() if own.place not in ABOUT_ROWS):
            _Fetch(search, dataset, found, choices.own).add(part, result)
    for own in found.values():
        own.rows = list(_distinct(own.rows))
        _withhold(own.rows, _judge(own), search.ties, choices)
    for choice in vars(choices).values():
        choice.check_used()
    return list(found.values())


class _Fetch(Scan):
    """Keeps the rows that a scan would count."""

    def __init__(self, search: Search, dataset: Listed, found: dict[str, Findings], own: Choice) -> None:
        super().__init__(search.sought, search.workers, partial(dataset.tied, sought=search.sought, ties=search.ties))
        self._of, self._dataset, self._found, self._own = search, dataset, found, own

    def add(self, part: Part, result: Result) -> None:
        reading = self.read(part)
        result.unread += (own for own in reading.unread if own not in result.unread)
        for found in (own for own in reading.found if own.place not in ABOUT_ROWS):
            self._found[found.request].lines[self._dataset, part.key] += found.count

    def _search(self, first: Batch, others: Iterator[Any], place: Place) -> None:
        for batch in (own for own in chain([first], others) if own.rows.num_rows and place not in ABOUT_ROWS):
            shape, tied = self._tied(batch)
            matches: dict[int, dict[str, list[Match]]] = defaultdict(lambda: defaultdict(list))
            for match in self._sought.match(batch.rows, tied):
                for row in match.rows:
                    matches[row][match.request].append(match)
            if matches:
                self._keep(batch, self._dataset.tables[shape], place, dict(sorted(matches.items())))

    def _keep(self, batch: Batch, table: Table, place: Place, matches: dict[int, dict[str, list[Match]]]) -> None:
        rows, roles = flattened(batch.rows)[0], Roles.of(table, self._of.ties)
        chosen = pa.array(list(matches), pa.int64())
        kinds = {own: roles.contacts.get(own) for own in roles.headings}
        columns = {own: values for own in kinds if (values := column_of(rows, own)) is not None}
        values = zip(*(_plain_values(own.take(chosen)) for own in rows.columns), strict=True)
        for by_request, keys, cells in zip(matches.values(), keys_at(chosen, columns, kinds), values, strict=True):
            claims = {own.entry.id: own for own in self._of.learner.own_claims(table, roles, keys, place == "rows")}
            for request, own in by_request.items():
                findings = self._found[request]
                findings.counts[self._dataset] += 1
                if findings.counts[self._dataset] > MOST_ROWS:
                    continue
                named = dict(zip(rows.schema.names, cells, strict=True))
                matched = {column for match in own for column in match.column.split("~")}
                row = FoundRow(self._dataset, table, roles, place, named, matched, claims.get(request), keys=keys)
                row.is_chosen = any(self._own.has(table, column) for column in matched)
                if not row.is_chosen:
                    row.doubt = "flaw" if batch.flaw not in ("", NOT_UTF8) else _doubt_in(row, own)
                findings.rows.append(row)


def _doubt_in(row: FoundRow, matches: list[Match]) -> RowDoubt | None:
    """Judge a row by itself."""
    roles, claim = row.roles, row.claim
    if not claim:
        if any((match.column,) in roles.headings for match in matches):
            return "shared"
        return "hash" if all(match.form.startswith(("MD5", "SHA")) for match in matches) else "mention"
    theirs = {held.normal for held in row.held}
    for columns, keys in row.keys.items():
        is_theirs = [key.normal in theirs for key in keys]
        # A list, as of a team's members, may have the person among others.
        if not all(is_theirs) and (any(is_theirs) or roles.contacts.get(columns) is Kind.ADDRESS):
            return "shared"
    if claim.other_owner:
        return "shared"
    is_given = any(held.state == "given" for held in claim.contacts)
    return "others" if roles.is_of_others and not is_given and (roles.contacts or _names_in(row, True)) else None


def _distinct(rows: list[FoundRow]) -> Iterator[FoundRow]:
    """Leave out the old versions that say nothing new, since a table may keep one row in hundreds of files."""
    seen = set()
    for row in sorted(rows, key=lambda row: row.place != "rows"):
        said = row.dataset, row.table.name, repr(sorted(own for own in row.cells.items() if own[1] is not None))
        if row.place == "rows" or said not in seen:
            seen.add(said)
            yield row


def _judge(findings: Findings) -> set[str]:
    """Follow the person's rows down from the given keys, and stop at each that is in doubt. Return their keys."""
    clear = [row for row in findings.rows if not row.doubt]
    names = {word for row in clear if row.is_the_persons for word in _names_in(row, True)}
    rows_with: dict[Held, list[FoundRow]] = defaultdict(list)
    for row in (row for row in clear if not row.is_chosen):
        row.doubt = "name" if names and _names_in(row, row.roles.is_of_people) - names else "below"
        for held in row.held if row.doubt == "below" else ():
            rows_with[held].append(row)
    sure = [held for held in findings.entry.keys if held.state == "given"]
    sure += (held for row in clear if row.is_chosen for held in row.held)
    for held in sure:
        for row in (row for row in rows_with.pop(held, ()) if row.doubt and held.is_sought):
            row.doubt = None
            sure += row.held
    # A family's phone is the person's too. Another customer's address on their order is not.
    shared = (held for row in clear if row.is_the_persons for held in row.held)
    return {held.normal for held in sure if held.is_sought} | {held.normal for held in shared}


def _withhold(found: list[FoundRow], theirs: set[str], ties: Ties, choices: Choices) -> None:
    """Judge each cell of the person's own rows."""
    tables: dict[Table, list[FoundRow]] = defaultdict(list)
    for row in (row for row in found if not row.doubt):
        tables[row.table].append(row)
    for table, rows in tables.items():
        tied = {own: headings for own, headings in ties.of(table).items() if own not in rows[0].roles.keys}
        chosen = [column for column in rows[0].cells if choices.withhold.has(table, column)]
        for column in rows[0].cells:
            doubts: Iterable[CellDoubt | None] = ["chosen" if column in chosen else None] * len(rows)
            if not choices.release.has(table, column) and column not in chosen:
                doubts = _cell_doubts(rows, column, any(map(ties.is_of_people, tied.get((column,), ()))), theirs)
            for row, doubt in zip(rows, doubts, strict=True):
                row.withheld |= {column: doubt} if doubt and row.cells[column] not in (None, "") else {}
        for row in rows:
            row.doubt = "chosen" if len(chosen) == len(row.cells) else None
            # Beside another's address in `members.email`, `members.name` is another's too.
            groups = tuple(own.rpartition(".")[0] + "." for own, why in row.withheld.items() if why == "contact")
            for column in (own for own, value in row.cells.items() if value and own.startswith(groups)):
                if not choices.release.has(table, column):
                    row.withheld.setdefault(column, "person")


def _names_in(row: FoundRow, bare_too: bool) -> set[str]:
    """Give the words of the names that a row has. A bare `name` may as well be a product's."""
    words = set()
    for column, value in row.cells.items():
        field = column.rpartition(".")[2].lower()
        is_name = (is_a_name(field) and not field.startswith(("user", "nick"))) or (bare_too and field == "name")
        if value and is_name and not mentions(column, row.table.subject):
            words.update(re.findall(r"[^\W\d_]{2,}", text_of(value).casefold()))
    return words


def _cell_doubts(rows: list[FoundRow], column: str, has_people: bool, theirs: set[str]) -> Iterator[CellDoubt | None]:
    """Judge one column of a table's rows. `has_people` says that it holds people's numbers."""
    table, texts = rows[0].table, pa.array([text_of(row.cells[column]) for row in rows], pa.string())
    contacts = defaultdict(set)
    for at, address in chain.from_iterable(map(addresses_in, Cells.slices(texts))):
        contacts[at].add(address)
    kind = table.shape.contacts.get(column)
    whole = keys_at(pa.arange(0, len(rows)), {(column,): texts}, {(column,): Kind[kind] if kind else None})
    for at, (row, text, keys) in enumerate(zip(rows, texts.to_pylist(), whole, strict=True)):
        normals = {key.normal for key in keys.get((column,), ())}
        is_theirs = normals and normals <= theirs and (kind or table.shape.within.get(column, column) in row.matched)
        fields = [(column, "" if is_theirs else text), *_FIELD.findall(text)]
        checks = (own for own in (CHECKS["phone"], CHECKS["iban"]) if re.search(own.looks, text))
        others = {own.normal for check in checks for own in candidates_in(text.encode(), check) if own.is_valid}
        if any(is_a_secret(name) for name, _ in fields):
            yield "secret"
        elif not is_theirs and ((contacts[at] | others) - theirs or (kind and normals)):
            yield "contact"
        elif (has_people and not is_theirs) or any(_names_another(table, *own) for own in fields):
            yield "person"
        else:
            yield None


def _names_another(table: Table, name: str, text: str) -> bool:
    """`handled_by` with words may be a colleague. `valid_to` with a date is not, and neither is `user_agent`."""
    name = re.sub(r"(?i)user[-_ ]?agent", "", name)
    is_a_party = mentions(name, table.subject) or not _WRITERS.isdisjoint(words_of(name))
    return is_a_party and not _NO_NAME.fullmatch(text)


def text_of(value: Any) -> str:
    """Spell a cell as a page or a spreadsheet shows it."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _plain_values(values: Any) -> list[Any]:
    """Python's times end in the year 9999 and have no nanoseconds, and its text is valid UTF-8."""
    if pa.types.is_temporal(values.type) and not pa.types.is_duration(values.type):
        values = values.cast(pa.string())
    elif pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        values = values.cast(pa.large_binary())
    return list(map(_plain, values.to_pylist()))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        is_map = bool(value) and isinstance(value[0], tuple)
        return {text_of(_plain(name)): _plain(inner) for name, inner in value} if is_map else list(map(_plain, value))
    if isinstance(value, bytes):
        if re.search(rb"[\0-\x08\x0e-\x1f]", value):
            return f"\\x{value.hex()}"
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("cp1252", "backslashreplace")
    is_json = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
