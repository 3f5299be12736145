"""What release 0.1.0 wrote, for an estate like that of tests/interop/upgrade/old_estate.py.

A sample is never made anew.
"""

import json
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

import msgspec
import pytest

from lineagewatch.alerts.history import UnreadableChange, decode_change, encode_change
from lineagewatch.common.times import wall_clock
from lineagewatch.delivery.history import HistoryReader, Interrupted
from lineagewatch.delivery.notifications import Notice, Site, notification_of
from lineagewatch.delivery.relay import Relay
from lineagewatch.delivery.routing import Router
from lineagewatch.events.facts import Correction, ErasureCommand, Rejection, TicketUpdate
from lineagewatch.events.records import pack, unpack
from lineagewatch.kafka.backup import StoredRecord, read_backup, write_backup
from lineagewatch.kafka.facts_log import SOURCE_HEADER, EventRange, Span
from lineagewatch.kafka.port import Committed
from lineagewatch_emit.spool import Spool
from tests.checkpoints.support import starts
from tests.delivery.test_relay import GROUP, Recorder
from tests.support.events import dataset_event, facts_of
from tests.support.inbox import Inbox
from tests.support.replica import Replica

SAMPLES = Path(__file__).with_name("samples")
BACKUP = SAMPLES / "backup-1.gz"
HISTORY = (SAMPLES / "history-1.ndjson").read_bytes().splitlines()


def only(known, value):
    """Return the value without the keys that were added since."""
    if isinstance(known, dict):
        return {key: only(inner, value[key]) for key, inner in known.items()}
    return [only(*pair) for pair in zip(known, value, strict=True)] if isinstance(known, list) else value


@pytest.fixture
def relay(log, clock):
    """Runs a relay for a while, and returns what it sent."""

    def relay():
        receiver, stopping = Recorder(clock), Event()
        clock.after(30, stopping.set)
        with closing(HistoryReader(log, GROUP, clock, stopping)) as history, suppress(Interrupted):
            Relay(receiver, history, Router(receiver.settings, []), clock, group_wait=5, report=lambda _: None).run()
        return receiver.taken

    return relay


@pytest.fixture
def preview(command, tmp_path):
    def preview(*options, policy="grace: 0s", backup=BACKUP):
        (tmp_path / "policy.yaml").write_text(policy)
        return command("topics", "preview", backup, "--policy", tmp_path / "policy.yaml", *options)

    return preview


def test_each_alert_record_is_read_whole():
    assert len(HISTORY) > 10
    for record in HISTORY:
        written = json.loads(encode_change(decode_change(record, "history", 0)))
        assert only(json.loads(record), written) == json.loads(record)


def test_the_same_changes_make_the_same_webhook_body():
    for line in (SAMPLES / "webhook-1.ndjson").read_bytes().splitlines():
        body = json.loads(line)
        site = Site(body["estate"], "https://lineage.example.com")
        changes = ((decode_change(json.dumps(one).encode(), "history", 0), one["event"]) for one in body["changes"])
        made = notification_of([Notice.of(change, event, site) for change, event in changes], site)
        assert only(body, made.model_dump(mode="json")) == body


def test_a_receiver_goes_on_from_its_progress(log, relay):
    log.publish(*HISTORY)
    log.committed[GROUP] = Committed(len(HISTORY) - 1, (SAMPLES / "progress-1.json").read_text())
    assert relay() == [["resolved wh/mended"]]


def test_progress_of_a_later_release_stops_the_relay(log, relay):
    log.committed[GROUP] = Committed(0, '{"version":2}')
    with pytest.raises(UnreadableChange, match="progress has format 2"):
        relay()


