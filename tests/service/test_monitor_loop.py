"""The monitor loop, on the in-memory log."""

import pytest

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.rules.erasure.rule import ErasureRule
from lineagewatch.service import judging
from tests.support.events import dataset_event, erase, rebuild
from tests.support.replica import Replica

CLASSIFIED = {"pii": "false"}


@pytest.fixture
def replica(log, tmp_path):
    with Replica(log, tmp_path, policy={"grace": "10m"}) as replica:
        yield replica


def published(log):
    return [(change.change, change.alert.subject) for change in log.history()]


def test_an_alert_fires_and_resolves(log, replica):
    log.ingest(dataset_event(0, "table"))
    replica.run()
    assert replica.firing() == ["wh/table"]
    log.ingest(dataset_event(1, "table", tags=CLASSIFIED))
    replica.run()
    assert published(log) == [("fired", "wh/table"), ("resolved", "wh/table")]
    assert replica.latencies == [pytest.approx(1, abs=0.2)]


def test_nothing_is_shown_or_published_before_it_has_caught_up(log, replica):
    log.ingest(dataset_event(0, "table"))
    log.produce(dataset_event(1, "table", tags=CLASSIFIED))
    replica.run()
    with pytest.raises(Unavailable, match="1 events await ingest"):
        replica.firing()
    assert not replica.publisher.leader
    log.ingest([])
    replica.run()
    assert (replica.firing(), published(log)) == ([], [])


def test_time_alone_fires_an_alert(log, clock, replica):
    log.ingest(dataset_event(1, "new"))
    clock.advance(9 * 60)
    replica.run()
    assert replica.firing() == []
    clock.advance(60)
    replica.run()
    assert published(log) == [("fired", "wh/new")]


def test_timers_wait_while_an_event_is_unread(log, clock, replica):
    log.ingest(dataset_event(1, "new"))
    replica.run()
    log.produce(dataset_event(1.1, "new", tags=CLASSIFIED))
    clock.advance(3600)
    replica.run()
    assert (replica.firing(), replica.loop.progress.waiting_for) == ([], "1 events await ingest")
    log.ingest([])
    replica.run()
    assert (published(log), replica.loop.progress.waiting_for) == ([], None)


def test_without_kafka_it_keeps_its_alerts_and_is_not_ready(log, replica):
    log.ingest(dataset_event(0, "table"))
    replica.run()
    log.is_away = True
    replica.run(rounds=6)
    assert (replica.firing(), replica.loop.progress.waiting_for) == (["wh/table"], "waiting for Kafka")
    log.is_away = False
    replica.run()
    assert (published(log), replica.loop.progress.waiting_for) == ([("fired", "wh/table")], None)


def test_a_restart_reads_no_fact_twice_and_announces_nothing_again(log, replica):
    log.ingest(dataset_event(0, "table"))
    replica.run()
    replica.restart_loop()
    replica.run()
    assert (published(log), replica.loop.progress.scope.accepted) == ([("fired", "wh/table")], 1)


def test_a_new_policy_is_applied_to_what_is_known(log, replica):
    log.ingest(dataset_event(1, "new"))
    replica.run()
    replica.set_policy({"grace": "0s"})
    replica.run()
    assert published(log) == [("fired", "wh/new")]


def test_a_writer_can_wait_for_its_record_to_be_judged(log, replica):
    replica.run()
    log.ingest(dataset_event(0, "table"))
    assert not replica.loop.wait_until_judged(0, seconds=0)
    replica.run(rounds=1)
    assert replica.loop.wait_until_judged(0, seconds=0)


def test_a_foreign_record_is_a_gap_and_a_newer_format_stops_it(log, replica):
    log.append(log.connection.facts_topic, b"hello")
    replica.run()
    assert len(replica.loop.progress.scope.gaps) == 1
    log.append(log.connection.facts_topic, b'{"version":99,"facts":[]}')
    with pytest.raises(UserError, match=r"offset 1: .* upgrade Lineagewatch"):
        replica.run()


def test_a_recreated_facts_topic_stops_it(log, replica):
    log.ingest(dataset_event(0, "table"))
    replica.run()
    log.recreate(log.connection.facts_topic)
    with pytest.raises(UserError, match="the topic has been recreated"):
        replica.run()


