"""Every policy line that an alert offers loads, takes nothing away, and ends the alert or its step."""

import json
import re
from contextlib import suppress

import pytest
import yaml

from lineagewatch.common.times import parse_time
from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.events.envelope import Rejected
from lineagewatch.policy.load import parse_policy
from lineagewatch.policy.model import PLACEHOLDERS, Policy
from lineagewatch.queries.policy.simulate import simulate
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from tests.rules.test_scenarios import SCENARIOS
from tests.support.events import dataset, erase, facts_of, judged, micros, parent, rebuild, run

FILLED = dict.fromkeys(PLACEHOLDERS, "something") | {"WHOSE_DATA": "customer", "BASIS": "contract"}
PERSONAL = {"subject_type": "customer"}


def offered(alert):
    """Return the policy lines of a fix, with the placeholders filled in as somebody would for whom they are true."""
    lines = "\n".join(re.findall(r"(?m)^(?:\w+:|  \".*)$", alert.fix))
    filled = FILLED | {"DURATION": "900d" if alert.kind == "silent_job" or "retention:" in lines else "1s"}
    filled["RIGHT_NAME"] = "wh/right"
    return re.sub(rf"\b({'|'.join(filled)})\b", lambda word: filled[word[0]], lines)


def pasted(policy, lines):
    """Do as the fix says. YAML would hide a name that the lines have twice, so they must load alone too."""
    parse_policy(lines)
    new = yaml.safe_load(lines)
    sections = {
        name: entries | {key: old for key, old in policy.get(name, {}).items() if key not in entries}
        for name, entries in new.items()
    }
    return parse_policy(yaml.safe_dump(policy | sections, sort_keys=False))


def check_offers(store, policy, now):
    """Return how many alerts offered lines."""

    def judge(policy):
        (engine := Engine(store, policy)).evaluate(now)
        return engine.peek()

    before = judge(Policy.model_validate(policy))
    offers = [(alert, lines) for alert in before.alerts() if (lines := offered(alert))]
    for alert, lines in offers:
        after = judge(pasted(policy, lines))
        left = next((one for one in after.alerts() if one.fingerprint == alert.fingerprint), None)
        if left and alert.erasure:  # Its other steps remain.
            done = {step.policy for step in alert.erasure.steps if step.policy}
            assert done.isdisjoint(step.policy for step in left.erasure.steps), (lines, left.action)
        else:
            assert left is None, (lines, left.summary)
        for name in before.graph.datasets():
            old, new = (view.profiles[name].settings for view in (before, after))
            kept = {key for key, value in new if value is not None} | set(new.tags or ()) | {"subject_type", "pii"}
            assert {key for key, value in old if value is not None} | set(old.tags or ()) <= kept, lines
    return len(offers)


def test_over_all_scenarios(tmp_path):
    offers = 0
    for path in SCENARIOS:
        case, facts = json.loads(path.read_text()), []
        for event in case["events"]:
            with suppress(Rejected):
                facts += facts_of([event])
        with Store(tmp_path / path.stem, durable=False) as store:
            policy = case.get("policy", {})
            store.fold_by(Policy.model_validate(policy).fold)
            apply_facts(store, facts)
            offers += check_offers(store, policy, parse_time(case["now"]))
    assert offers > 100


@pytest.mark.parametrize("key", ["wh/{}", "wh/{}*"])
def test_where_the_policy_has_entries_already(key):
    sources = [f"src{number}" for number in range(5)]
    events = run("ads", 1, sources, ["out"], purpose=("ads", "consent")) + run("load", 1, ["out"], ["kept", "denied"])
    events += rebuild("kept", 2, "out")
    tagged = {name: {"tags": PERSONAL | {"residency": "eu"}, "purposes": [name], "expires": "7d"} for name in sources}
    tagged["out"] = {"tags": {"domain": ["crm", "ads"]}, "owner": "crm", "hold": "case 7: 'a', \"b\""}
    tagged["kept"] = {"tags": PERSONAL | {"retention": "contract end", "residency": "us"}}
    policy = {
        "enforce": ["residency", "retention"],
        "datasets": {key.format(name): entry for name, entry in tagged.items()},
        "jobs": {"etl/load": {"owner": "crm", "expect_every": "1h", "transfers": [{"country": "ch"}]}},
    }
    with judged(events, policy) as engine:
        assert {"forbidden_flow", "retention_exceeded", "silent_job"} < {one.kind for one in engine.peek().alerts()}
        assert check_offers(engine.store, policy, engine.now) >= 7


@pytest.mark.parametrize("key", ["wh/copy", "wh/co*"])
def test_a_steps_line_keeps_what_the_policy_says_of_its_dataset(key):
    events = [*run("fill", 1, ["people"], ["copy"]), *erase("R", 2, "people"), *run("fill", 3, ["people"], ["copy"])]
    policy = {"datasets": {key: {"tags": {"domain": "crm"}, "owner": "crm"}}}
    with judged(events, policy) as engine:
        [step] = (one for one in engine.view().erasures.report("R").steps if one.policy)
        assert step.policy.startswith("# At the top") and step.policy.splitlines()[-1].strip() in step.advice
        view = engine.peek()
        with judged([]) as empty:
            simulated = simulate(empty.peek(), view).would_fire
        for [alert] in ([one for one in alerts if one.erasure] for alerts in (view.alerts(), simulated)):
            assert step in alert.erasure.steps and step.advice in alert.action
        engine.set_policy(pasted(policy, step.policy))
        engine.evaluate(engine.now)
        settings = engine.view().profiles["wh/copy"].settings
        assert (settings.tags, settings.owner) == ({"domain": ("crm",)}, "crm")
        assert engine.view().erasures.report("R").status == "complete"


def test_the_lines_follow_a_change_of_the_policy():
    with judged(rebuild("a", 1, dataset("src", tags={"pii": "false"}))) as engine:
        active = ActiveAlerts(engine)
        engine.set_policy(Policy(datasets={"wh/a": {"tags": {"domain": "crm"}, "expires": "7d"}}))
        active.refresh(micros(100))
        [alert] = active.alerts()
    assert alert.fix.endswith('  "wh/a": {tags: {domain: crm, subject_type: WHOSE_DATA}, expires: 7d}')


@pytest.mark.parametrize(("then", "reason"), [(None, "dropped"), (("billing", "habit"), "legal_basis")])
def test_the_remedy_for_an_inherited_purpose_names_the_job_that_gave_it(then, reason):
    events = []
    for hour, purpose in ((1, ("billing", "contract")), (2, then)):
        events += run("dag", hour, id=f"dag-{hour}", purpose=purpose)
        events += run("task", hour, [dataset("src", tags=PERSONAL)], run_facets=parent("dag", f"dag-{hour}"))
    with judged(events) as engine:
        [alert] = (one for one in engine.peek().alerts() if one.subject == "etl/task")
    assert alert.reason == reason and "etl/dag" in alert.action
