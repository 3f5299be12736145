"""Whom to erase again after a restore, by a real register and a real keyring."""

import json
import stat
from pathlib import Path

import pytest

from lineagewatch.events.facts import ErasureCommand
from lineagewatch_emit import search
from lineagewatch_emit.cli import main
from tests.producers.support import emit
from tests.reports.support import data, snapshot_of
from tests.support.events import at, erase, micros, run


@pytest.fixture(scope="module")
def register():
    def said(action, request, **more):
        return ErasureCommand(micros(60), action, request, "dpo", "why", **more)

    events = [*run("load", 0, [], ["people"]), *erase("open-1", 56, "mistyped")]
    for request, hour in {"before-1": 1, "after-1": 50, "forgotten-1": 50, "unsought-1": 50, "held-1": 50}.items():
        events += erase(request, hour, "people")
    commands = [
        *(said("open", own, requested_at=micros(55)) for own in ("open-1", "new-1", "refused-1", "withdrawn-1")),
        said("open", "access-1", requested_at=micros(55), kind="access"),
        said("refuse", "refused-1"),
        said("withdraw", "withdrawn-1"),
        said("hold", "held-1", until=micros(900)),
    ]
    with snapshot_of(events, {}, commands=commands) as snapshot:
        return data("requests", snapshot)


def restored(register, day, *options):
    Path("register.json").write_text(json.dumps(register))
    return emit("keyring", "restored", day, "--register", "register.json", *options)


def test_those_erased_since_the_backup_are_listed_and_their_keys_go_only_into_the_file(db, register, capsys):
    names = ("before", "after", "forgotten", "held", "open", "refused", "withdrawn", "access", "stray", "new")
    db.table("customers", "id email", [(number, f"{own}@example.org") for number, own in enumerate(names, 1)], "id")
    search("db", requests={f"{own}-1": f"{own}@example.org" for own in names})
    main(["keyring", "forget", "forgotten-1"])
    capsys.readouterr()

    assert restored(register, at(50)[:10], "--out", "again.json") == 1
    said, day = capsys.readouterr().out, at(50)[:10]
    assert [[line.strip() for line in part.splitlines()[1:]] for part in said.split("\n\n")[1:-1]] == [
        [f"after-1: complete on {day}", "open-1: open"],
        [f"forgotten-1: complete on {day}"],
        [f"unsought-1: complete on {day}"],
        ["held-1"],
        ["new-1"],
        ["stray-1"],
    ]
    assert "@" not in said and stat.S_IMODE(Path("again.json").stat().st_mode) == 0o600
    written = json.loads(Path("again.json").read_text())
    assert {own["request"]: [key["value"] for key in own["keys"]] for own in written["requests"]} == {
        "after-1": ["after@example.org", "2"],
        "open-1": ["open@example.org", "5"],
    }
    assert written["without_keys"] == ["forgotten-1", "unsought-1"]


def test_the_ids_need_no_keyring_and_an_older_register_is_refused(register, capsys):
    assert restored(register, at(51)) == 1
    assert "may hold the people of 1 request" in capsys.readouterr().out
    assert restored(register, at(200)) == 2
    assert "before that backup: export it again" in capsys.readouterr().err
