"""Searches for the people who asked for access, and gathers what each of them, and their reviewer, is to be told."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from lineagewatch_emit.access.record import Activity, Record
from lineagewatch_emit.access.rows import Choices, Findings, FoundRow, collect
from lineagewatch_emit.monitor import read_report
from lineagewatch_emit.searching.budget import Budget
from lineagewatch_emit.searching.config import Config, read_plan
from lineagewatch_emit.searching.datasets import Listed, Result
from lineagewatch_emit.searching.journal import summed
from lineagewatch_emit.searching.keyring import Held, Keyring
from lineagewatch_emit.searching.run import Search, Searched
from lineagewatch_emit.searching.ties import Table, Ties
from lineagewatch_emit.searching.vault import Cache, NoVault
from lineagewatch_emit.searching.vocabulary import is_own_contact, is_own_number
from lineagewatch_emit.sender import log
from lineagewatch_emit.tables.rows.requests import Requests, read_requests
from lineagewatch_emit.tickets.columns import unwrapped
from lineagewatch_emit.tickets.table import TicketOptions
from lineagewatch_emit.values import counted

Obstacle = Literal["not_found", "only_mentioned", "several_rows", "several_people"]
OBSTACLES: dict[Obstacle, str] = {
    "not_found": "The person was found nowhere. Check the key. If it is right, no data is held in what was searched.",
    "only_mentioned": "No row is known to be the person's own.",
    "several_rows": "Several people's rows have this address or phone. Add the person's number to the requests file, "
    "under a heading such as customer_id.",
    "several_people": "The request's keys belong to different rows of a table of people. Leave only those in the "
    "requests file that the person has proved to be theirs.",
}


class Gap(NamedTuple):
    """Something that a package does not cover."""

    why: Literal["unread", "cannot_tell", "cut", "not_searched"]
    #: For the person. It has no host, and no file's name, which may be somebody else's.
    label: str
    #: For the reviewer.
    name: str
    detail: str = ""


@dataclass
class Portion:
    """The rows of one table: those to hand over, and those to review."""

    label: str
    name: str
    activities: list[Activity]
    retention: list[str]
    holds: list[str]
    own: list[FoundRow] = field(default_factory=list)
    doubted: list[FoundRow] = field(default_factory=list)


@dataclass
class Answer:
    request: str
    made_at: datetime
    record: Record
    keys: list[Held]
    portions: list[Portion]
    #: Files and texts without rows, each with its lines that have a key.
    texts: list[tuple[str, int]]
    #: The datasets in which a file or a folder is named after the person.
    named: list[str]
    gaps: list[Gap]
    #: Why there is no package.
    obstacle: Obstacle | None

    @property
    def to_review(self) -> int:
        return sum(len(own.doubted) for own in self.portions) + sum(lines for _, lines in self.texts)

    @property
    def withheld(self) -> int:
        return sum(len(row.withheld) for own in self.portions for row in own.own)


def answer(
    requests: str, only: Sequence[str], config: Config, record_file: str | None, url: str, choices: Choices
) -> list[Answer]:
    """The keys stay in memory. In the keyring, they would be taken for those of somebody who is to be erased."""
    vault, made_at = NoVault(), datetime.now(UTC)
    keyring = Keyring(vault)
    keyring.take(_of_the_person(read_requests(requests, TicketOptions(only=only, kinds=("access",)))))
    record = read_report("art30", Record, record_file, url)
    keyring.contents.links = read_plan(url).links if url else []
    stores = [(given, replace(options, all_values=True)) for given, options in config.locations()]
    with closing(Cache(vault)) as cache, closing(Search(keyring, cache, None, Budget(config.budget))) as search:
        search.list_stores(stores, ())
        search.find_people(config)
        found = collect(search, keyring.standing(), choices)
    results, gaps = search.results, list(_gaps(search.stores, record))
    return [
        Answer(
            own.entry.id,
            made_at,
            record,
            own.entry.sought(),
            _portions(own, results, record),
            [(key or str(dataset.dataset.name), lines) for (dataset, key), lines in own.lines.items()],
            [
                str(dataset.dataset.name)
                for dataset, result in results.items()
                if any(one.request == own.entry.id and one.place == "names" for one in result.found)
            ],
            gaps + [Gap("cut", _label(one, results[one]), str(one.dataset.name)) for one in own.cut()],
            _obstacle(own, search.ties),
        )
        for own in found
    ]


def _of_the_person(requests: Requests) -> Requests:
    """A ticket's reporter and its description may have other people's addresses, whose rows must not be packed."""
    headings = dict(zip(requests.by_column, unwrapped(list(requests.by_column)), strict=True))
    own = {
        plain: requests.by_column[heading]
        for heading, plain in headings.items()
        if is_own_contact(plain, "requester_data_subject") or is_own_number(plain)
    }
    if others := [heading for heading, plain in headings.items() if plain not in own]:
        log.warning("These columns are not known to be about the person, and are left out: %s", ", ".join(others))
    everybody = {request: list[str]() for keys in requests.by_column.values() for request in keys}
    if keyless := [request for request in everybody if not any(request in keys for keys in own.values())]:
        raise ValueError(f"{keyless[0]} has no key under a heading such as email, phone or customer_id")
    return replace(requests, by_column=own)


def _obstacle(findings: Findings, ties: Ties) -> Obstacle | None:
    given = [held for held in findings.entry.keys if held.state == "given"]
    contacts: dict[Table, list[set[Held]]] = defaultdict(list)
    for row in findings.rows:
        if row.claim and row.is_the_persons and row.place == "rows" and ties.is_source(row.table):
            own = {held for held in row.claim.contacts if held.state == "given"}
            contacts[row.table] += [own] if own else []
            kinds = {kind.name for columns, kind in row.roles.contacts.items() if columns in row.keys}
            if not own and kinds & {held.kind for held in given}:  # Ann's address, and Bob's number
                return "several_people"
    if any(own and not set.intersection(*own) for own in contacts.values()):
        return "several_people"
    if findings.entry.ambiguous() and not any(is_own_number(held.heading) for held in given):
        return "several_rows"
    if all(row.doubt for row in findings.rows):
        return "only_mentioned" if findings.entry.found else "not_found"
    return None


def _portions(findings: Findings, results: dict[Listed, Result], record: Record) -> list[Portion]:
    portions: dict[tuple[Listed, str], Portion] = {}
    for row in findings.rows:
        dataset, table = row.dataset.dataset, row.table.name
        if (row.dataset, table) not in portions:
            names = record.names_of([dataset.name, dataset.link])
            is_hidden = results[row.dataset].name != dataset.name
            label = _label(row.dataset, results[row.dataset]) if is_hidden or not table else table
            if not is_hidden and table != dataset.table:  # It is in a dump or a workbook, and may be live elsewhere.
                label = f"{table} ({_label(row.dataset, results[row.dataset])})"
            name = str(dataset.name) + f"/{table}" * (table != dataset.table)
            about = record.on(names), record.retention_of(names), record.holds_on(names)
            portions[row.dataset, table] = Portion(label, name, *about)
        portion = portions[row.dataset, table]
        (portion.doubted if row.doubt else portion.own).append(row)
    # The person's own row comes first, and then what is below it.
    return sorted(portions.values(), key=lambda own: not any(row.is_the_persons for row in own.own))


def _gaps(stores: list[Searched], record: Record) -> Iterator[Gap]:
    for store in stores:
        if store.failure:
            label = (store.name.name if store.name else "") or store.given.partition("://")[0]
            yield Gap("unread", label.rstrip("/").rpartition("/")[2], store.given, store.failure)
        for dataset, result in store.results.items():
            label, name = _label(dataset, result), str(dataset.dataset.name)
            yield from (Gap("unread", label, name, ": ".join(own)) for own in summed(result.unread))
            if result.personal:
                yield Gap("cannot_tell", label, name, ", ".join(result.personal))
    listed = (own.dataset for store in stores for own in store.datasets)
    searched = record.names_of(name for own in listed for name in (own.name, own.link))
    for activity, names in record.beyond([str(store.name) for store in stores if store.name], searched):
        title = activity.group if activity.purpose or not activity.job else None
        yield Gap("not_searched", title or activity.name.rpartition("/")[2], activity.name, ", ".join(names))


def _label(dataset: Listed, result: Result) -> str:
    """Give a table's own name, or for files the folder at the top of their store."""
    if dataset.dataset.format != "files" and result.name == dataset.dataset.name and dataset.dataset.table:
        return dataset.dataset.table
    top, slash, _ = result.name.name.removeprefix(dataset.store.name).strip("/").partition("/")
    store = str(dataset.store).rstrip("/").rpartition("/")[2]
    return f"{store}/{top}" if slash or (top and "." not in top) else store


def as_text(answer: Answer, package: Path | None, review: Path) -> Iterator[str]:
    """Say what was written, without a key."""
    if answer.obstacle:
        yield f"{answer.request}: no package. {OBSTACLES[answer.obstacle]}"
    else:
        filled = [own for own in answer.portions if own.own]
        rows = counted(sum(len(own.own) for own in filled), "row")
        yield f"{answer.request}: {package} has {rows} from {counted(len(filled), 'table')}."
    if answer.gaps:
        yield f"  Not whole: {counted(len({own.name for own in answer.gaps}), 'place')} could not be searched in full."
    left_out = f"{counted(answer.to_review, 'row')} and {counted(answer.withheld, 'cell')} left out"
    yield f"  Review {review} first: {left_out}."
