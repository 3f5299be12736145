"""`Service` with all its threads, on the in-memory log."""

import time
from contextlib import suppress
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from lineagewatch.alerts.model import AlertChange
from lineagewatch.common.errors import NotYetJudged, Unavailable
from lineagewatch.common.process import collect_garbage_rarely
from lineagewatch.common.times import SystemClock, format_time, wall_clock
from lineagewatch.events.facts import AlertCommand, Correction
from lineagewatch.events.records import read_facts
from lineagewatch.kafka.connection import Timeouts
from lineagewatch.service.service import Service
from lineagewatch.service.settings import Settings
from lineagewatch.web.app import create_app
from tests.corrections.support import record, stale_copy
from tests.support.events import dataset_event, micros, rebuild
from tests.support.inbox import Story
from tests.support.programs import wait_for

VOID = Correction(micros(0), "void", "first", "ada", "a test's events", job="etl/build-copy", until=micros(0))


class RealClock(SystemClock):
    def advance(self, seconds):
        time.sleep(min(seconds, 0.02))


@pytest.fixture
def clock():
    return RealClock()


@pytest.fixture
def new_service(log, clock, tmp_path):
    made = []

    def new_service(role="monitor"):
        (policy := tmp_path / "policy.yaml").write_text("grace: 1m")
        settings = Settings(**dict(log.connection) | {"role": role, "data_dir": tmp_path / "data", "policy": policy})
        made.append(Service(settings, clock, log))
        return made[-1]

    yield new_service
    for service in made:
        assert (service.threads.stop(10), service.threads.failure) == (True, None)
    collect_garbage_rarely()


@pytest.fixture
def service(log, new_service):
    log.ingest(stale_copy())
    service = new_service()
    service.start()
    wait_for(lambda: log.history() and not service.status().waiting_for, "it to publish")
    return service


def view_with(service, dataset):
    def look():
        with suppress(Unavailable):
            return dataset in (view := service.view()).graph and view

    return wait_for(look, dataset)


def status(view):
    return view.erasures.report("R1").status


def test_there_is_no_view_before_it_has_caught_up_and_none_without_the_role(log, new_service):
    log.produce(stale_copy())
    (service := new_service()).start()
    wait_for(lambda: "await ingest" in service.status().waiting_for, "it to miss the events")
    with pytest.raises(Unavailable, match="has not caught up yet"):
        service.view()
    with pytest.raises(Unavailable, match="only ingests"):
        new_service("ingest").view()


def test_a_view_stays_as_it_was_and_the_next_has_the_news(log, service):
    before = service.view()
    log.ingest(rebuild("copy", -1, "customers"))
    wait_for(lambda: status(service.view()) == "complete", "the rebuild")
    assert (status(before), before.waiting_for) == ("open", None)
    wait_for(lambda: "resolved" in [change.change for change in log.history()], "the publisher")


def test_a_view_says_that_the_monitor_is_behind(log, service, monkeypatch):
    monkeypatch.setattr("lineagewatch.service.monitor_loop.RECENT", 0.3)
    log.produce(dataset_event(0, "unread"))
    wait_for(lambda: service.view().waiting_for == "1 events await ingest", "the lag to show")


def test_what_is_recorded_shows_in_the_very_next_view(service):
    [alert] = (alert for alert in service.view().alerts() if alert.subject == "R1")
    now = wall_clock()
    service.record(
        AlertCommand(time=now, action="ack", fingerprint=alert.fingerprint, by="ada", reason="r", until=2 * now)
    )
    assert [alert.handling.by for alert in service.view().alerts() if alert.handling] == ["ada"]


def test_a_record_that_kafka_refuses_or_the_loop_has_not_read_says_which(log, service, monkeypatch):
    log.is_away = True
    with pytest.raises(Unavailable, match="the broker is away"):
        service.record(VOID)
    log.is_away = False
    monkeypatch.setattr(Timeouts, "patience", 0.01)
    monkeypatch.setattr(log, "append", lambda *_, **__: 10**6)  # It is in Kafka, far ahead of this replica.
    with pytest.raises(NotYetJudged, match="do not repeat it"):
        service.record(VOID)


@pytest.mark.parametrize("with_facts", [False, True])
def test_a_copy_of_the_present_is_a_store_that_later_events_leave_alone(log, service, with_facts):
    with service.copy(with_facts=with_facts) as copy:
        log.ingest(rebuild("copy", -1, "customers"))
        wait_for(lambda: status(service.view()) == "complete", "the rebuild")
        with copy.restored() as restored:
            assert (status(restored.view()), restored.store.offset) == ("open", copy.offset)
        assert bool(copy.facts and list(read_facts(copy.facts))) is with_facts
    assert not copy.store.exists()


