"""What the earlier releases left in Kafka and on disk, opened by this one."""

import json
import re
import shlex
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.interop.upgrade.old_estate import (
    DECLARED,
    NAME_TODAY,
    POLICY,
    PURPOSE,
    REMOVED_NAME,
    REMOVED_TEXT,
    SINCE_0_2,
    OldEstate,
    about,
    identities,
    told,
)
from tests.producers.support import EMIT, kafka
from tests.support.estate import Estate
from tests.support.events import dataset_event, erase
from tests.support.inbox import Inbox
from tests.support.monitor import Monitor
from tests.support.programs import LINEAGEWATCH, ROOT, run, wait_for
from tests.support.stack import Alertmanager
from tests.upgrade.test_samples import only

pytestmark = pytest.mark.interop


# Of a verdict. The first release has only the first two.
VERDICT = ("state", "reason", "cleared_at", "observed", "inspected_at", "probed_at", "rows_found")


def state_of(site, monitor):
    """What must outlast an upgrade. The requests that are left out are meant to change."""
    erasures, fields = {}, VERDICT[:2] if site.is_first else VERDICT
    for request in ("STALE", *DECLARED, *(() if site.is_first else ("SPARK", "LATE", *SINCE_0_2))):
        erasure = monitor.get(f"/api/v1/erasures/{request}").raise_for_status().json()
        erasures[request] = (
            erasure["status"],
            erasure["extended"],
            erasure["deadline"][:10],
            {one["dataset"]: [one[field] for field in fields] for one in erasure["datasets"]},
            [(one["action"], one["by"], one["reason"], one["time"]) for one in erasure["operator_notes"]],
        )
    alerts = {
        alert["subject"]: (alert["fingerprint"], alert["severity"], alert["handling"] and alert["handling"]["until"])
        for alert in monitor.alerts()
    }
    scope = monitor.get("/api/v1/alerts").json()["basis"]["scope"]
    evidence = {} if site.is_first else monitor.get("/api/v1/evidence").json()
    kept = [erasures, [evidence.get(key) for key in ("corrections", "redactions", "holes")], scope["rejected"]]
    return SimpleNamespace(kept=kept, alerts=alerts, gaps=scope["gaps"])


def meant_to_change(site):
    """The subjects of the alerts that fire anew, and of those that resolve."""
    return {"PARTIAL", NAME_TODAY, "SPARK" if site.is_first else "art30"}, {site.former_name}


def assert_whole(site, before, monitor):
    fired, resolved = meant_to_change(site)
    wait_for(lambda: fired <= {alert["subject"] for alert in monitor.alerts()}, f"the alerts of {fired}")
    after = state_of(site, monitor)
    assert (only(before.kept, after.kept), after.gaps) == (before.kept, [])
    kept = {subject: alert for subject, alert in before.alerts.items() if subject not in resolved}
    assert {subject: alert for subject, alert in after.alerts.items() if subject not in fired} == kept
    assert after.alerts[NAME_TODAY][1:] == before.alerts[site.former_name][1:]


def paged(inbox):
    """Each set of labels that Alertmanager has told the pager of as firing."""
    alerts = (alert for page in inbox.taken("/pager") for alert in page["alerts"])
    return {frozenset(alert["labels"].items()) for alert in alerts if alert["status"] == "firing"}


def documented(heading):
    """The commands of the first block under that heading of the manual, as lists of arguments."""
    section = (ROOT / "docs/tasks/upgrade.md").read_text().partition(heading)[2]
    block = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


