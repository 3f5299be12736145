"""The least search that can tell what a store shows: for one address, and for one customer's number."""

import re
from contextlib import closing
from pathlib import Path

from lineagewatch_emit import search
from lineagewatch_emit.matching import Matcher, is_tied, keys_in
from lineagewatch_emit.stores import StoreOptions, open_store
from lineagewatch_emit.stores.base import Batch, Text
from tests.support.programs import ROOT

ANN = "ann@example.org"
BOTH = {"address in rows", "number in rows"}
MATCHER = Matcher([*keys_in(ANN, "address", "email"), *keys_in("7", "number", "customer_id")])


def seen_in(dataset):
    """Each `address` or `number` with its place, and the reason for each thing that was not read."""
    seen = set()
    for part in dataset.parts():
        for content in part.read(None):
            if isinstance(content, Batch):
                table = content.table or dataset.table
                tied = {
                    name: ["customer_id"] for name in content.rows.schema.names if is_tied("customer_id", name, table)
                }
                matches = MATCHER.match(content.rows, tied)
            elif isinstance(content, Text):
                matches = MATCHER.match_text(content.chunks)
            else:
                assert "ann" not in f"{content.what} {content.reason}".replace("cannot", "")
                seen.add(f"unread: {content.reason}")
                continue
            seen |= {f"{match.request} in {content.place or part.place}" for match in matches}
    return seen


def seen(given, **options):
    """What each dataset shows, by the part of its name that follows the store's."""
    with closing(open_store(str(given), StoreOptions(**options))) as store:
        return {own.name.name.removeprefix(store.name.name).lstrip("/."): seen_in(own) for own in store.datasets()}


def places(given):
    """Search for the address, and give each table that has it with the kind of place."""
    found = search(given, requests={"DSR-1": ANN})["requests"][0]["places"]
    return {(own["dataset"].rpartition(".")[2], own["place"]) for own in found}


def write(path, content=b"x"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def recipes(heading):
    """The code under one heading of the manual's page on removing a person."""
    section = (ROOT / "docs/tasks/remove-a-person.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
