"""What a search samples, with requests and without."""

import gzip
import hashlib
import json
import zipfile
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest

from lineagewatch_emit import TableError, search
from lineagewatch_emit.cli import main
from lineagewatch_emit.stores.base import Batch, Unread
from ops.bench.inventory import NEAR_MISSES, PERSONAL
from tests.producers.searching.memory import results
from tests.producers.support import emit
from tests.support.events import viewed

PEOPLE = [f"person{number}@example.org" for number in range(40)]
# What a sample cannot tell, as docs/tasks/search-stores.md lists it.
MISTAKEN = {
    "national phones, not named so",
    "hashes of strangers, not named so",
    "vouchers made like cards",
    "departments' addresses",
}


def column(db, table, name, values):
    db.put(table, "rows", [Batch(pa.record_batch({name: values}))])


def inventory(*stores, **options):
    held = search(stores or "db", **options)["inventory"]
    return {(own["dataset"].rpartition("/")[2], own["column"], own["kind"]): own["share"] for own in held}


def test_each_kind_is_told_from_its_near_misses(db):
    random, right = Random(1), set()
    for number, made in enumerate(own for own in PERSONAL + NEAR_MISSES if own.what not in MISTAKEN):
        for name in made.names.split():
            rows = 1000 if "1 of 200" in made.what else 60
            column(db, table := f"t{number}_{name}", name, [made.make(random, row) for row in range(rows)])
            right |= {(table, name, made.kind)} if made.kind else set()

    assert set(inventory()) == right


def test_without_requests_it_needs_no_secret_and_keeps_no_value(db, news, monkeypatch, capsys):
    monkeypatch.delenv("LINEAGEWATCH_KEYRING_SECRET")
    column(db, "leads", "email", PEOPLE)
    column(db, "pivot", PEOPLE[0], PEOPLE)
    column(db, f"users/{PEOPLE[1]}", "day", ["Monday"])

    assert emit("search", "db") == 0

    events, printed = news(), capsys.readouterr().out
    assert [(kind, facet["sampleOnly"]) for kind, _, facet in events] == [("search", True)] * 3 + [("sweep", True)]
    assert results(events)["leads"]["sample"] == [{"column": "email", "kind": "address", "share": "most"}]
    assert "Nobody was sought" in printed
    assert "memory://db/leads  email   addresses  most" in printed
    assert "person" not in json.dumps(events) + printed
    assert not [file for file in Path("spool").iterdir() if file.suffix == ".cache" or file.name == "keyring"]
    search("db")
    assert [kind for kind, *_ in news()] == ["sweep"]


def test_a_search_for_somebody_samples_too_and_names_no_column_after_a_key(db, news):
    column(db, "leads", "email", PEOPLE)
    column(db, "pivot", "CUS-1042", PEOPLE)

    assert inventory(requests={"DSR-1": "CUS-1042"}) == {
        ("leads", "email", "address"): "most",
        ("pivot", "", "address"): "most",
    }
    assert not any("sampleOnly" in facet for *_, facet in news())


def test_once_everybody_is_forgotten_it_only_samples(db, news):
    column(db, "leads", "email", PEOPLE)
    search("db", requests={"DSR-1": PEOPLE[0]})
    main(["keyring", "forget", "DSR-1"])
    news()

    assert search("db")["only_sampled"]
    assert [(kind, "sampleOnly" in own) for kind, _, own in news()] == [
        ("roster", False),
        ("search", True),
        ("sweep", True),
    ]


def test_a_digest_is_a_hashed_address_once_an_address_elsewhere_shows_it(estate):
    column(estate("ads"), "audience", "key", [hashlib.sha256(own.encode()).digest() for own in PEOPLE])
    options = {"requests": {"DSR-1": "nobody@example.org"}}
    assert inventory("ads", **options) == {}

    column(estate("db"), "leads", "email", [own.title() for own in PEOPLE])
    assert ("audience", "key", "hashed_address") in inventory("ads", "db", **options)


def test_a_share_is_steady_and_a_masked_column_is_clean(db):
    def share(count):
        column(db, "notes", "body", PEOPLE[:count] + ["Thanks"] * (40 - count))
        return inventory().get(("notes", "body", "address"))

    counts = [2, 3, 5, 1, 0, 21, 19, 8]
    assert list(map(share, counts)) == [None, "few", "few", "few", None, "most", "most", "some"]
    column(db, "notes", "body", ["gone@example.org"] * 40)
    assert inventory() == {}


def test_fields_within_columns_are_sampled(db):
    column(db, "orders", "buyer", [{"age": 7, "phones": [f"030 9018{number:04}"]} for number in range(5)])
    db.put(
        "events",
        "rows",
        [Batch(pa.record_batch({"tags": pa.array([[(own, 1)] for own in PEOPLE], pa.map_(pa.string(), pa.int8()))}))],
    )

    assert set(inventory()) == {("orders", "buyer", "phone"), ("events", "tags", "address")}


def test_texts_and_the_later_tables_of_dumps_and_archives_are_sampled():
    Path("lake").mkdir()
    numbers, people = "".join(f"{number}\n" for number in range(100_000)), "\n".join(PEOPLE)
    dump = f"COPY a (n) FROM stdin;\n{numbers}\\.\n\n-- b\nCOPY b (login) FROM stdin;\n{people}\n\\.\n"
    Path("lake/shop.sql.gz").write_bytes(gzip.compress(f"-- PostgreSQL database dump\n{dump}".encode()))
    Path("lake/mailer.txt").write_text("".join(f"sent to {own} today\n" for own in PEOPLE), "utf-16")
    with zipfile.ZipFile("lake/export.zip", "w") as archive:
        archive.writestr("a.txt", numbers)
        archive.writestr("b.csv", f"email\n{people}\n")

    assert sorted(name for _, name, _ in inventory("lake")) == ["", "email", "login"]


def test_an_empty_partition_is_passed_over(db):
    db.table("topic", "email", [(own,) for own in PEOPLE])
    db.fill("topic", "email", [], part="rows2")

    assert inventory() == {("topic", "email", "address"): "most"}


def test_what_cannot_be_read_has_no_sample(db, news):
    db.put("locked", "rows", [Unread("the table", "permission denied")])

    with pytest.raises(TableError, match="permission denied"):
        search("db")

    assert "sample" not in results(news())["locked"]


def test_the_monitor_alerts_until_the_table_is_gone(db, sent):
    def alerts():
        search("db")
        with viewed(sent(), now=10**6) as view:
            return [(alert.subject, alert.reason) for alert in view.alerts()]

    column(db, "leads", "email", PEOPLE)
    assert alerts() == [("memory://db/leads", "not_in_lineage")]
    del db.tables["leads"]
    assert alerts() == []
