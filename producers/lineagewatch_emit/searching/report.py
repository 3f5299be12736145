"""Says what a search found, to people and to programs, and gives an erase script its parameters."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lineagewatch_emit.matching import Kind
from lineagewatch_emit.searching.budget import as_size
from lineagewatch_emit.searching.journal import summed
from lineagewatch_emit.searching.keyring import Entry, Held, Keyring
from lineagewatch_emit.searching.run import Outcome
from lineagewatch_emit.values import PLACES, counted

Report = dict[str, Any]

_KINDS = {
    "address": "addresses",
    "phone": "phone numbers",
    "iban": "IBANs",
    "card": "card numbers",
    "hashed_address": "hashed addresses",
}
_STATES = {
    "shared": "not sought: somebody else's row has it too",
    "undecided": "undecided: one of several rows with the same address or phone",
    "dropped": "not sought: dropped",
}
_DOUBTED = "doubted: its row now looks like somebody else's"


def report_of(outcome: Outcome) -> Report:
    """Return the outcome as `--format json` prints it, without any person's key."""
    results = [result for store in outcome.stores for result in store.results.values()]
    results.sort(key=lambda result: result.name)
    places = defaultdict(list)
    for dataset, result in ((str(result.name), result) for result in results):
        for found in result.found:
            place = {"dataset": dataset, "place": found.place, "columns": sorted(filter(None, found.columns))}
            places[found.request].append(place | {"form": found.form, "count": found.count})
    return {
        "stores": [
            {"store": store.given, "datasets": len(store.results), "failed": store.failure} for store in outcome.stores
        ],
        "requests": [
            {
                "id": entry.id,
                "found": entry.found,
                "keys": len(entry.sought()),
                "undecided": _positions(entry, "undecided"),
                "doubted": [at for at, held in enumerate(entry.keys, 1) if held.doubted and held.is_sought],
                "places": places[entry.id],
            }
            for entry in outcome.requests
        ],
        "unread": [{"dataset": str(own.name), **unread._asdict()} for own in results for unread in summed(own.unread)],
        "cannot_tell": [{"dataset": str(own.name), "columns": own.personal} for own in results if own.personal],
        "inventory": [{"dataset": str(own.name), **one._asdict()} for own in results for one in own.sample or ()],
        "only_sampled": outcome.only_sampled,
        "forgotten": outcome.forgotten,
        "sent": outcome.sent,
    }


def problems_in(report: Report) -> list[str]:
    """Say why a search is not whole."""
    problems = [f"{store['store']}: {store['failed']}" for store in report["stores"] if store["failed"]]
    problems += [f"{unread['dataset']}: {unread['what']}: {unread['reason']}" for unread in report["unread"]]
    return problems + ["the results were not sent"] * (report["sent"] is False)


def as_text(report: Report) -> Iterator[str]:
    datasets = sum(store["datasets"] for store in report["stores"])
    stores = sum(not store["failed"] for store in report["stores"])
    people = len(report["requests"])
    extent = f"{counted(datasets, 'dataset')} in {counted(stores, 'store')}"
    if report["only_sampled"]:
        yield f"Sampled {extent}. Nobody was sought, since no keyring here has a request: give them with --requests."
        yield from _inventory(report["inventory"])
    else:
        yield f"Searched {extent} for {counted(people, 'request')}."
    for request in (own for own in report["requests"] if own["places"]):
        yield f"\n{request['id']} is in {counted(len({own['dataset'] for own in request['places']}), 'dataset')}:"
        yield from _table([("Dataset", "Place", "Columns", "Form", "Count"), *map(_row, request["places"])])
    # Where no store could be opened, nothing shows that somebody is gone, or that a key is mistyped.
    absent = [own for own in report["requests"] if stores and not own["places"]]
    is_whole = not report["unread"] and stores == len(report["stores"])
    where = "these stores" if is_whole else "what could be read"
    yield from section(f"No longer in {where}:", [own["id"] for own in absent if own["found"]])
    yield from section(
        "Never found. Check the key, and correct it with `lineagewatch-emit keyring mend ID [--requests FILE]`:",
        [own["id"] for own in absent if not own["found"]],
    )
    yield from section(
        "Several rows have the same address or phone. Say which are meant with `lineagewatch-emit keyring decide`:",
        [f"{own['id']}, keys {_listed(own['undecided'])}" for own in report["requests"] if own["undecided"]],
    )
    yield from section(
        "A number's row now looks like somebody else's. If the number was given out again, drop it with "
        "`lineagewatch-emit keyring decide`:",
        [f"{own['id']}, key {_listed(own['doubted'])}" for own in report["requests"] if own["doubted"]],
    )
    yield from section(
        "These look personal, and have no column in which a key could be, so the search cannot tell:",
        [f"{own['dataset']}: {_listed(own['columns'])}" for own in report["cannot_tell"]],
    )
    yield from section("Not searched, so anybody may be there:", problems_in(report | {"sent": None}))
    yield from section("No longer watched, and their keys are forgotten:", report["forgotten"])
    if report["sent"] is None:
        yield "\nNo monitor was told, since no transport is set in openlineage.yml or OPENLINEAGE__*."


