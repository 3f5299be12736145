"""One case for each rule, as whole files through `check`."""

import json
import random
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lineagewatch.cli.main import app

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.json"))


def check(case, events, folder):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    (folder / "events").write_text("\n".join(lines))
    (folder / "policy").write_text(json.dumps(case.get("policy", {})))
    flags = ["--policy", str(folder / "policy"), "--now", case["now"], "--format", "json"]
    done = CliRunner().invoke(app, ["check", str(folder / "events"), *flags], catch_exceptions=False)
    result = json.loads(done.stdout)
    assert done.exit_code == bool(result["alerts"])
    return result


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario_holds_in_any_order(path, tmp_path):
    case = json.loads(path.read_text())
    expected, result = case["expect"], check(case, case["events"], tmp_path)

    assert expected.get("events", {}).items() <= result["events"].items()
    for kind, alerts in expected.get("alerts", {}).items():
        found = [[one["subject"], one["reason"], one["severity"]] for one in result["alerts"] if one["kind"] == kind]
        assert sorted(found) == sorted(alerts)
    erasures = {erasure["id"]: erasure for erasure in result["erasures"]}
    assert erasures.keys() == expected.get("erasures", erasures).keys()
    for request, states in expected.get("erasures", {}).items():
        found = {one["dataset"]: one["state"] for one in erasures[request]["datasets"]}
        for name in {*found, *states}:
            allowed = states.get(name, "cleared")  # a state, a list of right ones, or "any"
            assert allowed == "any" or found.get(name) in ([allowed] if isinstance(allowed, str) else allowed), name
    for request, reasons in expected.get("reasons", {}).items():
        assert reasons.items() <= {one["dataset"]: one["reason"] for one in erasures[request]["datasets"]}.items()
    for request, deadline in expected.get("deadlines", {}).items():
        assert datetime.fromisoformat(erasures[request]["deadline"]) == datetime.fromisoformat(deadline)

    shuffled = random.Random(path.name).sample(case["events"] * 2, 2 * len(case["events"]))
    again = check(case, shuffled, tmp_path)
    assert (again["alerts"], again["erasures"]) == (result["alerts"], result["erasures"])
