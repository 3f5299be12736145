"""Names that change with every run, and runs with very many datasets."""

import json

from lineagewatch.check import restore
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.events.loading import facts_of_files
from lineagewatch.policy.model import Policy
from tests.rules.support import ERASED, report
from tests.support.events import dataset, dataset_event, erase, judged, micros, rebuild, run, write_events
from tests.support.replica import Replica

FOLD = {"fold": {"jobs": "etl/sync_*", "datasets": "s3://lake/exports/*"}}
EXPORTS = "s3://lake/exports/*"


def export(day, hour):
    return run(f"sync_{day}", hour, ["src"], [dataset(f"s3://lake/exports/{day}.csv", "OVERWRITE")])


def folded(tmp_path, events, commands=()):
    path = write_events(tmp_path / "events.ndjson", events)
    facts = [*facts_of_files([path]), *commands]
    with restore(lambda: (fact for fact in facts), Policy.model_validate(FOLD), micros(100)) as restored:
        return restored.view().erasures.report("R1"), set(restored.store.jobs)


def test_folded_names_are_one_job_and_one_dataset_whose_writes_are_partial(tmp_path):
    found, jobs = folded(tmp_path, [*export("mon", 1), *export("tue", 2), *ERASED, *export("wed", 11)])
    assert jobs == {"etl/sync_*", "etl/erase"}
    assert {one.dataset: one.state for one in found.datasets} == {EXPORTS: "stale", "wh/src": "cleared"}
    assert found.steps[0].commands == [f"lineagewatch erasure attest R1 '{EXPORTS}' --reason REASON"]


def test_dropping_or_erasing_one_member_does_not_clear_the_rest(tmp_path):
    events, member = [*export("mon", 1), *export("tue", 2), *ERASED], "s3://lake/exports/mon.csv"
    dropped, _ = folded(tmp_path, [*events, *run("rm", 11, writes=[dataset(member, "DROP")])])
    erased, _ = folded(tmp_path, [*events, *erase("R1", 11, member)])
    assert (dropped.datasets[0].state, erased.datasets[0].reason) == ("stale", "partly_erased")
    for name, reason in ((member, "partly_erased"), (EXPORTS, "attested")):
        opened, _ = folded(tmp_path, events, [ErasureCommand(micros(11), "open", "R1", "dpo", datasets=(name,))])
        assert [one.reason for one in opened.datasets] == [reason, "erased_in_place"]


def test_a_monitor_folds_its_history_anew_when_the_policy_changes(log, clock, tmp_path):
    names = ["s3://lake/exports/mon.csv", "s3://lake/exports/tue.csv"]
    with Replica(log, tmp_path) as replica:
        log.ingest([event for name in names for event in dataset_event(0, name)])
        replica.run()
        for policy, firing in ((FOLD, [EXPORTS]), ({}, names)):
            replica.set_policy(policy)
            clock.advance(5)
            replica.run(rounds=8)
            assert replica.firing() == firing


def test_a_wide_run_gives_the_verdicts_paths_and_lineage_of_a_narrow_one():
    inputs = ["src", *(f"in_{number}" for number in range(59))]
    wide = run("wide", 1, inputs, [dataset(f"out_{number}", "OVERWRITE") for number in range(60)])
    with judged([*wide, *ERASED]) as engine:
        found, graph = engine.peek().erasures.report("R1"), engine.graph
        assert len(graph.successors("wh/src")) == 1
        assert len(graph.downstream("wh/src")) == len(graph.upstream("wh/out_7")) == 60
        assert {tuple(one.path) for one in found.datasets if one.state == "stale"} == {
            ("wh/src", f"wh/out_{number}") for number in range(60)
        }
        assert [(step.job, len(step.datasets)) for step in found.steps] == [("etl/wide", 60)]
        assert "\\u0002" not in found.model_dump_json() + json.dumps(sorted(graph.datasets()))


def test_a_late_request_finds_a_copy_that_came_through_a_table_long_dropped():
    staged = [*rebuild("tmp", 1, "src"), *rebuild("a", 2, "tmp"), *run("rm", 3, writes=[dataset("tmp", "DROP")])]
    others = [event for number in range(3) for event in erase(f"S{number}", 5 + number, "src")]
    found = report([*staged, *others, *ERASED])
    assert [(one.state, one.path) for one in found.datasets] == [
        ("stale", ["wh/src", "wh/tmp", "wh/a"]),
        ("cleared", ["wh/src"]),
    ]
