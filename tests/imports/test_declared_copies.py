"""A copy that only a file declares joins each erasure."""

from random import Random

import pytest

from lineagewatch.engine import Engine
from lineagewatch.policy.load import load_policy
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from tests.imports.support import dbt_policy, node
from tests.properties.chaos import HOURS, NAMES, random_commands, random_history, random_policy
from tests.rules.support import report, states
from tests.rules.test_counts import BEFORE, counted
from tests.support.actions import erasure_command
from tests.support.events import erase, facts_of, judged, micros, rebuild, run

ERASED = [*run("load", 1, writes=["src"]), *erase("R1", 10, "src")]


@pytest.fixture
def declaring(tmp_path):
    return lambda *nodes, **keys: load_policy(dbt_policy(tmp_path, node("src"), *nodes, **keys))


def test_a_silent_copy_is_unverified_and_its_step_names_the_file(declaring):
    policy = declaring(node("view", "src", config={"materialized": "view"}), node("a", "view", meta={"owner": "bi"}))
    erasure = report(ERASED, policy)
    copy, _ = erasure.datasets
    assert (erasure.status, copy.state, copy.reason) == ("open", "unverified", "declared_copy")
    assert copy.path == ["wh/src", "wh/view", "wh/a"]
    (step,) = erasure.steps
    assert (step.owner, step.commands[0]) == ("bi", "lineagewatch-emit erasure R1 wh/a")
    assert copy.settled_by.startswith("manifest.json declares that dbt/model.shop.a fills wh/a")


def test_each_way_of_settling_it_completes_the_erasure(declaring):
    policy = declaring(node("a", "src"))
    assert report([*ERASED, *erase("R1", 20, "a")], policy).status == "complete"
    assert report([*ERASED, *rebuild("a", 20, "src")], policy).status == "complete"
    assert states(ERASED, policy, commands=[BEFORE, counted(20)]) == {"a": "cleared", "src": "cleared"}
    with judged(ERASED, policy) as engine:
        engine.apply([erasure_command(engine.view(), micros(100), "attest", "R1", "wh/a")])
        engine.evaluate(micros(101))
        assert engine.peek().erasures.report("R1").status == "complete"


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_count_clears_it_only_once_no_input_can_fill_it_again(declaring, name):
    events = [*ERASED, *rebuild("mart", 2, "src")]
    policy = declaring(node("mart", "src"), node("a", "mart", "src"), node("b", "a"))
    with judged(events, policy, commands=[BEFORE, counted(12, name)]) as engine:
        seen = []
        for facts in ([], facts_of(rebuild("mart", 20, "src")), [counted(22, name)]):
            engine.apply(facts)
            engine.evaluate(engine.now)
            seen.append(f"wh/{name}" in dict(engine.peek().erasures.remedies("R1").datasets))
    assert seen == [True, True, False]


def test_a_settled_request_owes_a_notice_to_a_reader_that_is_declared_later(declaring, tmp_path):
    keys = {"jobs": {"dbt/model.shop.feed": {"recipients": ["Acme"]}}}
    with Store(tmp_path / "store", durable=False) as store:
        apply_facts(store, facts_of([*ERASED, *rebuild("feed", 20, "src")]))
        for nodes, still_open in (([], set()), ([node("feed", "src")], {"R1"})):
            (engine := Engine(store, declaring(*nodes, **keys), settles=True)).evaluate(micros(200 * 24))
            assert engine.view().erasures.open.keys() == still_open


def test_being_read_or_erased_for_somebody_else_settles_nothing(declaring):
    events = [*ERASED, *erase("R2", 20, "a"), *rebuild("b", 2, "src"), *rebuild("b", 21, "src", "a")]
    erasure = report(events, declaring(node("a", "src")))
    assert [(verdict.dataset, verdict.state) for verdict in erasure.datasets[:2]] == [
        ("wh/a", "unverified"),
        ("wh/b", "unverified"),
    ]
    assert [step.dataset for step in erasure.steps] == ["wh/a", "wh/b"]


def test_a_declared_input_that_events_leave_out_keeps_the_erasure_open_until_they_name_it(declaring):
    policy, events = declaring(node("other"), node("a", "src", "other")), [*ERASED, *rebuild("a", 2, "other")]
    erasure = report(events, policy)
    copy, _ = erasure.datasets
    assert (erasure.status, copy.state, copy.reason) == ("open", "unverified", "declared_input")
    assert copy.settled_by.startswith("dbt/model.shop.a is declared to fill wh/a from wh/src (manifest.json)")
    assert report([*events, *rebuild("a", 20, "src", "other")], policy).status == "complete"
    assert report([*events, *erase("R1", 20, "a")], policy).status == "complete"


def test_an_omitted_input_asks_nothing_of_an_erasure_that_does_not_reach_it(declaring):
    policy = declaring(node("countries"), node("a", "src", "countries"))
    assert report([*ERASED, *rebuild("a", 20, "src")], policy).status == "complete"


@pytest.mark.parametrize(("between", "status"), [({}, "complete"), ({"tags": {"pii": "false"}}, "open")])
def test_an_input_is_not_omitted_if_events_take_its_data_there_by_a_detour(declaring, between, status):
    events = [*ERASED, *rebuild("step", 20, "src"), *rebuild("a", 21, "step")]
    assert report(events, declaring(node("a", "src"), datasets={"wh/step": between})).status == status


def test_a_hold_exempts_it_and_data_that_is_not_personal_goes_no_further(declaring):
    nodes = [node("sums", "src", meta={"pii": False}), node("chart", "sums"), node("books", "src")]
    policy = declaring(*nodes, datasets={"wh/books": {"hold": "tax law"}})
    assert states(ERASED, policy) == {"books": "exempt", "src": "cleared", "sums": "exempt"}


@pytest.mark.parametrize("seed", range(8))
def test_the_incremental_engine_agrees_with_the_plain_one(tmp_path, seed):
    random, names = Random(seed), [*NAMES, "x", "y"]
    nodes = [node(name, *random.sample(names, random.randrange(3))) for name in names]
    policy = load_policy(dbt_policy(tmp_path, *nodes, **random_policy(random)))
    events = random_history(random)
    random.shuffle(events)
    batches = [facts_of(events[start : start + 8]) for start in range(0, len(events), 8)] + [random_commands(random)]
    with Store(tmp_path / "fast", durable=False) as fast_store, Store(tmp_path / "plain", durable=False) as plain_store:
        fast, plain = Engine(fast_store, policy), Engine(plain_store, policy, shortcuts=False)
        for batch in batches:
            for engine in (fast, plain):
                engine.apply(batch)
                engine.evaluate(micros(HOURS + 10))
            assert fast.findings == plain.findings
        assert list(fast.peek().erasures.reports()) == list(plain.peek().erasures.reports())
