"""`--dry-run` tells what would be read, and a budget leaves the rest unread."""

import json
from pathlib import Path

import pytest

from lineagewatch_emit import TableError, search
from lineagewatch_emit.searching.budget import Budget
from lineagewatch_emit.stores.base import Batch, Text
from tests.producers.searching.memory import batch, results
from tests.producers.stores.seeking import ANN, write
from tests.producers.support import emit


@pytest.fixture
def files():
    for name in "abc":
        write(f"files/{name}.csv", f"note\nto {ANN}\n".ljust(1000, "x"))
    Path("requests.csv").write_text(f"request_id,email\nDSR-1,{ANN}\n")


def test_a_dry_run_lists_sizes_and_needs_no_keyring_and_sends_nothing(files, sent, capsys, monkeypatch):
    monkeypatch.delenv("LINEAGEWATCH_KEYRING_SECRET")
    options = ["--budget", "2kB", "--requests", "requests.csv", "--keyring", "keys"]
    assert emit("search", "files", "--dry-run", *options) == 0
    said = capsys.readouterr().out
    assert "a.csv  files   1.0 kB" in said
    assert "would read 3 datasets, of 3.0 kB.\nThat is more than the budget of 2.0 kB." in said
    assert (sent(), Path("keys").exists()) == ([], False)


def test_a_dry_run_names_what_would_not_be_read(files, capsys):
    Path("stores.yaml").write_text("stores: [{store: files, exclude: [c.csv]}, 'mysql://me:secret@/']")
    assert emit("search", "--config", "stores.yaml", "--dry-run", "--format", "json") == 1
    sizes = json.loads(said := capsys.readouterr().out)
    assert (sizes["bytes"], [own["what"] for own in sizes["unread"]]) == (2000, ["all of it", "its listing"])
    assert "secret" not in said


def test_what_a_budget_leaves_is_unread_and_not_gone_and_the_next_search_goes_on(files, news):
    assert emit("search", "files", "--requests", "requests.csv") == 0
    news()
    for name in "abc":
        write(f"files/{name}.csv", "note\n".ljust(100_000, "x"))
    Path("stores.yaml").write_text("{stores: [files], budget: 600 kB}")  # a first look at each, and a reading
    assert emit("search", "--config", "stores.yaml", "--budget", "0") == 1
    left = results(news()).values()
    assert [(own["format"], "budget" in own["unread"][0]["reason"]) for own in left] == [("files", True)] * 3
    assert emit("search", "--config", "stores.yaml") == 0
    assert [(own["unread"], own["matches"]) for own in results(news()).values()] == [([], [])] * 3


@pytest.mark.parametrize("content", [lambda: Batch(batch("note", [["x" * 1000]])), lambda: Text(iter([b"x" * 1000]))])
def test_a_part_of_unknown_size_is_cut_off(db, content):
    taken = []
    db.put("notes", "all", lambda: (taken.append(n) or content() for n in range(100)))
    with pytest.raises(TableError, match="budget is spent"):
        search("db", requests={"DSR-1": ANN}, budget="10kB")
    assert len(taken) < 15


def test_sizes_are_read_as_people_write_them():
    assert [Budget(own).limit for own in (7, "1.5 TB", "2KiB", "3g")] == [7, 15 * 10**11, 2048, 3 * 10**9]
    for wrong in ("-1", "5 apples", ""):
        with pytest.raises(ValueError, match="not a size"):
            Budget(wrong)
