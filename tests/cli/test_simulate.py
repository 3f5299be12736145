import json

import pytest
import yaml
from typer.testing import CliRunner

from lineagewatch.cli.main import app
from tests.support.events import at, erase, rebuild, run, write_inputs
from tests.web.support import USERS, site, token_of

EVENTS = [
    *rebuild("a", 1, "src", purpose=("fraud", "contract")),
    *run("ads", 2, ["a"], purpose=("ads", "consent")),
    *erase("R", 3, "src", purpose=("rights", "legal-obligation")),
]
OLD = {"datasets": {"wh/src": {"tags": {"pii": "true"}}}}
NEW = {"datasets": {"wh/src": {"tags": {"pii": "true"}, "purposes": "fraud"}, "wh/a": {"hold": "law", "ignore": True}}}


@pytest.fixture
def simulate(tmp_path):
    def invoke(new, *flags, **variables):
        (path := tmp_path / "new.yaml").write_text(yaml.safe_dump(new))
        return CliRunner().invoke(app, ["policy", "simulate", str(path), *flags], env=variables, catch_exceptions=False)

    return invoke


@pytest.fixture
def files(tmp_path):
    events, policy = write_inputs(tmp_path, EVENTS, OLD)
    return ["--from", str(events), "--policy", str(policy), "--now", at(100)]


def test_it_lists_alerts_and_verdicts_alike_from_files_and_for_a_monitors_viewer(simulate, files):
    done = simulate(NEW, *files, "--format", "json")
    found = json.loads(done.stdout)
    assert done.exit_code == 1
    assert [(alert["kind"], alert["subject"]) for alert in found["would_fire"]] == [("forbidden_flow", "etl/ads")]
    assert {alert["subject"] for alert in found["would_resolve"]} == {"wh/a", "R"}
    assert [(copy["dataset"], copy["state_before"], copy["state_after"]) for copy in found["verdicts"]] == [
        ("wh/a", "stale", "exempt")
    ]
    with site(EVENTS, OLD, users=USERS) as client:
        firing = client.monitor.alerts()
        asked = simulate(NEW, "--url", client.url, "--format", "json", LINEAGEWATCH_TOKEN=token_of("vera"))
        assert json.loads(asked.stdout) == found and client.monitor.alerts() == firing
        assert client.post("/api/v1/policy/simulation", json={}).status_code == 401


def test_the_text_says_what_would_change_or_that_nothing_would(simulate, files):
    text = simulate(NEW, *files).stdout
    assert "Alerts that would fire: 1" in text and "wh/src → wh/a" in text and "stale → exempt" in text
    same = simulate(OLD, *files)
    assert (same.exit_code, same.stdout) == (0, "No alert and no verdict would change.\n")


def test_another_fold_reads_the_files_again(simulate, files):
    found = json.loads(simulate(OLD | {"fold": {"datasets": ["wh/a*"]}}, *files, "--format", "json").stdout)
    assert [alert["subject"] for alert in found["would_resolve"]] == ["wh/a"]


@pytest.mark.parametrize(
    ("policy", "words"), [({"enforce": "all"}, "residency"), ({"fold": {"jobs": ["etl/a*"]}}, "--from")]
)
def test_a_monitor_says_why_it_cannot(policy, words):
    with site(EVENTS, OLD) as client:
        answer = client.post("/api/v1/policy/simulation", json=policy)
    assert answer.is_client_error and words in answer.json()["detail"]
