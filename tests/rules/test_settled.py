"""Which facts leave a settled request on disk, which wake it, and where it still shows."""

from contextlib import nullcontext
from threading import Event

import pytest

from lineagewatch.check import Restored
from lineagewatch.delivery.http import new_client
from lineagewatch.delivery.settings import DeliverySettings
from lineagewatch.delivery.tickets import TicketSender
from lineagewatch.engine import Engine
from lineagewatch.events.facts import Commit, DatasetFact, ErasureCommand, Gap, Inspection, Mention, Rejection
from lineagewatch.policy.model import Policy
from lineagewatch.queries.erasures import ErasuresQuestion
from lineagewatch.queries.searching import SearchPlanQuestion
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.snapshot.write import write_snapshot
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from tests.reports.support import data
from tests.support.events import dataset, dataset_event, erase, facts_of, micros, rebuild, run
from tests.support.inbox import SECRET, SITE, Inbox
from tests.support.replica import Replica
from tests.support.searches import CLEAR, Searcher, match
from tests.web.support import StillMonitor

LATER = 200 * 24
POLICY = {"datasets": {"wh/invoices": {"hold": "tax law"}, "wh/totals": {"tags": {"subject_type": "none"}}}}


def night(hour):
    return [
        *rebuild("mart", hour, "src"),
        *run("bill", hour, ["src"], ["invoices"]),
        *rebuild("totals", hour + 0.5, "invoices"),
        *rebuild("unrelated", hour, "elsewhere"),
    ]


def inspected(hour, *commits, retained=None):
    seen = Inspection("delta", commits, since=micros(hour - 1), oldest_retained=retained and micros(retained))
    return [DatasetFact(micros(hour), Mention("wh/mart"), inspection=seen)]


EVENTS = [*night(1), *erase("R1", 10, "src"), *erase("R2", 11, "src"), *night(24)]


def started(store, policy=POLICY, hour=LATER):
    engine = Engine(store, Policy.model_validate(policy), settles=True)
    woken = set(engine.erasure_rule.dirty.touched)
    engine.evaluate(micros(hour))
    return engine, woken


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("lineagewatch.rules.erasure.incremental.pasts.MIN_REQUESTS", 2)
    with Store(tmp_path / "store", durable=False) as store:
        apply_facts(store, [*facts_of(EVENTS), *inspected(30)])
        assert set(started(store)[0].view().erasures.settled) == {"R1", "R2"}
        yield store


def test_a_request_is_settled_when_its_watch_ends(log, clock, tmp_path):
    log.ingest(EVENTS)
    with Replica(log, tmp_path, POLICY) as replica:
        for days, awake in ((2, {"R1", "R2"}), (182, set())):
            clock.advance(days * 86400)
            replica.run()
            assert replica.loop.view().erasures.awake.keys() == awake


@pytest.mark.parametrize("most_deleted", [0, 1000])
def test_a_start_finds_the_open_request_whether_or_not_the_awake_were_written_anew(store, monkeypatch, most_deleted):
    monkeypatch.setattr("lineagewatch.rules.erasure.settled.settling._MOST_DELETED", most_deleted)
    engine, _ = started(store)
    done = [*erase("R3", LATER, "src"), *erase("R4", LATER + 1, "src"), *night(LATER + 2)]
    engine.apply([*facts_of([*done, *erase("open", LATER + 5, "src")]), *inspected(LATER + 4)])
    engine.evaluate(micros(2 * LATER))
    engine, woken = started(store, hour=2 * LATER)
    assert (woken, set(engine.view().erasures.settled)) == ({"open"}, {"R1", "R2", "R3", "R4"})


