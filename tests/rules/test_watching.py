"""An observation that changes nothing judges nothing, and a repeat still counts wherever it tells something."""

import pytest

from lineagewatch.common.times import to_datetime
from ops.bench.watching import Counted, Inspected, Monitor
from tests.rules.support import COPIED, settings, verdict
from tests.rules.test_counts import BEFORE, counted
from tests.rules.test_observations import CREATED, OVERWRITTEN, inspected
from tests.support.events import append, dataset, erase, facts_of, judged, micros, rebuild, run

REPLACED = (11.1, "replaced")
SPARK = {"jobType": {"integration": "SPARK"}}


def judged_by(engine, facts, hour):
    """Return how many subjects the facts leave to be judged, and judge them."""
    engine.evaluate(micros(hour))
    engine.apply(facts)
    waiting = sum(engine.unjudged().values())
    engine.evaluate(micros(hour))
    return waiting


def copy_in(engine, request="R1"):
    return next(one for one in engine.view().erasures.report(request).datasets if one.dataset == "wh/a")


@pytest.mark.parametrize(("watch", "days"), [(Inspected(), 9), (Counted(tables=4, requests=5), 1)])
def test_the_rounds_of_the_benchmark_judge_nothing_and_keep_only_their_times(watch, days, tmp_path):
    monitor = Monitor(watch, days, tmp_path)
    with monitor.store:
        assert monitor.bytes_a_round() / len(watch.tables) < 200
        assert monitor.judged == 0


@pytest.mark.parametrize(
    "seen",
    [
        lambda hour: inspected(hour, CREATED, REPLACED),
        lambda hour: inspected(hour, CREATED, REPLACED, oldest_retained=1),
        lambda hour: inspected(hour, since=hour - 1),
        lambda hour: inspected(hour, form="folder", oldest_file=11.1, newest_file=11.2),
        lambda hour: inspected(hour, form="absent"),
        lambda hour: counted(hour),
        lambda hour: counted(hour, found=["email"]),
        lambda hour: counted(hour, key="never found"),
    ],
)
def test_a_repeat_judges_nothing_even_if_it_comes_late_and_its_time_is_shown(seen):
    with judged(OVERWRITTEN, {"enforce": ["retention"]}, now=12, commands=[BEFORE, seen(12)]) as engine:
        first = copy_in(engine)
        assert [judged_by(engine, [seen(hour)], 20) for hour in (13, 16, 14, 14)] == [0, 0, 0, 0]
        shown = copy_in(engine)
    assert (shown.state, shown.reason, shown.cleared_at) == (first.state, first.reason, first.cleared_at)
    assert (shown.inspected_at or shown.probed_at) == to_datetime(micros(16))


def test_a_commit_that_confirms_a_later_run_leaves_complete_requests_alone():
    with judged(OVERWRITTEN, now=12, commands=[inspected(12, CREATED, REPLACED)]) as engine:
        judged_by(engine, facts_of(rebuild("a", 30, "src", **SPARK)), 31)
        assert judged_by(engine, [inspected(31, (30.1, "replaced"), since=12)], 31) == 0
        assert copy_in(engine).state == "cleared"


def test_a_repeat_of_retained_versions_undoes_the_lapse_that_the_policy_claims():
    seen = [inspected(hour, CREATED, REPLACED, oldest_retained=1) for hour in (12, 13, 15)]
    with judged(OVERWRITTEN, settings("a", history="3h"), now=13, commands=seen[:2]) as engine:
        engine.evaluate(micros(15))
        assert not engine.erasure_rule.open
        assert judged_by(engine, seen[2:], 15) == 1
        assert list(engine.erasure_rule.open) == ["R1"]


def test_a_late_run_is_cleared_by_the_first_of_the_old_counts_after_it():
    with judged(COPIED, now=20, commands=[BEFORE, *map(counted, range(12, 20))]) as engine:
        judged_by(engine, facts_of([*append("b", 2, "src"), *append("a", 15.2, "b")]), 20)
        assert copy_in(engine).cleared_at == to_datetime(micros(16))


def test_a_request_that_is_announced_late_is_cleared_by_the_first_of_the_old_counts_after_it():
    with judged(rebuild("a", 1, "src"), now=20, commands=[BEFORE, *map(counted, range(12, 20))]) as engine:
        judged_by(engine, facts_of(erase("R1", 14.2, "src")), 20)
        assert copy_in(engine).cleared_at == to_datetime(micros(15))


@pytest.mark.parametrize(("dropped_at", "state"), [(15.2, "stale"), (19.2, "cleared")])
def test_rows_that_are_found_again_after_a_drop_stand(dropped_at, state):
    events = [*COPIED, *run("drop", dropped_at, writes=[dataset("a", "DROP")])]
    assert verdict(events, commands=[counted(hour, found=["email"]) for hour in range(12, 20)]).state == state


def test_a_run_that_reads_the_version_which_cleared_a_table_solves_nothing():
    def table(version, *how):
        return dataset("a", *how, version={"datasetVersion": version}, storage={"storageLayer": "delta"})

    def build(start, before, after):
        started, _ = run("build", start, ["people"], [table(before, "OVERWRITE")])
        return [started, run("build", start, ["people"], [table(after, "OVERWRITE")])[1]]

    events = [*rebuild("b", 0, table("6")), *build(1, "6", "7"), *erase("R1", 3, "people"), *build(4, "7", "8")]
    with judged(events) as engine:
        engine.apply(facts_of(rebuild("b", 5, table("8"))))
        assert not engine.erasures_due
        engine.apply(facts_of(rebuild("b", 6, table("7"))))
        engine.evaluate(engine.now)
        assert ("wh/b", "stale") in engine.view().erasures.remedies("R1").datasets
