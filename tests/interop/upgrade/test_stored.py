"""What release 0.1.0 left in Kafka and on disk, opened by this one."""

import json
import re
import shlex
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.interop.upgrade.old_estate import (
    DECLARED,
    FORMER_NAME,
    NAME_TODAY,
    POLICY,
    OldEstate,
    identities,
    told,
)
from tests.producers.support import EMIT, kafka
from tests.support.estate import Estate
from tests.support.events import dataset_event
from tests.support.inbox import Inbox
from tests.support.monitor import Monitor
from tests.support.programs import LINEAGEWATCH, ROOT, run, wait_for
from tests.support.stack import Alertmanager

pytestmark = pytest.mark.interop


def state_of(monitor):
    """What must outlast an upgrade. The erasures SPARK and LATE are meant to change."""
    erasures = {}
    for request in ("STALE", *DECLARED):
        erasure = monitor.get(f"/api/v1/erasures/{request}").raise_for_status().json()
        erasures[request] = (
            erasure["status"],
            erasure["extended"],
            erasure["deadline"][:10],
            {one["dataset"]: (one["state"], one["reason"]) for one in erasure["datasets"]},
            [(one["action"], one["by"], one["reason"], one["time"]) for one in erasure["operator_notes"]],
        )
    alerts = {
        alert["subject"]: (alert["fingerprint"], alert["severity"], alert["handling"] and alert["handling"]["until"])
        for alert in monitor.alerts()
    }
    scope = monitor.get("/api/v1/alerts").json()["basis"]["scope"]
    return SimpleNamespace(erasures=erasures, alerts=alerts, rejected=scope["rejected"], gaps=scope["gaps"])


def assert_whole(before, after):
    assert (after.erasures, after.rejected) == (before.erasures, before.rejected)
    kept = {subject: alert for subject, alert in before.alerts.items() if subject != FORMER_NAME}
    assert after.alerts == {**kept, "SPARK": after.alerts["SPARK"], NAME_TODAY: after.alerts[NAME_TODAY]}
    assert after.alerts[NAME_TODAY][1:] == before.alerts[FORMER_NAME][1:]


def documented(heading):
    """The commands of the first block under that heading of the manual, as lists of arguments."""
    section = (ROOT / "docs/upgrading.md").read_text().partition(heading)[2]
    block = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


@pytest.fixture(scope="module")
def upgrade(old, brokers, tmp_path_factory):
    """One estate, taken from the old release to this one, and what was seen on the way."""
    folder = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        inbox = stack.enter_context(Inbox())
        alertmanager = stack.enter_context(Alertmanager(folder, inbox))
        site = OldEstate(old, brokers, folder, inbox, alertmanager=alertmanager.url)
        monitor = stack.enter_context(site.monitor)
        site.fill()
        site.must("topics", "backup", "old.backup.gz")
        site.must("export", "snapshot", "--out", "old.duckdb")
        wait_for(lambda: len(alertmanager.silences()) == 3, "the silences")
        before, history = state_of(monitor), monitor.history()
        (folder / "policy.yaml").write_text(json.dumps(POLICY))
        trial = [
            site.command(*(brokers if word == "kafka:9092" else word for word in command), program=LINEAGEWATCH)
            for command in documented("## 1. See what will change")
        ]
        # The receiver is down for the old release's last change.
        inbox.answer = lambda request: request.path == "/hook" and (503, {}, b"")
        monitor.send(dataset_event(7, "late"))
        wait_for(lambda: inbox.requests and any(one.status == 503 for one in inbox.requests), "a refused notification")
        monitor.send(dataset_event(8, "late", tags={"pii": "false"})).history()
        assert monitor.stop() == 0
        inbox.answer, monitor.program = lambda _: None, LINEAGEWATCH
        monitor.start().settle()
        yield SimpleNamespace(site=site, alertmanager=alertmanager, before=before, history=history, trial=trial)


def test_the_topics_and_the_data_directory_open_whole(upgrade):
    monitor = upgrade.site.monitor
    after = state_of(monitor)
    assert_whole(upgrade.before, after)
    assert not after.gaps
    assert not re.findall(r'reading the facts"? offset=0\b', monitor.log())[1:], "it rebuilt the store"


def test_an_extension_after_the_deadline_stays_on_record_and_moves_nothing(upgrade):
    erasure = upgrade.site.monitor.get("/api/v1/erasures/LATE").json()
    assert [note["action"] for note in erasure["operator_notes"]] == ["open", "extend"]
    assert (erasure["extended"], erasure["deadline"]) == (False, "2026-04-02T23:59:59Z")


def test_a_new_replica_agrees_with_the_upgraded_one(upgrade, tmp_path):
    with Monitor(upgrade.site.estate, tmp_path, POLICY, role="monitor") as fresh:
        assert fresh.settle().alerts() == upgrade.site.monitor.alerts()


