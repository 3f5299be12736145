"""Two replicas with the real Alertmanager and Prometheus, and an operator at the command line."""

import json
import re
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from lineagewatch.alerts.model import fingerprint
from lineagewatch.rules.registry import KINDS
from tests.support.estate import Estate
from tests.support.events import dataset, erase, rebuild, run
from tests.support.inbox import SECRET, Inbox
from tests.support.monitor import Monitor
from tests.support.programs import LINEAGEWATCH, ROOT, wait_for
from tests.support.stack import OPS, Alertmanager, Prometheus

PERSONAL = {"subject_type": "customer"}
EVENTS = [
    *run("load", 0, writes=[dataset("customers", "OVERWRITE", PERSONAL)], purpose=("crm", "contract")),
    *rebuild("copy", 1, "customers"),
    *run("dates", 1, writes=["calendar"]),
    *erase("REQ-1", 2, "customers", purpose=("erasure", "legal-obligation")),
]
FIRING = {
    ("unclassified_dataset", "critical"): "wh/copy",
    ("unclassified_dataset", "warning"): "wh/calendar",
    ("dropped_purpose", "critical"): "etl/build-copy",
    ("unpropagated_erasure", "critical"): "REQ-1",
}


@pytest.fixture(scope="module")
def stack(brokers, tmp_path_factory):
    folder, estate = tmp_path_factory.mktemp("stack"), Estate(brokers)
    with ExitStack() as running:
        inbox, second_inbox = running.enter_context(Inbox()), running.enter_context(Inbox())
        alertmanagers = [running.enter_context(Alertmanager(folder, one)) for one in (inbox, second_inbox)]
        flags = [word for one in alertmanagers for word in ("--alertmanager", one.url)]
        receivers = {"webhook_url": f"{inbox.url}/hook", "webhook_secret": SECRET, "slack_url": f"{inbox.url}/hush"}
        replicas = [
            Monitor(estate, folder, flags=flags, group_wait="200ms", log_level="debug", **receivers) for _ in "ab"
        ]
        for replica in replicas:
            running.callback(replica.kill)
            replica.start(wait=False)
        targets = [replica.listen for replica in replicas]
        prometheus = running.enter_context(Prometheus(folder, targets, alertmanagers[0].address))
        wait_for(lambda: prometheus.values("sum(lineagewatch_ready)") == [2], "both replicas")
        wait_for(lambda: prometheus.values("sum(lineagewatch_leader)") == [1], "a leader")
        # Partitions keep no order, and an erasure that overtakes its copy is complete for a moment.
        for events in (EVENTS[:-2], [*EVENTS[-2:], b"not JSON"]):
            estate.produce(events)
            for replica in replicas:
                replica.settle()
        yield SimpleNamespace(
            estate=estate, inbox=inbox, alertmanagers=alertmanagers, replicas=replicas, prometheus=prometheus
        )


def ours(alertmanager):
    alerts = (one for one in alertmanager.alerts() if "subject" in one["labels"])
    return {one["labels"]["subject"]: one for one in alerts}


def hook_events(inbox, subject):
    changes = (change for one in inbox.taken("/hook") for change in one["changes"])
    return [change["event"] for change in changes if change["alert"]["subject"] == subject]


def test_every_alertmanager_and_receiver_hears_each_alert_once(stack):
    for alertmanager in stack.alertmanagers:
        wait_for(lambda one=alertmanager: ours(one).keys() == set(FIRING.values()), "the alerts")
    for subject in FIRING.values():
        assert wait_for(lambda one=subject: hook_events(stack.inbox, one), subject).count("fired") == 1
    wait_for(lambda: "REQ-1" in json.dumps(stack.inbox.taken("/hush")), "Slack")
    assert not any("hush" in replica.log() or SECRET in replica.log() for replica in stack.replicas)


def test_an_alerts_links_lead_to_its_page_and_its_runbook(stack):
    alert = wait_for(lambda: ours(stack.alertmanagers[0]).get("REQ-1"), "the erasure")
    assert "REQ-1" in httpx.get(alert["generatorURL"]).raise_for_status().text
    assert "Take the steps in their" in httpx.get(alert["annotations"]["runbook_url"]).raise_for_status().text


def test_a_rule_of_prometheus_reaches_the_chat(stack):
    [names] = wait_for(
        lambda: {one["groupLabels"]["alertname"] for one in stack.inbox.taken("/chat") if "job" in one["groupLabels"]},
        "an alert about the monitor",
    )
    assert names == "LineagewatchEventsRejected"


def test_every_panel_has_data_and_counts_nothing_twice(stack):
    dashboard = json.loads((OPS / "grafana" / "dashboards" / "lineagewatch.json").read_text())
    queries = {
        panel["title"]: [
            target["expr"].replace("$job", "lineagewatch").replace("$__rate_interval", "5m")
            for target in panel["targets"]
        ]
        for panel in dashboard["panels"]
        if panel["type"] != "row"
    }
    values = stack.prometheus.values
    wait_for(lambda: values("lineagewatch_events_accepted_total") == [len(EVENTS)] * 2, "a scrape of both")
    for title, expressions in queries.items():
        for expression in expressions:
            wait_for(lambda one=expression: (found := values(one)) and all(x == x for x in found), f"data in {title}")
    expected = {
        "Open erasures": [1],
        "Datasets classified": [1 / 3],
        "Jobs with a purpose": [2 / 3],
        "Rejected events": [1],
        "Gaps in the evidence": [0],
        "Alerts firing": [0] * (2 * len(KINDS) - 4) + [1] * 4,  # one series for each kind and severity
        "Critical, not acknowledged": [3],
        "Processes ready": [2],
        "Leaders": [1],
        "Receivers failing": [0],
        "Policy file": [0],
        "People who came back": [0],
        "Stores not searched for two days": [0],
    }
    for title, figures in expected.items():
        wait_for(lambda t=title, f=figures: sorted(values(queries[t][0])) == pytest.approx(f), f"{title} of {figures}")
    one_replica = "max(rate(lineagewatch_events_accepted_total[5m]))"
    assert values(f"{queries['Events accepted'][0]} / {one_replica}") == [1]
    assert len(values(queries["Nearest deadline in"][0])) == 1


