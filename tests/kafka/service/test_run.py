import json
import re
from itertools import islice

import jsonschema
import yaml

from lineagewatch.common.times import format_time, wall_clock
from tests.kafka.service.admin import Admin
from tests.kafka.service.fleet import workload
from tests.support.events import dataset, dataset_event
from tests.support.monitor import Monitor
from tests.support.programs import ROOT, corpus, wait_for


def changes(monitor):
    return [(change["alert"]["subject"], change["change"], change["sequence"]) for change in monitor.history()]


def test_the_fraud_walk_has_two_unclassified_sources(estate, tmp_path):
    events = corpus("fraud-walk")
    with Monitor(estate, tmp_path) as monitor:
        assert estate.command("send", events).returncode == 0
        monitor.settle().history()
    assert {alert["subject"] for alert in estate.firing().values() if alert["kind"] == "unclassified_dataset"} == {
        "cordata://fraud/fraud_raw.transactions",
        "cordata://policy/policy_raw.claims",
    }


def test_the_acme_erasure_is_as_check_says_also_after_a_restart(estate, tmp_path):
    events = corpus("acme-demo")
    with Monitor(estate, tmp_path, policy={"erasure": {"jobs": ["acme.crm/subject-erasure"]}}) as monitor:
        estate.command("send", events)
        checked = json.loads(
            estate.program("check", events, "--policy", monitor.policy_file, "--format", "json").stdout
        )
        assert monitor.settle().alerts() == checked["alerts"]
        (erasure,) = (alert["erasure"] for alert in monitor.alerts() if alert["erasure"])
        assert {one["dataset"].rpartition("/")[2]: one["state"] for one in erasure["datasets"]} == {
            "billing_curated.dunning_cases": "stale",
            "crm_curated.customers": "unverified",
            "billing_curated.invoices": "unverified",
        }
        (verdicts,) = checked["erasures"]
        assert monitor.get(f"/api/v1/erasures/{verdicts['id']}").json()["datasets"] == verdicts["datasets"]
        said = monitor.history()
        monitor.stop()
        Admin(estate).expire(estate.connection.lineage_topic)  # So only the store can know.
        Admin(estate).expire(estate.connection.facts_topic)

        assert monitor.start().alerts() == checked["alerts"]
        assert monitor.metric("evidence_gaps") == 0
        assert monitor.history() == said


def test_a_first_start_on_a_backlog_announces_only_what_still_fires(estate, tmp_path):
    estate.create_topics()
    events = [event for events in islice(workload(seed=1), 6000) for event in events]
    estate.produce(events)
    with Monitor(estate, tmp_path) as monitor:
        assert monitor.metric("events_accepted_total") == len(events)
        assert sorted(changes(monitor)) == sorted((alert["subject"], "fired", 1) for alert in monitor.alerts())
        assert len(monitor.alerts()) > 10


def test_alerts_follow_the_clock_the_events_and_the_policy(estate, tmp_path):
    with Monitor(estate, tmp_path, policy={"grace": "3s"}, log_format="json") as monitor:
        estate.produce([{"eventTime": format_time(wall_clock()), "dataset": dataset("new")}, b"junk"])
        wait_for(estate.firing, "the grace to run out")

        monitor.policy_file.write_text("graec: 1h")
        wait_for(lambda: monitor.metric("policy_reload_failed"), "the bad policy to be noticed")
        assert len(monitor.alerts()) == 1

        monitor.set_policy({"grace": "3s", "datasets": {"wh/new": {"ignore": True}}})
        wait_for(lambda: not estate.firing(), "the new policy")
        assert monitor.metric("policy_reload_failed") == 0

        monitor.send(dataset_event(0, "old"))
        assert changes(monitor) == [("wh/new", "fired", 1), ("wh/new", "resolved", 2), ("wh/old", "fired", 1)]
        assert monitor.stop() == 0

    lines = [json.loads(line) for line in monitor.log().splitlines()]
    assert any(re.search("line 1.*did you mean 'grace'", line.get("error", "")) for line in lines)
    for topic, schema in {"facts": "facts", "alerts": "alerts", "history": "alerts", "rejected": "rejected"}.items():
        records = estate.records(topic)
        assert records
        for record in records:
            jsonschema.validate(record, json.loads((ROOT / f"topics/{schema}.schema.json").read_text()))


def test_a_recreated_alerts_topic_is_refilled_from_the_history(estate, tmp_path):
    with Monitor(estate, tmp_path) as monitor:
        said = monitor.send(dataset_event(0, "kept") + dataset_event(0, "mended")).history()
        Admin(estate).delete(estate.connection.alerts_topic)
        estate.create_topics()
        wait_for(lambda: len(estate.firing()) == 2, "the refill")
        assert estate.history() == said

        monitor.stop()
        Admin(estate).delete(estate.connection.alerts_topic)
        estate.produce(dataset_event(1, "mended", tags={"pii": "false"}))
        monitor.start()
        assert changes(monitor)[2:] == [("wh/mended", "resolved", 2)]


def test_topics_are_created_from_the_manifest_and_existing_ones_are_kept(estate):
    connection = estate.connection
    estate.cluster.create(connection.lineage_topic, 2, {"cleanup.policy": "compact"})
    wait_for(lambda: estate.cluster.describe([connection.lineage_topic]), "the topic")

    done = estate.command("topics", "apply")

    assert done.returncode == 0
    assert done.stdout.count("created") == 4
    assert "is compacted" in done.stderr
    assert estate.cluster.describe([connection.lineage_topic])[connection.lineage_topic].partitions == 2
    wanted = yaml.safe_load((ROOT / "topics/manifest.yaml").read_text())["topics"]["facts"]["config"]
    assert {key: str(value) for key, value in wanted.items()}.items() <= estate.cluster.config(
        connection.facts_topic
    ).items()


def test_a_facts_topic_that_would_lose_history_is_refused(estate, tmp_path):
    estate.create_topics()
    facts, admin = estate.connection.facts_topic, Admin(estate)
    admin.configure(facts, "retention.ms", 604_800_000)
    done = estate.program("run", "--data-dir", tmp_path, "--listen", "127.0.0.1:0")
    assert done.returncode == 2
    assert f"--alter --topic {facts} --add-config retention.ms=-1" in done.stderr

    admin.configure(facts, "retention.ms", -1)
    admin.repartition(facts, 3)
    done = estate.command("topics", "apply")
    assert done.returncode == 2
    assert "has 3 partitions" in done.stderr