def test_a_copy_of_the_past_is_judged_from_the_facts_up_to_then(log, service):
    log.ingest(rebuild("copy", -1, "customers"))
    wait_for(lambda: status(service.view()) == "complete", "the rebuild")
    for hour, expected in ((-2, "open"), (0, "complete")):
        with service.copy(as_of=micros(hour)) as copy, copy.restored() as restored:
            assert (restored.now, status(restored.view())) == (micros(hour), expected)


@pytest.fixture
def client(service, exports_in_process):
    with TestClient(create_app(service, service.settings), base_url="http://127.0.0.1/api/v1/exports") as client:
        yield client


def about_one_request():
    question = 'question=/api/v1/erasures/{id}&parameters={"id":"R1"}'
    return ["erasure?id=R1", "reply?id=R1", f"answer?{question}&as_of={format_time(wall_clock())}"]


def test_an_export_reads_no_history_from_kafka_and_none_of_other_alerts_from_disk(log, service, client, monkeypatch):
    log.ingest(rebuild("copy", -1, "customers"))
    wait_for(lambda: "resolved" in [change.change for change in log.history()], "the publisher")
    log.publish(*(Story(timedelta(days=-1)).fire(f"wh/other-{number}") for number in range(20)))
    assert client.get("erasure?id=R1").status_code == 200
    first, read, decode = log.history()[0].alert.subject, [], AlertChange.model_validate_json
    monkeypatch.setattr(log, "read_all", None)
    monkeypatch.setattr(AlertChange, "model_validate_json", lambda text: read.append(one := decode(text)) or one)
    for path in about_one_request():
        read.clear()
        assert client.get(path).status_code == 200
        assert {change.alert.subject for change in read} | {first} == {"R1", first}
        assert [change.change for change in read if change.alert.subject == "R1"] == ["fired", "resolved"]


def test_an_export_that_needs_the_history_is_refused_while_its_reader_is_stuck(log, service, client, monkeypatch):
    log.publish(b'{"version":9}')
    wait_for(lambda: "format 9" in (service.view().past.unread or ""), "the reader to stop")
    monkeypatch.setattr(Timeouts, "patience", 0.05)
    for path in [*about_one_request(), "requests", "snapshot", "bundle"]:
        refusal = client.get(path)
        assert (refusal.status_code, "has alerts format 9" in refusal.text) == (503, True)
    assert client.get("art30").status_code == 200


def test_during_a_rebuild_the_old_view_answers_and_takes_an_ack_but_no_sign_off(log, service):
    log.rebuilding.append("another monitor")
    record(log, VOID)
    wait_for(lambda: "another monitor" in (service.status().waiting_for or ""), "it to queue")
    [alert] = (alert for alert in service.view().alerts() if alert.subject == "R1")
    service.record(AlertCommand(wall_clock(), "ack", alert.fingerprint, "ada", "r", until=2 * wall_clock()))

    held = service.view()
    assert [alert.handling.by for alert in held.alerts() if alert.handling] == ["ada"]
    assert "wh/copy" in held.graph and held.waiting_for.startswith("it is being corrected")
    with service.copy() as copy, copy.restored() as restored:
        assert restored.view().basis.caught_up is False
    with TestClient(create_app(service, service.settings), base_url="http://127.0.0.1") as client:
        assert (client.get("/readyz").status_code, "is being corrected" in client.get("/").text) == (200, True)
        refusal = client.post("/api/v1/art30/sign-off", json={"hash": "any", "by": "ada", "reason": "read"})
        assert (refusal.status_code, "is being corrected" in refusal.text) == (503, True)

    log.rebuilding.remove("another monitor")
    wait_for(lambda: not service.status().waiting_for, "the rebuild")
    assert "wh/copy" not in service.view().graph and not log.rebuilding
    assert list(held.store.database.scan(b"")), "whoever still reads the old store may finish"


def test_damage_that_only_a_view_meets_has_the_store_rebuilt(log, service, tmp_path, caplog):
    log.ingest([event for hour in range(1, 400) for event in rebuild("busy", hour, "other")])
    view_with(service, "wh/busy")
    with service.copy():  # That moves the entries into a table file.
        log.ingest(dataset_event(0, "later"))
    view = view_with(service, "wh/later")
    table = max(tmp_path.glob("data/store/*.sst"), key=lambda file: file.stat().st_size)
    with table.open("r+b") as file:
        file.seek(table.stat().st_size // 3)
        file.write(b"\xff" * 200)

    with pytest.raises(Unavailable, match=r"is damaged: .* it is being rebuilt"):
        list(view.store.database.scan(b""))
    wait_for(lambda: "rebuilding the store" in caplog.text, "the rebuild")
    rebuilt = view_with(service, "wh/later")
    assert (rebuilt.store.totals.accepted, status(rebuilt)) == (view.store.totals.accepted, "open")
    assert list(rebuilt.store.database.scan(b""))