def test_the_metrics_are_well_named_documented_and_all_that_ops_uses(stack):
    text = stack.replicas[0].get("/metrics").text
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert lint.returncode == 0, lint.stderr
    served = set(re.findall(r"^# TYPE (lineagewatch_\w+)", text, re.MULTILINE))
    assert served == set(re.findall(r"`(lineagewatch_\w+)`", (ROOT / "docs/reference/metrics.md").read_text()))
    ops = (OPS / "prometheus/rules.yml").read_text() + (OPS / "grafana/dashboards/lineagewatch.json").read_text()
    assert {name.removesuffix("_bucket") for name in re.findall(r"lineagewatch_\w+", ops)} <= served
    labels = set(re.findall(r'(\w+)="', text))
    assert labels == {"kind", "severity", "status", "assurance", "receiver", "le", "version"}


def test_an_operator_lists_alerts_and_drafts_a_policy(stack, tmp_path):
    url = stack.replicas[1].url
    listed = stack.estate.command("alerts", "--url", url, "--format", "json")
    assert {(one["kind"], one["severity"]): one["subject"] for one in json.loads(listed.stdout)["alerts"]} == FIRING
    assert "1 rejected" in listed.stderr
    draft = tmp_path / "draft.yaml"
    assert stack.estate.command("policy", "init", "--url", url, "--out", draft).returncode == 0
    draft.write_text(draft.read_text().replace('"wh/copy"', '"wh/cpoy"'))
    checked = stack.estate.command("policy", "check", draft, "--url", url)
    assert checked.returncode == 1
    assert "'wh/cpoy' matches no dataset seen so far; did you mean 'wh/copy'?" in checked.stdout


def test_an_ack_reaches_every_replica_and_receiver_and_changes_no_verdict(stack):
    key, (first, second) = fingerprint("unpropagated_erasure", "REQ-1"), stack.replicas

    def alert(replica):
        return next(one for one in replica.alerts() if one["fingerprint"] == key)

    before = alert(second)
    wait_for(lambda: hook_events(stack.inbox, "REQ-1"), "the alert")
    done = stack.estate.command("alerts", "ack", key, "--reason", "ticket 7", "--by", "ada", "--url", first.url)
    assert done.returncode == 0, done.stderr
    handling = wait_for(lambda: alert(second)["handling"], "the other replica")
    assert (handling["by"], handling["reason"]) == ("ada", "ticket 7")
    assert {**alert(second), "handling": None} == before
    assert second.history()[-1]["alert"]["handling"] == handling
    for alertmanager in stack.alertmanagers:
        wait_for(lambda one=alertmanager: ours(one)["REQ-1"]["status"]["state"] == "suppressed", "a silence")
    wait_for(lambda: hook_events(stack.inbox, "REQ-1")[-1] == "acknowledged", "the ack")
    stack.estate.command("alerts", "--url", second.url, "ack", key, "--reason", "handing over", "--until", "now")
    wait_for(lambda: hook_events(stack.inbox, "REQ-1")[-1] == "resumed", "the call")
    wait_for(lambda: not stack.alertmanagers[0].silences(), "the silence to go")


def test_the_survivor_of_a_kill_goes_on_with_the_same_alerts(stack, tmp_path):
    """It ends a replica, so it comes last."""
    alertmanager = stack.alertmanagers[0]
    wait_for(lambda: len(ours(alertmanager)) == len(FIRING), "the alerts")
    starts = {subject: alert["startsAt"] for subject, alert in ours(alertmanager).items()}
    survivor, leader = sorted(stack.replicas, key=lambda replica: replica.metric("leader"))
    shown = tmp_path / "shown"
    with (
        shown.open("w") as out,
        subprocess.Popen([LINEAGEWATCH, "alerts", "--follow", "--url", survivor.url], stdout=out) as follower,
    ):
        try:
            wait_for(lambda: "Alerts: 4" in shown.read_text(), "the list")
            leader.kill()
            survivor.set_policy({"datasets": {"wh/calendar": {"tags": {"subject_type": "none"}}}})
            wait_for(lambda: "resolved: unclassified_dataset wh/calendar" in shown.read_text(), "the follower")
        finally:
            follower.kill()
    del starts["wh/calendar"]
    wait_for(lambda: ours(alertmanager).keys() == starts.keys(), "the resolution")
    assert {subject: alert["startsAt"] for subject, alert in ours(alertmanager).items()} == starts
    wait_for(lambda: hook_events(stack.inbox, "wh/calendar")[-1] == "resolved", "the webhook")
