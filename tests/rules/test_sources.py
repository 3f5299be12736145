"""Without a list in the policy, an erasure must cover each dataset in which its kind of person enters the estate."""

import pytest

from lineagewatch.engine import Engine
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.policy.model import Policy
from lineagewatch.state.store import Store
from tests.rules.support import ERASED, report, settings
from tests.rules.test_counts import BEFORE, counted
from tests.support.events import dataset, dataset_event, erase, facts_of, judged, micros, rebuild, run
from tests.support.seeds import for_seeds


def tagged(name, subject="customer"):
    return dataset_event(0, name, tags={"subject_type": subject} if subject else {"pii": "true"})


ESTATE = [*tagged("src"), *ERASED]
LEADS = [*tagged("leads"), *rebuild("sums", 11, "src"), *rebuild("leads", 12, "sums")]


def missed(events, policy=None, **options):
    found = report([*ESTATE, *events], policy, **options).datasets
    return {one.dataset.removeprefix("wh/") for one in found if one.reason == "required_source_not_erased"}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (tagged("tickets"), {"tickets"}),
        (tagged("tickets", "Customer"), {"tickets"}),
        (tagged("staff", "employee"), set()),
        (tagged("rates", "none"), set()),
        (tagged("leads", None), {"leads"}),
        ([*tagged("tickets"), *tagged("copy"), *rebuild("copy", 1, "tickets")], {"tickets"}),
        ([*tagged("tickets"), *tagged("copy"), *rebuild("x", 1, "tickets"), *rebuild("copy", 2, "x")], {"tickets"}),
        ([*tagged("tickets"), *rebuild("tickets", 1, "helpdesk")], {"tickets"}),
        ([*tagged("staff", "employee"), *tagged("sales"), *rebuild("sales", 1, "staff")], {"sales"}),
        ([*tagged("x"), *tagged("y"), *rebuild("x", 1, "y"), *rebuild("y", 2, "x")], {"x", "y"}),
        ([*tagged("late"), *rebuild("late", 11, "src")], set()),
        (
            [*tagged("old"), *tagged("copy"), *rebuild("copy", 1, "old"), *dataset_event(2, "old", lifecycle="DROP")],
            {"copy"},
        ),
        ([*tagged("crm"), *rebuild("src", 1, "crm")], {"crm"}),
        ([*tagged("sums", "none"), *LEADS], {"leads"}),
    ],
)
def test_which_datasets_are_sources(events, expected):
    assert missed(events) == expected


def test_a_source_that_only_the_policy_names_counts():
    assert missed([], settings("tickets", tags={"subject_type": "customer"})) == {"tickets"}
    assert missed(tagged("tickets"), settings("tickets", ignore=True)) == set()


def test_the_list_replaces_the_default():
    assert missed(tagged("tickets"), {"erasure": {"sources": ["wh/src"]}}) == set()


def test_a_request_of_an_unknown_kind_must_cover_them_all():
    erasure = report([*run("load", 0, writes=["src"]), *ERASED, *tagged("staff", "employee")])
    assert [(step.task, step.datasets) for step in erasure.steps] == [("cover_sources", ["wh/staff"])]
    assert "`erasure.sources`" in erasure.steps[0].advice


def test_a_held_source_is_exempt_and_its_copies_are_not():
    events, policy = [*tagged("invoices"), *tagged("dump")], settings("invoices", hold="tax law")
    erasure = report([*ESTATE, *events, *rebuild("dump", 1, "invoices")], policy)
    assert [(one.dataset, one.state) for one in erasure.datasets] == [
        ("wh/dump", "unverified"),
        ("wh/invoices", "exempt"),
        ("wh/src", "cleared"),
    ]


def test_a_count_covers_a_source_only_if_nothing_was_copied_from_it():
    said = [BEFORE, counted(12, "tickets")]
    assert report([*ESTATE, *tagged("tickets")], commands=said).status == "complete"
    assert missed([*tagged("tickets"), *rebuild("copy", 1, "tickets")], commands=said) == {"tickets"}


def test_a_request_ends_with_the_count_that_covers_its_last_source():
    with judged([*ESTATE, *tagged("tickets")], commands=[BEFORE, counted(90, "tickets")]) as engine:
        assert engine.peek().erasures.complete["R1"].at == micros(90)


