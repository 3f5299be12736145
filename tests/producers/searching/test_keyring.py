import io
import json
import re
import shutil
from pathlib import Path

import pytest

from lineagewatch_emit import search
from lineagewatch_emit.cli import main
from lineagewatch_emit.searching.vault import KeyringError, Vault
from tests.producers.searching.memory import found, where
from tests.support.programs import ROOT

ANN = "ann@example.org"
KEYRING = Path("spool/keyring")


@pytest.fixture
def shop(db):
    db.table("customers", "id email", [(7, ANN), (8, "anne@example.org")], key="id")
    db.table("orders", "id buyer", [(5007, 7), (5008, 8)], "id", {"buyer": "customers.id"})
    return db


def roster(sent):
    facets = [event["dataset"]["facets"] for event in sent()]
    return [own["lineagewatch_roster"] for own in facets if "lineagewatch_roster" in own][-1]["requests"][0]


def test_its_files_are_private(shop):
    found(ann=ANN)

    assert {file.name: file.stat().st_mode & 0o777 for file in Path("spool").iterdir()} == {
        "keyring": 0o600,
        "keyring.cache": 0o600,
        "keyring.lock": 0o600,
    }


@pytest.mark.parametrize(
    ("mishap", "problem"),
    [
        (lambda patch: patch.delenv("LINEAGEWATCH_KEYRING_SECRET"), "LINEAGEWATCH_KEYRING_SECRET is not set"),
        (lambda patch: patch.setenv("LINEAGEWATCH_KEYRING_SECRET", "short"), "shorter than 16"),
        (lambda patch: patch.setenv("LINEAGEWATCH_KEYRING_SECRET", "another" * 4), "it is another secret"),
        (lambda _: KEYRING.write_bytes(KEYRING.read_bytes()[:-1]), "or the file is damaged"),
        (lambda _: KEYRING.write_bytes(b""), "is no keyring"),
        (lambda _: KEYRING.write_bytes(KEYRING.read_bytes().replace(b" 1\n", b" 2\n", 1)), "newer format"),
        (lambda _: KEYRING.unlink(), "is lost: restore it"),
    ],
)
def test_without_its_keys_nothing_is_searched_or_sent(shop, sent, monkeypatch, mishap, problem):
    found(ann=ANN)
    mishap(monkeypatch)
    before = sent(), KEYRING.exists() and KEYRING.read_bytes()

    with pytest.raises(KeyringError, match=problem):
        found(ann=ANN)

    assert (sent(), KEYRING.exists() and KEYRING.read_bytes()) == before


def test_a_keyring_that_is_named_must_be_there(shop):
    with pytest.raises(KeyringError, match="begin with `search --requests FILE`"):
        search("db", keyring="mistyped")


def test_one_command_at_a_time_holds_it(shop):
    found(ann=ANN)

    with Vault(None), pytest.raises(KeyringError, match="another command is using"):
        found()


def test_a_damaged_cache_costs_only_time(shop):
    first = found(ann=ANN)
    Path("spool/keyring.cache").write_bytes(b"damaged" * 1000)

    assert found() == first


def test_an_older_copy_of_it_does_not_take_the_caches_zeros(shop):
    found(ann=ANN)
    older = KEYRING.read_bytes()
    search("db", requests={"DSR-2": "typo@example.org"})
    KEYRING.write_bytes(older)

    assert "orders" in where(search("db", requests={"DSR-2": "anne@example.org"}), "DSR-2")


def test_mending_drops_what_a_wrong_key_taught(shop, sent):
    found(ann="anne@example.org")
    before = roster(sent)
    Path("right.csv").write_text(f"request_id,email\nDSR-1,{ANN}\n")

    main(["keyring", "mend", "dsr-1", "--requests", "right.csv"])
    found(ann="anne@example.org")
    main(["keyring", "export", "DSR-1", "--out", "keys.json"])

    exported = json.loads(Path("keys.json").read_text())
    assert [(own["dataset"], own["column"], own["values"]) for own in exported["places"]] == [
        ("memory://db/customers", "id", ["7"]),
        ("memory://db/customers", "email", [ANN]),
        ("memory://db/orders", "id", ["5007"]),
        ("memory://db/orders", "buyer", ["7"]),
    ]
    assert Path("keys.json").stat().st_mode & 0o777 == 0o600
    assert roster(sent)["keySet"] != before["keySet"]


def test_a_typed_address_is_searched_and_mended_without_a_file(shop, sent, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"anne@exmaple.org\n{ANN}\n{ANN}\n"))

    with pytest.raises(SystemExit, match="0"):
        main(["search", "--person", "DSR-1", "--person", "DSR-2=anne@example.org", "db"])
    assert re.search(r"DSR-2 is in 2 datasets.*Never found.*DSR-1", capsys.readouterr().out, re.DOTALL)

    main(["keyring", "mend", "DSR-1"])
    assert "orders" in where(search("db"), "DSR-1")
    with pytest.raises(SystemExit, match="2"):
        main(["keyring", "mend", "DSR-1"])
    assert "example.org" not in str([capsys.readouterr(), sent()])


@pytest.mark.parametrize(
    ("person", "problem"),
    [
        (ANN, "takes ID=ADDRESS, has an address as its request id"),
        ("DSR-1=Ann Example", "is no address, phone or IBAN"),
        ("DSR-1=7", "a number needs --requests"),
        ("DSR-1=", "is blank"),
    ],
)
def test_a_typed_person_who_cannot_be_sought_is_refused_and_not_repeated(shop, capsys, person, problem):
    with pytest.raises(SystemExit, match="2"):
        main(["search", "--person", person, "db"])

    assert problem in (said := capsys.readouterr().err)
    assert "ann" not in said.lower()
    assert not KEYRING.exists()


def test_forgetting_leaves_no_key_and_tells_the_monitor(shop, sent, capsys):
    found(ann=ANN)
    main(["keyring", "list"])
    main(["keyring", "list", "DSR-1"])
    assert capsys.readouterr().out.splitlines() == [
        "  Request  Keys  Last search",
        "  DSR-1    3     in 2 datasets",
        "  Key  Kind        State",
        "  1    an address  given",
        "  2    a number    learned",
        "  3    a number    learned",
    ]

    main(["keyring", "forget", "DSR-1"])

    assert search("db")["requests"] == [] and roster(sent)["forgotten"]
    with Vault(None) as vault:
        assert ANN.encode() not in vault.content and b"5007" not in vault.content


def test_an_address_in_the_place_of_an_id_is_not_repeated(shop, capsys):
    found(ann=ANN)

    with pytest.raises(SystemExit):
        main(["keyring", "forget", ANN])

    assert "no such request" in (said := capsys.readouterr().err) and ANN not in said


def test_a_keyring_of_format_1_opens_with_its_keys_and_ties(db):
    shutil.copy(ROOT / "tests/upgrade/samples/keyring-1", "keyring")
    db.table("orders_2025", "id buyer", [(1, 7)])
    db.table("notes", "body", [(f"Call 0170 1230007, or write to {ANN}",)])

    report = search("db", keyring="keyring")

    assert where(report) == {"orders_2025": "buyer", "notes": "body"} and len(report["requests"][0]["places"]) == 3