def _inventory(holdings: list[Report]) -> Iterator[str]:
    datasets = counted(len({own["dataset"] for own in holdings}), "dataset")
    yield f"\nPersonal values are in {datasets}:" if holdings else "\nNo sample has personal values."
    rows = [(own["dataset"], own["column"], _KINDS[own["kind"]], own["share"]) for own in holdings]
    yield from _table([("Dataset", "Column", "Kind", "Share"), *rows]) if rows else ()


def sizes_as_text(sizes: Report) -> Iterator[str]:
    """Word what a dry run found."""
    datasets, budget = sizes["datasets"], sizes["budget"]
    rows = [(own["dataset"], own["format"], as_size(own["bytes"]) if own["bytes"] else "?") for own in datasets]
    yield from _table([("Dataset", "Format", "Size"), *rows])
    yield f"\nA search would read {counted(len(datasets), 'dataset')}, of {as_size(sizes['bytes'])}."
    if unknown := sum(not own["bytes"] for own in datasets):
        yield f"That leaves out {unknown:,} for which the store gives no size."
    if budget is not None:
        yield f"That is {'more than' if sizes['bytes'] > budget else 'within'} the budget of {as_size(budget)}."
    yield from section("Not to be read:", [": ".join(own.values()) for own in sizes["unread"]])


def keyring_as_text(keyring: Keyring) -> Iterator[str]:
    places = defaultdict(set)
    for datasets in keyring.contents.places.values():
        for name, request in ((name, own.request) for name, found in datasets.items() for own in found):
            places[request].add(name)
    rows = [("Request", "Keys", "Last search")]
    for entry in keyring.contents.entries.values():
        state = f"in {counted(len(places[entry.id]), 'dataset')}" if entry.found else "never found"
        state = f"nowhere since {entry.absent_since:%Y-%m-%d}" if entry.absent_since else state
        state += ", undecided" * bool(entry.ambiguous())
        rows.append((entry.id, str(len(entry.sought())), "forgotten" if entry.forgotten else state))
    yield from _table(rows)


def keys_as_text(entry: Entry) -> Iterator[str]:
    rows = [(str(at), Kind[held.kind].value, _state(held)) for at, held in enumerate(entry.keys, 1)]
    yield from _table([("Key", "Kind", "State"), *rows])


def export_of(keyring: Keyring, entry: Entry) -> Report:
    """Give a request's keys, and for each place those that were found there. Doubted ones are in no place."""

    def key(position: int, held: Held) -> Report:
        numbering = keyring.contents.numberings.get(held.heading)
        source = {"dataset": numbering.dataset, "columns": numbering.key} if numbering else {}
        state = "doubted" if held.doubted and held.is_sought else held.state
        return {"key": position, "state": state, "kind": Kind[held.kind].value, "value": held.text, **source}

    keys = [key(position, held) for position, held in enumerate(entry.keys, 1)]
    certain = {own["key"]: own["value"] for own in keys if own["state"] in ("given", "learned")}
    places = [
        {"dataset": dataset, "place": found.place, "column": column or None, "form": found.form, "values": values}
        for dataset, found in keyring.places_of(entry)
        for column, positions in found.columns.items()
        if (values := list({certain[at]: None for at in positions if at in certain}))
    ]
    return {"request": entry.id, "keys": keys, "places": places}


def _state(held: Held) -> str:
    return _DOUBTED if held.doubted and held.is_sought else _STATES.get(held.state, held.state)


def _positions(entry: Entry, state: str) -> list[int]:
    return [at for at, held in enumerate(entry.keys, 1) if held.state == state]


def _row(place: Report) -> tuple[str, ...]:
    return place["dataset"], PLACES[place["place"]], _listed(place["columns"]), place["form"], f"{place['count']:,}"


def _listed(items: list[object]) -> str:
    return ", ".join(map(str, items))


def section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"\n{title}"
        yield from (f"  {_printable(line)}" for line in lines)


def _table(rows: list[Any]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield _printable("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip()


def _printable(text: str) -> str:
    """A table's name must not move the cursor."""
    return "".join(char if char.isprintable() else "?" for char in text)