def test_erasures_rest_in_a_burst_while_other_alerts_go_out(log, clock, replica, monkeypatch):
    def slowly(rule, subject, now, judge=ErasureRule.judge):
        clock.advance(0.04)
        return judge(rule, subject, now)

    def status():
        return [erasure.status for erasure in replica.loop.view().erasures.summaries()]

    replica.run()
    monkeypatch.setattr(ErasureRule, "judge", slowly)
    log.ingest([*rebuild("copy", 0, "people"), *erase("R", 0.3, "people")])
    replica.run(1)
    before = len(published(log))
    log.ingest([*rebuild("copy", 0.6, "people"), *dataset_event(0, "new")])
    replica.run(1, seconds_apart=0.1)
    assert ("fired", "wh/new") in published(log)[before:]
    assert status() == ["open"]
    replica.run(1, seconds_apart=0.2)
    assert status() == ["complete"]


def one_erasure_a_round(monkeypatch, clock):
    def slowly(rule, subject, now, judge=ErasureRule.judge):
        clock.advance(0.03)
        return judge(rule, subject, now)

    monkeypatch.setattr(ErasureRule, "judge", slowly)
    monkeypatch.setattr(judging, "_SLICE", 0)


def test_erasures_that_every_batch_touches_are_published_and_delay_no_other_alert(log, clock, replica, monkeypatch):
    replica.set_policy({"grace": "10m", "erasure": {"warn_after": "1m"}})
    replica.run()
    one_erasure_a_round(monkeypatch, clock)
    log.ingest([event for number in range(6) for event in erase(f"R-{number}", 0.5, "people")])
    offset = replica.loop.progress.offset
    for number in range(8):
        log.ingest([*rebuild(f"copy{number}", 0, "people"), *dataset_event(0, f"new{number}")])
        began = clock.monotonic()
        replica.run(1, seconds_apart=0)
        assert ("fired", f"wh/new{number}") in published(log)
        assert clock.monotonic() - began < 0.04
    assert {("fired", f"R-{number}") for number in range(6)} <= set(published(log))
    assert offset < replica.loop.progress.offset < replica.loop.view().store.offset


def test_an_erasure_does_not_resolve_while_newer_facts_await_judgement(log, clock, replica, monkeypatch):
    replica.set_policy({"grace": "10m", "erasure": {"warn_after": "1m"}})
    log.ingest([*rebuild("copy", 0, "people"), *erase("R-1", 0.3, "people"), *erase("R-2", 0.3, "people")])
    replica.run()
    assert {"R-1", "R-2"} <= set(replica.firing())
    one_erasure_a_round(monkeypatch, clock)
    log.ingest(rebuild("copy", 0.6, "people"))
    replica.run(1)
    assert len({"R-1", "R-2"} & set(replica.firing())) == 1
    log.ingest(rebuild("late", 0, "people"))
    replica.run(5)
    assert {"R-1", "R-2"} <= set(replica.firing())
    assert not {("resolved", "R-1"), ("resolved", "R-2")} & set(published(log))


def test_erasures_that_were_judged_while_events_were_missing_make_it_not_ready(log, clock, replica, monkeypatch):
    replica.set_policy({"grace": "10m", "erasure": {"warn_after": "1m"}})
    replica.run()
    one_erasure_a_round(monkeypatch, clock)
    log.ingest([event for number in range(2) for event in erase(f"R-{number}", 0.5, "people")])
    log.produce(rebuild("copy", 0, "people"))
    replica.run(1, seconds_apart=10)
    log.ingest([])
    replica.run(1)
    assert replica.loop.progress.waiting_for == "alerts are held up: 1 subject to judge"
    assert not any(subject.startswith("R-") for _, subject in published(log))
    replica.run(1)
    assert replica.loop.progress.waiting_for is None
    assert {("fired", "R-0"), ("fired", "R-1")} <= set(published(log))


def test_a_long_judgement_is_not_ready_and_holds_up_no_other_kind(log, clock, replica, monkeypatch):
    def slowly(rule, subject, now, judge=ErasureRule.judge):
        clock.advance(0.3)
        return judge(rule, subject, now)

    log.ingest(rebuild("copy", 0, "people"))
    log.ingest([event for number in range(8) for event in erase(f"R-{number}", 0.5, "people")])
    replica.run()
    monkeypatch.setattr(ErasureRule, "judge", slowly)
    monkeypatch.setattr(judging, "_SLICE", 0)
    replica.set_policy({"grace": "10m", "erasure": {"warn_after": "1m"}})
    before = len(published(log))
    replica.run(1)
    log.ingest(dataset_event(0, "new"))
    replica.run(3)

    assert replica.loop.progress.waiting_for.startswith("alerts are held up")
    assert published(log)[before:] == [("fired", "wh/new")]
    assert {erasure.status for erasure in replica.loop.view().erasures.summaries()} == {"open"}
    replica.run(8)
    assert replica.loop.progress.waiting_for is None
    assert len(published(log)[before:]) == 1 + 8