@pytest.fixture(scope="module")
def upgrade(old, brokers, tmp_path_factory):
    """One estate, taken from the old release to this one, and what was seen on the way."""
    folder = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as stack:
        inbox = stack.enter_context(Inbox())
        alertmanager = stack.enter_context(Alertmanager(folder, inbox))
        site = OldEstate(old, Estate(brokers), folder, inbox, alertmanager=alertmanager.url)
        monitor = stack.enter_context(site.monitor)
        site.fill()
        site.must("topics", "backup", "old.backup.gz")
        site.must("export", "snapshot", "--out", "old.duckdb")
        wait_for(lambda: len(alertmanager.silences()) == 3, "the silences")
        before, history, tickets = state_of(site, monitor), monitor.history(), site.tickets()
        signed = None if site.is_first else site.record()["sign_off"]
        (folder / "policy.yaml").write_text(json.dumps(site.policy))
        ours = {"kafka:9092": brokers, "https://lineage.example.com": monitor.url}
        backup, preview = ([ours.get(word, word) for word in one] for one in documented("## 1. See what will change"))
        site.must(*backup, program=LINEAGEWATCH)
        previews = [site.command(*preview, *form, program=LINEAGEWATCH) for form in ((), ("--format", "json"))]
        # The receiver and the ticket system are down for the old release's last changes.
        inbox.answer = lambda request: request.path in ("/hook", "/tickets") and (503, {}, b"")
        monitor.send([*dataset_event(7, "late"), *dataset_event(0, "leads", tags=about("lead"))])
        monitor.send(erase("UNTOLD", 7, "leads", purpose=PURPOSE))
        down = {"/hook"} if site.is_first else {"/hook", "/tickets"}
        wait_for(lambda: {one.path for one in inbox.requests if one.status == 503} == down, "the refusals")
        monitor.send(dataset_event(8, "late", tags={"pii": "false"})).history()
        assert monitor.stop() == 0
        last_of_old, starts = monitor.estate.history(), monitor.log().count("reading the facts")
        pages = paged(inbox)
        inbox.answer, monitor.program = lambda _: None, LINEAGEWATCH
        monitor.start().settle()
        wait_for(lambda: meant_to_change(site)[0] <= {one["subject"] for one in monitor.alerts()}, "the new alerts")
        yield SimpleNamespace(
            site=site,
            alertmanager=alertmanager,
            before=before,
            history=history,
            announced=monitor.history()[len(last_of_old) :],
            tickets=tickets,
            signed=signed,
            previews=previews,
            starts=starts,
            paged=pages,
        )


@pytest.fixture
def since_0_2(upgrade):
    if upgrade.site.is_first:
        pytest.skip("release 0.1.0 stored none of this")
    return upgrade


def test_the_topics_and_the_data_directory_open_whole(upgrade):
    monitor = upgrade.site.monitor
    assert_whole(upgrade.site, upgrade.before, monitor)
    offsets = re.findall(r'reading the facts"? offset=(\d+)', monitor.log())[upgrade.starts :]
    assert offsets and "0" not in offsets, "it rebuilt the store"


def test_what_the_tables_showed_still_decides(since_0_2):
    erasures, *_ = since_0_2.before.kept
    assert [erasures[request][0] for request in SINCE_0_2] == ["open", "open", "complete", "open", "complete"]


def test_a_sign_off_stays_on_record_for_what_it_covered(since_0_2):
    before, after = since_0_2.signed, since_0_2.site.record()["sign_off"]
    assert before["state"] == "signed"
    assert [(one["by"], one["time"], one["hash"]) for one in after["signatures"]] == [
        ("ada", before["signatures"][0]["time"], before["hash"])
    ]
    # The estate has had one more erasure since.
    assert {change["activity"] for change in after["departures"]} <= {"etl/erase"}
    *_, change = (one for one in json.loads(since_0_2.previews[1].stdout)["changes"] if one["event"] == "fired")
    assert (change["alert"]["kind"], change["alert"]["reason"]) == ("stale_sign_off", "partial")


def test_a_removed_text_keeps_its_stand_in(since_0_2):
    def exported():
        found = site.monitor.get("/api/v1/datasets", params={"q": "s3://exports"}).json()["datasets"]
        return [one["dataset"] for one in found]

    site = since_0_2.site
    [stand_in] = exported()
    site.monitor.send(dataset_event(9, REMOVED_NAME, tags={"pii": "false"}))
    assert exported() == [stand_in] and "redacted_" in stand_in
    assert REMOVED_TEXT not in json.dumps(site.estate.records("facts"))


def test_the_ticket_system_hears_what_the_preview_said_and_what_it_missed(since_0_2):
    site = since_0_2.site
    site.wait_tickets()
    previewed = [tuple(one.values()) for one in json.loads(since_0_2.previews[1].stdout)["tickets"]]
    assert previewed == [("erasure.reopened", "PARTIAL", 2), ("erasure.reopened", "QUIET", 2)]
    *news, missed = site.tickets()[len(since_0_2.tickets) :]
    assert [(one["type"], one["request_id"], one["sequence"]) for one in news] == previewed
    refused = next(one.json for one in site.inbox.requests if (one.path, one.status) == ("/tickets", 503))
    assert (missed["request_id"], missed["type"], missed["id"]) == ("UNTOLD", "erasure.completed", refused["id"])


def test_an_alerts_page_has_its_history(upgrade):
    fingerprint, *_ = upgrade.before.alerts["wh/acked"]
    wait_for(lambda: "Fires since" in upgrade.site.monitor.get(f"/alerts/{fingerprint}").text, "its history")