@pytest.mark.parametrize(
    ("before", "name", "subject"),
    [
        (run("load", 1, writes=[dataset("leads")]), "leads", "customer"),
        ([*LEADS, *rebuild("sums", 13, "leads")], "sums", "none"),
        (LEADS, "sums", "none"),
    ],
)
def test_a_source_that_is_classified_later_reopens_the_request_until_it_is_erased(before, name, subject):
    with judged([*ESTATE, *before]) as engine:
        seen = [engine.peek().erasures.summaries()[0].status]
        for events in (dataset_event(50, name, tags={"subject_type": subject}), erase("R1", 51, "leads")):
            engine.apply(facts_of(events))
            engine.evaluate(micros(100))
            seen.append(engine.peek().erasures.summaries()[0].status)
        assert seen == ["complete", "open", "complete"]


@for_seeds(6)
def test_a_monitor_finds_the_same_sources_as_a_fresh_start_whatever_is_kept_or_settled(random, tmp_path_factory):
    listed, names = random.choice([[], [], ["wh/src", "wh/a"]]), "abcde"
    policy = Policy.model_validate({"erasure": {"watch_for": "0s", "sources": listed}})
    with Store(tmp_path_factory.mktemp("store"), durable=False) as store:
        engine = Engine(store, policy, settles=True)
        engine.apply(facts_of([*ESTATE, *tagged("a")]))
        for hour in range(20, 50):
            name, subject = random.choice(names), random.choice(["customer", "customer", "none", "employee"])
            events = random.choice(
                [
                    dataset_event(hour, name, tags={"subject_type": subject}),
                    run(f"copy-{hour}", hour, [random.choice(["src", *names])], [name]),
                    run(f"copy-{hour}", hour, [random.choice(names)], [name]),
                    dataset_event(hour, name, lifecycle="DROP") * (hour % 2),
                ]
            )
            engine.apply(facts_of(events))
            engine.evaluate(micros(hour + 0.5))
            (fresh := Engine(store, policy, shortcuts=False)).evaluate(engine.now)
            assert engine.peek().erasures.summaries() == fresh.peek().erasures.summaries(), hour
            if engine.erasure_rule.open:
                datasets = tuple(dict(fresh.peek().erasures.remedies("R1").datasets))
                action = random.choice(["keep", "keep", "attest"])
                engine.apply([ErasureCommand(engine.now, action, "R1", "dpo", datasets=datasets)])
                engine.evaluate(micros(hour + 0.9))


def test_a_table_becomes_a_source_once_the_one_that_feeds_it_is_said_to_be_anonymous(tmp_path):
    with Store(tmp_path, durable=False) as store:
        engine, seen = Engine(store, Policy()), []
        for events in ([*ESTATE, *LEADS], tagged("sums", "none")):
            engine.apply(facts_of(events))
            engine.evaluate(micros(30))
            seen.append(engine.erasure_rule.tracker.histories.sources.names())
    assert seen == [["wh/src"], ["wh/leads", "wh/src"]]


@for_seeds(6)
def test_new_feeders_and_tags_in_any_batches_leave_the_sources_of_a_fresh_start(random, tmp_path_factory):
    names, policy = "abcdefghijkl", Policy.model_validate({"datasets": {"wh/f": {"hold": "tax"}}})
    with Store(tmp_path_factory.mktemp("store"), durable=False) as store:
        engine = Engine(store, policy)
        engine.apply(facts_of(ESTATE))
        for hour in range(20, 70):
            first, second = random.sample(names, 2)
            source, target = sorted([first, second]) if random.random() < 0.9 else (first, second)
            subject = random.choice(["customer", "employee", "supplier", "none"])
            tag = dataset_event(hour, first, tags={"subject_type": subject})
            copy = run(f"copy-{hour}", hour, [source], [target])
            engine.apply(facts_of(random.choice([tag, copy, [*tag, *copy]])))
            engine.evaluate(micros(hour + 0.5))
            (fresh := Engine(store, policy, shortcuts=False)).evaluate(engine.now)
            live, anew = (one.erasure_rule.tracker.histories.sources for one in (engine, fresh))
            assert live.names() == anew.names(), hour