def test_the_backup_has_the_history_and_previews_the_upgrade(preview):
    assert [record.value for record in read_backup(BACKUP) if record.topic == "history"] == HISTORY
    code, output, _ = preview("--format", "json")
    changes = json.loads(output)["changes"]
    assert code == 1
    assert [(one["event"], one["alert"]["subject"], one["pages"]) for one in changes if one["event"] != "updated"] == [
        ("fired", "ATTESTED", True),  # It never covered the other source.
        ("fired", "SPARK", True),
        ("silenced", "mssql://db:1433/orders", False),  # It was silenced under its former spelling.
        ("resolved", "sqlserver://db/orders", False),
    ]
    for change in (one for one in changes if one["event"] == "updated"):
        kept = {key: change["before"][key] for key in ("fingerprint", "severity", "reason", "handling")}
        assert only(kept, change["alert"]) == kept


def test_a_policy_that_settles_the_new_doubt_leaves_nothing_to_page(preview, tmp_path):
    assert preview()[1].split()[:5] == ["PAGES", "fired", "critical", "unpropagated_erasure", "ATTESTED"]
    listed = "grace: 0s, erasure: {sources: [wh/people]}"
    assert "(2 would page)" in preview(policy=f"{{{listed}}}")[1]  # Its reject may have named anything.
    records = list(read_backup(BACKUP))
    facts = [fact for record in records if record.topic == "facts" for fact in unpack(record.value)]
    (reject,) = (fact for fact in facts if isinstance(fact, Rejection))
    (settling,) = pack([Correction(reject.time, "settle", "s", "ada", "junk", targets=(reject.place,))])
    write_backup(settled := tmp_path / "settled.gz", [*records, StoredRecord("facts", 0, None, settling, [])])
    code, output, _ = preview(policy=f"{{{listed}}}", backup=settled)
    assert (code, output.split()[4]) == (1, "SPARK") and "(1 would page)" in output
    code, output, _ = preview(policy=f"{{{listed}, datasets: {{wh/cards: {{ignore: true}}}}}}", backup=settled)
    assert code == 0 and "(0 would page)" in output


@pytest.fixture
def young(tmp_path):
    """A backup with requests that are too young to alert. Each erasure forgot a source, and one ticket was told."""
    now = wall_clock()
    events = [event for name in ("people", "contacts") for event in dataset_event(0, name, tags={"subject_type": "x"})]
    facts = [
        *facts_of(events),
        *(ErasureCommand(now, "open", one, "ada", "why", ("wh/people",), at=now) for one in ("TOLD", "UNTOLD")),
        ErasureCommand(now, "open", "RECEIVED", "ada", "why", requested_at=now),
        TicketUpdate(now, "TOLD", 1, complete=True, delivered=True),
    ]
    write_backup(tmp_path / "young.gz", [StoredRecord("facts", 0, None, value, []) for value in pack(facts)])
    return tmp_path / "young.gz"


def test_the_preview_shows_the_requests_that_reopen_without_an_alert_and_their_tickets(preview, young):
    code, output, _ = preview(backup=young)
    assert code == 1
    assert re.sub(r"due \S+", "due DAY", output).splitlines() == [
        "Changes: 0 (0 would page).",
        "",
        "TOLD    was complete  no alert yet  due DAY  required_source_not_erased: wh/contacts",
        "UNTOLD  was unknown   no alert yet  due DAY  required_source_not_erased: wh/contacts",
        "Requests that would open again: 1, and perhaps 1 more, whose status the backup does not show: give --running.",
        "",
        "erasure.reopened  TOLD",
        "Messages to the ticket system: 1.",
    ]
    code, output, _ = preview("--format", "json", backup=young, policy="erasure: {sources: [wh/people]}")
    tickets = [{"type": "erasure.completed", "request_id": "UNTOLD", "sequence": 1}]
    assert (code, json.loads(output)) == (0, {"changes": [], "reopened": [], "tickets": tickets})


def spanning(start, end):
    source = msgspec.json.encode(EventRange("events", "id", [Span(0, start, end, resumed=True)]))
    return StoredRecord("facts", 0, None, b'{"version":2,"facts":[]}', [(SOURCE_HEADER, source)])


