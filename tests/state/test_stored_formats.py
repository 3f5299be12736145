"""What a release stored must open for good. The samples are never made anew: a new format gets new ones."""

import json
import tarfile
from pathlib import Path

import pytest

from lineagewatch.alerts.active import ActiveAlerts
from lineagewatch.alerts.model import fingerprint
from lineagewatch.events.facts import FACTS_VERSION, AlertCommand
from lineagewatch.events.records import unpack
from lineagewatch.policy.model import Policy
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.scope import scope_of
from lineagewatch.service.data_dir import DataDir
from lineagewatch.state.fold import fold
from lineagewatch.state.keys import STORE_VERSION
from lineagewatch.state.store import Store
from tests.support.events import dataset_event, facts_of, micros, rebuild

SAMPLES = Path(__file__).with_name("samples")


def from_facts(sample, folder):
    store = Store(folder)
    for offset, record in enumerate(sample.read_bytes().splitlines(), 1):
        fold(store, unpack(record), offset)
    return store


def from_files(sample, folder):
    with tarfile.open(sample) as archive:
        archive.extractall(folder, filter="data")
    return Store(folder)


@pytest.mark.parametrize(
    ("sample", "open_sample"),
    [
        *((f"facts-{version}.ndjson", from_facts) for version in range(1, FACTS_VERSION + 1)),
        *((f"store-{version}.tar.gz", from_files) for version in range(1, STORE_VERSION + 1)),
    ],
)
def test_a_stored_sample_opens_whole_and_goes_on(sample, open_sample, tmp_path):
    with open_sample(SAMPLES / sample, tmp_path) as store:
        active = ActiveAlerts(engine := Engine(store, Policy()))
        active.refresh(micros(100))
        scope, erasure = scope_of(store), engine.erasure("R1")
        assert (scope.accepted, scope.rejected, scope.gaps) == (15, 1, ["offsets 3 to 9 expired"])
        assert store.offset == len((SAMPLES / "facts-1.ndjson").read_bytes().splitlines())
        assert {one.dataset: one.state for one in erasure.datasets} == {
            "hive://meta/crm.copy": "stale",
            "wh/declared": "unverified",
            "wh/report": "cleared",
            "wh/src": "cleared",
        }
        assert (erasure.extended, erasure.deadline.isoformat()) == (True, "2026-06-01T23:59:59+00:00")
        assert {(one.subject, one.reason, one.owner, bool(one.handling)) for one in active.alerts()} == {
            ("etl/copy", "dropped", "team-crm", True),
            ("R1", "stale", None, False),
            ("wh/declared", "never_classified", None, False),
        }
        copy = engine.graph.record("hive://meta/crm.copy")
        assert store.blob(copy.schema[2]) == [["iban", "text"]]
        assert store.blob(copy.columns["etl/copy"][1]) == [["iban", "wh/src", "iban", True, False]]
        assert json.dumps(store.run("etl/copy", "first").notes) == '[["model_version", "v1"]]'
        assert len(store.shapes[next(store.runs_of("etl/wide")).shape].inputs) == 60

        engine.apply(facts_of(rebuild("hive://meta/crm.copy", 50, "src")))
        active.refresh(micros(100))
        assert engine.erasure("R1").datasets[0].state == "cleared"


def test_a_store_of_format_1_is_judged_by_todays_names_and_habits(tmp_path):
    with from_files(SAMPLES / "store-1-spark.tar.gz", tmp_path) as store:
        (engine := Engine(store, Policy())).evaluate(micros(100))
        assert {one.dataset: one.reason for one in engine.erasure("R1").datasets} == {
            "abfss://crm@acct.dfs.core.windows.net/people": "in_old_versions",
            "wh/a": "mode_not_reported",
            "wh/b": "only_appended",
        }


def test_an_ack_from_before_a_respelling_holds_in_an_upgraded_store(tmp_path):
    former = "abfs://crm@acct.dfs.core.windows.net/people"
    with from_files(SAMPLES / "store-1-spark.tar.gz", tmp_path) as store:
        active = ActiveAlerts(engine := Engine(store, Policy()))
        engine.apply(facts_of(dataset_event(50, former, tags={})))
        active.refresh(micros(100))
        ack = AlertCommand(micros(99), "ack", fingerprint("unclassified_dataset", former), "ada", "on it", micros(200))
        engine.apply([ack])
        active.refresh(micros(100))
        assert [alert.subject for alert in active.alerts() if alert.handling] == [former.replace("abfs", "abfss")]


def test_upgrading_a_store_shows_progress_and_leaves_nothing_of_an_earlier_try(tmp_path):
    with tarfile.open(SAMPLES / "store-1.tar.gz") as archive:
        archive.extractall(tmp_path / "store", filter="data")
    (tmp_path / "store.format-1").mkdir()
    data_dir, beats = DataDir(tmp_path), []
    assert not (tmp_path / "store.format-1").exists()
    with data_dir.open_store(on_progress=lambda: beats.append(1)) as store:
        assert beats and store.meta("version") == STORE_VERSION
