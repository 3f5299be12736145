"""The examples in the docs give what the docs say."""

import re

from lineagewatch.rules.base import RuleContext
from tests.rules.support import report
from tests.support.events import append, dataset, erase, judged, rebuild, run
from tests.support.programs import ROOT


def test_the_worked_timeline_ends_in_the_verdicts_of_its_table():
    archive = [dataset("archive", "OVERWRITE", storage={"storageLayer": "delta"})]
    events = erase("DSR-1", 10, "customers")
    for first_day in (True, False):
        hour = 1 if first_day else 11
        events += [*rebuild("mailing", hour, "customers"), *run("archive", hour, ["customers"], archive)]
        events += rebuild("scores", hour, "customers", jobType={"integration": "SPARK"})
        events += [*append("history", hour + 1, "customers"), *rebuild("report", hour + 2, "history")]
    found = report(events, request="DSR-1", now=14)
    rows = re.findall(
        r"^\| `(\w+)` \| (\w+) \| `(\w+)` \|", (ROOT / "docs/learning/one-erasure.md").read_text(), re.MULTILINE
    )
    assert sorted(rows) == [(one.dataset.removeprefix("wh/"), one.state, one.reason) for one in found.datasets]
    assert [step.task for step in found.steps] == ["erase_in_place", "rerun", "confirm_replace", "purge"]


def test_the_kind_of_alert_that_the_guide_writes_works():
    example = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)[1], example)
    kind = example["UNOWNED_DATASET"]
    with judged(rebuild("a", 1, "src"), {"datasets": {"wh/a": {"owner": "team"}}}) as engine:
        rule = kind.rule(RuleContext(engine.graph, engine.profiles, engine.policy_index))
        findings = filter(None, (rule.judge(subject, engine.now) for subject in rule.dirty.touched))
        assert [kind.word(finding).summary for finding in findings] == ["Nobody owns wh/src."]