def test_the_receiver_goes_on_where_it_was(upgrade):
    site, known = upgrade.site, set(identities(upgrade.history))

    def news():
        changes = (change for change in told(site.inbox) if identities([change])[0] not in known)
        return [(change["event"], change["alert"]["subject"]) for change in changes if change["event"] != "updated"]

    wait_for(lambda: len(news()) >= 4, "the receiver")
    assert sorted(news()) == [
        ("fired", "SPARK"),
        ("fired", "wh/late"),
        ("resolved", FORMER_NAME),
        ("resolved", "wh/late"),
    ]
    heard = identities(told(site.inbox))
    assert len(heard) == len(set(heard))


def test_alertmanager_holds_each_alert_once_and_keeps_the_silences(upgrade):
    def held():
        alerts = upgrade.alertmanager.alerts()
        return sorted((one["labels"]["fingerprint"], bool(one["status"]["silencedBy"])) for one in alerts)

    def firing():
        return sorted((alert["fingerprint"], bool(alert["handling"])) for alert in upgrade.site.monitor.alerts())

    wait_for(lambda: held() == firing(), "Alertmanager")


def test_the_preview_said_what_the_upgrade_then_announced(upgrade):
    backup, preview = upgrade.trial
    assert (backup.returncode, preview.returncode) == (0, 1), backup.stderr + preview.stderr
    assert re.findall(r"^PAGES +(\w+) +critical +\w+ +(\S+)", preview.stdout, re.MULTILINE) == [("fired", "SPARK")]
    listed = upgrade.site.command(
        *documented("## 1. See what will change")[-1], "--format", "json", program=LINEAGEWATCH
    )
    announced = upgrade.site.monitor.history()[len(upgrade.history) :]
    assert sorted(change["alert"]["fingerprint"] for change in json.loads(listed.stdout)["changes"]) == sorted(
        change["fingerprint"] for change in announced if change["alert"]["subject"] != "wh/late"
    )


def test_its_backup_is_restored(upgrade, brokers, tmp_path):
    estate = Estate(brokers)
    restored = estate.command("topics", "restore", upgrade.site.folder / "old.backup.gz")
    assert restored.returncode == 0, restored.stderr
    with Monitor(estate, tmp_path, POLICY) as monitor:
        assert_whole(upgrade.before, state_of(monitor))
        assert monitor.history()[: len(upgrade.history)] == upgrade.history


def test_the_backup_of_the_first_step_is_a_way_back(upgrade, old, brokers, tmp_path):
    with Inbox() as inbox:
        site = OldEstate(old, brokers, tmp_path, inbox)
        site.must("topics", "restore", upgrade.site.folder / "before-upgrade.gz")
        with site.monitor as monitor:
            after = state_of(monitor)
    assert (after.erasures, after.alerts) == (upgrade.before.erasures, upgrade.before.alerts)


def test_its_snapshot_is_verified_and_reported_on(upgrade):
    def verdicts(program):
        done = upgrade.site.command(
            "export", "erasure", "ATTESTED", "--from", "old.duckdb", "--format", "json", program=program
        )
        assert done.returncode == 0, done.stderr
        return re.findall(r'"(?:dataset|state|reason|by)": "[^"]*"', done.stdout)

    assert upgrade.site.command("export", "verify", "old.duckdb", program=LINEAGEWATCH).returncode == 0
    assert set(verdicts(None)) <= set(verdicts(LINEAGEWATCH))
    assert '"reason": "attested"' in verdicts(None)


def test_its_emitter_and_its_spool_reach_the_new_service(old, brokers, tmp_path, use_transport, monkeypatch):
    with Monitor(brokers, tmp_path, POLICY) as monitor:
        transport = kafka(brokers, monitor.estate.connection.lineage_topic)
        # It cannot get through, so its events stay in the spool of that destination.
        use_transport(kafka(brokers, transport["topic"], **{"security.protocol": "ssl"}))
        monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "0.1")
        emit = old / "lineagewatch-emit"
        run(emit, "classify", "wh/people", "subject_type=customer")
        run(
            emit,
            "run",
            "--job",
            "etl/copy",
            "--reads",
            "wh/people",
            "--writes",
            "wh/copy",
            "--mode",
            "append",
            "--",
            "true",
        )
        assert len(list((tmp_path / "spool").glob("*/*.json"))) == 3
        use_transport(transport)
        monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "60")
        run(EMIT, "flush")
        assert not list((tmp_path / "spool").glob("*/*"))
        run(emit, "erasure", "DSR-1", "wh/people", "--requested-at", "2026-03-01")
        erasure = monitor.settle().get("/api/v1/erasures/DSR-1").json()
        assert {one["dataset"]: one["state"] for one in erasure["datasets"]} == {
            "wh/people": "cleared",
            "wh/copy": "stale",
        }
        assert (erasure["basis"]["scope"]["rejected"], erasure["basis"]["scope"]["skipped_facets"]) == (0, {})