@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (facts_of(night(LATER)), ""),
        (facts_of(rebuild("export", LATER, "mart")), ""),
        (facts_of(rebuild("unrelated", 2, "elsewhere")), ""),
        (facts_of(erase("R3", LATER, "src")), "R3"),
        (facts_of(dataset_event(LATER, "mart", tags={"domain": "crm"})), ""),
        (inspected(LATER, Commit(micros(LATER - 0.5), "added", "7"), retained=LATER - 168), ""),
        ([Rejection(micros(LATER), "p", "bad", "", ("wh/mart",), ("wh/x",), event_time=micros(LATER))], ""),
        (facts_of(rebuild("copy", 5, "mart")), "R1 R2"),
        (facts_of(rebuild("copy", LATER, "invoices")), "R1 R2"),
        (facts_of(rebuild("mart", LATER)), "R1 R2"),
        (facts_of(run("load", LATER, writes=[dataset("crm", tags={"subject_type": "customer"})])), "R1 R2"),
        (inspected(LATER, retained=20), "R1 R2"),
        (inspected(LATER, Commit(micros(LATER - 0.5), "replaced", "7")), "R1 R2"),
        ([ErasureCommand(micros(LATER), "withdraw", "R2", "dpo")], "R2"),
        ([Gap(micros(LATER), "g", "lost")], "R1 R2"),
    ],
)
def test_only_what_can_touch_it_wakes_it(store, facts, expected, is_down):
    if is_down:
        apply_facts(store, facts)
        _, woken = started(store)
    else:
        engine, _ = started(store)
        engine.apply(facts)
        woken = engine.view().erasures.unjudged
        assert all(one.status != "complete" for one in engine.view().erasures.summaries() if one.id in woken)
    assert woken == set(expected.split())


def test_nightly_searches_leave_it_alone_until_one_finds_the_person(store):
    searcher, engine = Searcher("wh/"), started(store)[0]
    found = {"matches": [match(request="R1")]}
    for hour, mart, woken in (
        (LATER + 1, CLEAR, {"R1", "R2", "R9"}),
        (LATER + 25, CLEAR, set()),
        (LATER + 49, found, {"R1"}),
    ):
        engine.apply(facts_of(searcher.search(hour, {"wh/src": CLEAR, "wh/mart": mart}, requests=["R9"])))
        assert engine.view().erasures.unjudged | {"R9"} == woken | {"R9"}
        engine.evaluate(micros(hour + 1))
    assert engine.view().erasures.open.keys() == {"R1", "R9"}


@pytest.mark.parametrize(
    ("change", "wakes"),
    [
        ({"datasets": POLICY["datasets"] | {"wh/unrelated": {"hold": "law"}, "wh/mart": {"owner": "crm"}}}, False),
        ({"jobs": {"etl/bill": {"purpose": "billing"}}, "grace": "1h"}, False),
        ({"datasets": {"wh/totals": POLICY["datasets"]["wh/totals"]}}, True),
        ({"erasure": {"require": "seen"}}, True),
        ({"recipients": ["Acme"]}, True),
    ],
)
def test_only_a_policy_that_can_touch_it_wakes_it(store, change, wakes):
    engine, woken = started(store, POLICY | change)
    assert woken == engine.view().erasures.open.keys() == ({"R1", "R2"} if wakes else set())


def test_a_late_load_wakes_a_request_that_was_complete_before_it_though_a_later_one_shares_its_cohort(tmp_path):
    events = [*rebuild("src", 1, "crm"), *erase("R1", 10, "src"), *erase("R2", 1000, "src")]
    with Store(tmp_path, durable=False) as store:
        apply_facts(store, facts_of(events))
        engine, _ = started(store, {}, 2 * LATER)
        assert len(engine.view().erasures.settled) == 2
        engine.apply(facts_of(rebuild("src", 500, "crm")))
        engine.evaluate(engine.now)
        assert engine.view().erasures.open.keys() == {"R1"}