def test_an_extension_after_the_deadline_stays_on_record_and_moves_nothing(upgrade):
    erasure = upgrade.site.monitor.get("/api/v1/erasures/LATE").json()
    assert [note["action"] for note in erasure["operator_notes"]] == ["open", "extend"]
    assert (erasure["extended"], erasure["deadline"]) == (False, "2026-04-02T23:59:59Z")


def test_a_new_replica_agrees_with_the_upgraded_one(upgrade, tmp_path):
    def answers(monitor):
        reports = (monitor.get(f"/api/v1/erasures/{request}").json() for request in site.requests())
        return monitor.alerts(), [{**report, "basis": None} for report in reports]

    site = upgrade.site
    with Monitor(site.estate, tmp_path, site.policy, role="monitor") as fresh:
        assert answers(fresh.settle()) == answers(site.monitor)


def test_the_receiver_goes_on_where_it_was(upgrade):
    site, known = upgrade.site, set(identities(upgrade.history))

    def news():
        changes = (change for change in told(site.inbox) if identities([change])[0] not in known)
        return sorted((one["event"], one["alert"]["subject"]) for one in changes if one["event"] != "updated")

    fired, resolved = meant_to_change(site)
    brief = {"wh/late"}  # It came and went while it was down.
    expected = [("fired", one) for one in (fired | brief) - {NAME_TODAY}] + [
        ("resolved", one) for one in resolved | brief
    ]
    wait_for(lambda: set(news()) >= set(expected), "the receiver")
    assert news() == sorted(expected)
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
    text, listed = upgrade.previews
    assert (text.returncode, listed.returncode) == (1, 1), text.stderr
    paging = re.findall(r"^PAGES +fired +critical +\w+ +(\S+)", text.stdout, re.MULTILINE)
    assert paging == (["PARTIAL", "SPARK"] if upgrade.site.is_first else ["PARTIAL"])
    previewed = json.loads(listed.stdout)
    assert sorted(change["alert"]["fingerprint"] for change in previewed["changes"]) == sorted(
        change["fingerprint"] for change in upgrade.announced
    )
    reopened = {
        one["id"]: (one["before"], one["alerts"], [(cause["reason"], cause["places"]) for cause in one["causes"]])
        for one in previewed["reopened"]
    }
    forgotten = [("required_source_not_erased", ["wh/contacts"])]
    spark = {"SPARK": ("complete", True, [("mode_not_reported", ["wh/scores"])])} if upgrade.site.is_first else {}
    assert reopened == {"PARTIAL": ("complete", True, forgotten), "QUIET": ("complete", False, forgotten), **spark}
    assert {upgrade.site.requests()[request] for request in reopened} == {"open"}


def test_alertmanager_pages_only_for_what_the_preview_named(upgrade):
    def newly():
        return {dict(labels)["subject"] for labels in paged(upgrade.site.inbox) - upgrade.paged}

    changes = json.loads(upgrade.previews[1].stdout)["changes"]
    critical = (change for change in changes if change["alert"]["severity"] == "critical")
    named = {change["alert"]["subject"] for change in critical if change["pages"] or change["notifies_again"]}
    wait_for(lambda: newly() >= named, "the pages")
    assert newly() == named


@pytest.fixture
def estate(upgrade, brokers):
    """Empty topics beside the same lineage topic. Another one would be a gap."""
    return Estate(brokers, lineage_topic=upgrade.site.estate.connection.lineage_topic)


def test_its_backup_is_restored(upgrade, estate, tmp_path):
    restored = estate.command("topics", "restore", upgrade.site.folder / "old.backup.gz")
    assert restored.returncode == 0, restored.stderr
    with Monitor(estate, tmp_path, upgrade.site.policy) as monitor:
        assert_whole(upgrade.site, upgrade.before, monitor.settle())
        assert monitor.history()[: len(upgrade.history)] == upgrade.history


def test_the_backup_of_the_first_step_is_a_way_back(upgrade, old, estate, tmp_path):
    with Inbox() as inbox:
        site = OldEstate(old, estate, tmp_path, inbox)
        site.must("topics", "restore", upgrade.site.folder / "before-upgrade.gz")
        with site.monitor as monitor:
            after, before = state_of(site, monitor.settle()), upgrade.before
    # The old release reads the lineage topic again after a restore, and so counts a void's events twice.
    assert (after.kept[0], after.alerts, after.gaps) == (before.kept[0], before.alerts, [])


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
        emit = old.programs / "lineagewatch-emit"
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