@pytest.mark.parametrize(
    ("holes", "gap"),
    [([spanning(0, 5), spanning(9, 10)], "id:0:9"), ([StoredRecord("facts", 0, None, b"junk", [], 7)], "unreadable:7")],
)
def test_the_preview_shows_that_a_gap_reopens_requests_unless_it_is_settled(preview, young, holes, gap):
    def reopened(*more):
        write_backup(young, [*read_backup(young), *more])
        _, output, _ = preview("--format", "json", backup=young, policy="erasure: {sources: [wh/people]}")
        return {one["id"]: [cause["reason"] for cause in one["causes"]] for one in json.loads(output)["reopened"]}

    assert reopened(*holes) == {"TOLD": ["events_lost"], "UNTOLD": ["events_lost"]}
    (settling,) = pack([Correction(wall_clock(), "settle", "s", "ada", "sent again", targets=(gap,))])
    assert reopened(StoredRecord("facts", 0, None, settling, [])) == {}


def test_the_running_release_says_which_requests_were_closed(preview, young):
    pages = {False: ("TOLD", "open", "more"), True: ("UNTOLD", "withdrawn", None)}

    def answer(request):
        request_id, status, cursor = pages["after=more" in request.path]
        return 200, {}, json.dumps({"erasures": [{"id": request_id, "status": status}], "next": cursor}).encode()

    with Inbox() as monitor:
        monitor.answer = answer
        _, output, _ = preview("--running", monitor.url, "--format", "json", backup=young)
        assert [(one["id"], one["before"]) for one in json.loads(output)["reopened"]] == [("UNTOLD", "withdrawn")]
        monitor.answer = lambda _: (200, {}, b"[]")
        code, output, errors = preview("--running", monitor.url, backup=young)
        assert (code, output) == (2, "") and "is no Lineagewatch monitor" in errors


def test_a_backup_that_cannot_be_read_whole_gives_no_preview(preview, tmp_path):
    (cut := tmp_path / "cut.gz").write_bytes(BACKUP.read_bytes()[:-20])
    write_backup(later := tmp_path / "later.gz", [StoredRecord("facts", 0, None, b'{"version":99}', [])])
    for backup, cause in ((cut, "cannot read the backup"), (later, "facts format 99")):
        code, output, errors = preview(backup=backup)
        assert (code, output) == (2, "") and cause in errors


def test_a_monitor_starts_from_the_checkpoint_or_else_from_the_archive(log, tmp_path, caplog):
    """The sample has the events of `stale_copy`, a void of etl/load and a mark. The topic was cut after those."""
    caplog.set_level("INFO")
    log.archive_in(place := shutil.copytree(SAMPLES / "archive-1", tmp_path / "place"))
    for value in (*[b"dropped"] * 3, b'{"version":3,"facts":[],"archived":true}'):
        log.append(log.connection.facts_topic, value)
    log.drop_before(log.connection.facts_topic, 3)
    for name, start in (("from-checkpoint", 2), ("from-archive", 0)):
        with Replica(log, tmp_path / name) as replica:
            replica.catch_up()
            view = replica.loop.view()
            assert (list(view.erasures.open), view.basis.scope.accepted, view.basis.scope.gaps) == (["R1"], 4, [])
            assert starts(caplog)[-1] == start
        shutil.rmtree(next(place.glob("*/*/checkpoints"), tmp_path / name))


def test_the_spool_gives_its_events(tmp_path):
    spool = Spool(shutil.copytree(SAMPLES / "spool-1", tmp_path / "spool"))
    with spool.claim(spool.names()) as messages:
        facts = facts_of(json.loads(message.value) for message in messages.values())
    assert {(said.name, erased.request) for fact in facts for said in fact.outputs for erased in said.erasures} == {
        ("wh/people", "DSR-1")
    }