def test_an_old_table_that_turns_out_to_be_made_from_a_source_which_was_only_searched_wakes_it(tmp_path):
    personal = [dataset(name, tags={"subject_type": "customer"}) for name in ("src", "tickets")]
    events = run("load", 1, writes=personal)
    events += [*run("export", 2, ["other"], ["s3://lake/old"]), *rebuild("mart", 2, "tickets"), *erase("R1", 10, "src")]
    searcher, found = Searcher("wh/"), {"matches": [match(request="R1")]}
    for hour, src in ((5, found), (12, CLEAR)):
        events += searcher.search(hour, {"wh/src": src, "wh/tickets": CLEAR, "wh/mart": CLEAR}, requests=["R1"])
    with Store(tmp_path, durable=False) as store:
        apply_facts(store, facts_of(events))
        engine, _ = started(store, {})
        for output, woken in (("s3://lake/new", set()), ("s3://lake/old", {"R1"})):
            engine.apply(facts_of(run(f"to {output}", LATER, ["tickets"], [output])))
            assert engine.view().erasures.unjudged == woken
            engine.evaluate(engine.now)
            assert engine.view().erasures.open.keys() == woken


def test_another_release_judges_it_again(store, monkeypatch):
    monkeypatch.setattr("lineagewatch.rules.erasure.settled.settling._release", lambda: b"next")
    assert [started(store)[1] for _ in range(2)] == [{"R1", "R2"}, set()]


def test_the_end_of_a_keeping_opens_it(store):
    keep = ErasureCommand(micros(30), "keep", "R1", "dpo", datasets=("wh/copy",), until=micros(2 * LATER))
    apply_facts(store, [*facts_of(rebuild("copy", 5, "src")), keep])
    assert "R1" in started(store)[0].view().erasures.settled
    assert "R1" in started(store, hour=2 * LATER)[0].view().erasures.open


def test_it_shows_in_lists_counts_plans_and_reports_as_if_it_were_awake(store, tmp_path):
    apply_facts(
        store, facts_of(event for number in range(12) for event in erase(f"N{number}", 12 + number % 2 * LATER, "src"))
    )

    def shown(engine):
        view = engine.view()
        filters = ({}, {"status": "complete"}, {"q": "1"}, {"open_first": True}, {"kind": "access"}, {"status": "open"})
        lists = []
        for question in (ErasuresQuestion(limit=3, **one) for one in filters):
            lists.append(page := question.answer(view))
            while page.next:
                lists.append(page := question.model_copy(update={"after": page.next}).answer(view))
            lists.append(question.matching(view))
        plan = sorted(SearchPlanQuestion().answer(view).requests, key=lambda one: one.id)
        write_snapshot(nullcontext(view), path := tmp_path / f"{len(view.erasures.settled)}.duckdb")
        with open_snapshot(path) as snapshot:
            return lists, plan, engine.coverage(), snapshot.manifest.content_hash, view.erasures.last_cleared

    engine, _ = started(store, hour=LATER + 20)
    assert len(engine.view().erasures.settled) == 8
    (plain := Engine(store, engine.policy, shortcuts=False)).evaluate(engine.now)
    assert shown(engine) == shown(plain)
    view = Restored(store, engine.policy, engine.now).view(erasures=["R1"])
    write_snapshot(nullcontext(view), tmp_path / "one.duckdb")
    with open_snapshot(tmp_path / "one.duckdb") as snapshot:
        assert (data("erasure", snapshot, "R1")["erasure"]["status"], snapshot.manifest.only_erasures) == (
            "complete",
            ["R1"],
        )


def test_the_ticket_system_hears_of_it_once(store, clock):
    with Inbox() as inbox, new_client() as client:
        settings = DeliverySettings(ticket_url=inbox.url, ticket_secret=SECRET, ticket_wait="0s")
        for _ in range(3):
            monitor = StillMonitor(started(store)[0])
            TicketSender(settings, monitor, client, SITE, clock, Event(), lambda _: None).step()
        assert [(sent.json["request_id"], sent.json["sequence"]) for sent in inbox.requests] == [("R1", 1), ("R2", 1)]
        erasures = monitor.view().erasures
        assert (set(erasures.settled), list(erasures.settled.untold())) == ({"R1", "R2"}, [])
