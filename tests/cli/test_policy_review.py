"""Placeholders, aliases and overruled entries, through `policy check`."""

import json
import re

import pytest
import yaml

from tests.support.events import at, dataset, erase, rebuild, run, write_events

PEOPLE = dataset("people", tags={"subject_type": "customer"})
DELTA = dataset("lake", storage={"storageLayer": "delta"})


@pytest.mark.parametrize(
    ("word", "events"),
    [
        ("WHOSE_DATA", rebuild("copy", 0, "people")),
        ("PURPOSE", run("load", 0, writes=[PEOPLE])),
        ("BASIS", run("load", 0, writes=[PEOPLE], purpose=("crm", "because"))),
        ("RIGHT_NAME", [*run("load", 0, writes=[PEOPLE]), *erase("R", 1, "peopel"), *erase("S", 2, "pople")]),
        ("DURATION", [*run("load", 0, writes=[DELTA]), *erase("R", 1, "lake")]),
    ],
)
def test_a_placeholder_pasted_unchanged_changes_nothing_and_is_named(command, tmp_path, word, events):
    path, policy = write_events(tmp_path / "events.ndjson", events), tmp_path / "policy.yaml"

    def result(*options):
        return json.loads(command("check", path, "--now", at(100), "--format", "json", *options)[1])

    before = result()
    fixes = [alert["fix"] for alert in before["alerts"]]
    fixes += [step["policy"] for erasure in before["erasures"] for step in erasure["steps"] if step["policy"]]
    policy.write_text(next(fix for fix in reversed(fixes) if word in fix))
    assert result("--policy", policy) == before
    code, out, _ = command("policy", "check", policy)
    assert (code, f"line 2: {word} is a placeholder" in out) == (1, True)


def test_a_placeholder_does_not_vouch_for_a_mistyped_name(command, tmp_path):
    path = write_events(tmp_path / "events.ndjson", erase("R", 1, "peopel"))
    (policy := tmp_path / "policy.yaml").write_text("datasets: {wh/peopel: {tags: {subject_type: WHOSE_DATA}}}")
    assert "unknown_dataset" in command("check", path, "--policy", policy, "--format", "json")[1]


@pytest.fixture
def check(command, tmp_path):
    link = {"identifiers": [{"namespace": "wh", "name": "shop.public.linked", "type": "TABLE"}]}
    names = [
        *(f"postgres://{host}:5432/shop.orders" for host in ("db", "db.internal", "staging")),
        *("s3://lake/orders", "s3://lake.backup/orders", "s3://lake/Orders"),
        *("wh/Leads", "wh/leads", "wh/public.users", "wh/shop.public.users", "wh/x.t", "wh/a.x.t", "wh/b.x.t"),
        dataset("public.linked", symlinks=link),
    ]
    events, policy = write_events(tmp_path / "events.ndjson", run("read", 0, names)), tmp_path / "policy.yaml"

    def checked(text):
        policy.write_text(text)
        return command("policy", "check", policy, "--from", events)[:2]

    return checked


def test_look_alikes_are_suggested_until_they_are_joined(check):
    code, out = check("")
    suggested = re.search(r"aliases:\n(  .*\n)+", out)[0]
    assert yaml.safe_load(suggested)["aliases"] == {
        "postgres://db:5432": "postgres://db.internal:5432",
        "wh/Leads": "wh/leads",
        "wh/public.users": "wh/shop.public.users",
    }
    assert code == 0
    code, out = check(suggested)
    assert (code, "look alike" in out) == (0, False)


ALIASES = """\
aliases:
  postgres://bd:5432: postgres://db.internal:5432
  postgres://db:5432: postgres://db.intrenal:5432
  wh/a: wh/all
  wh/b: wh/all
  s3://lake/ord: s3://lake/orders
datasets:
  wh/all.x.t: {hold: tax law}
"""


def test_an_alias_that_joins_nothing_is_named(check):
    code, out = check(ALIASES)
    assert (code, "Remarks: 3." in out) == (1, True)
    assert re.findall(r"line (\d): this alias joins nothing: '(.*)'", out) == [
        ("2", "postgres://bd:5432"),
        ("3", "postgres://db.intrenal:5432"),
        ("6", "s3://lake/ord"),
    ]


def test_an_exception_below_its_glob_is_named(check):
    glob, exception = '  "wh/*": {tags: {subject_type: none}}\n', "  wh/leads: {tags: {subject_type: lead}}\n"
    assert check(f"datasets:\n{exception}{glob}")[0] == 0
    code, out = check(f"datasets:\n{glob}{exception}")
    assert (code, "line 3: an earlier entry also gives `tags`" in out) == (1, True)
