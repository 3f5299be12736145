import json
import os
import shutil

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from lineagewatch_emit import TableError
from tests.producers.tables.lake import (
    EMAIL,
    actions,
    commit,
    delta_with_deletion_vector,
    inspected,
    kinds,
    log_file,
    moment,
    people,
    shallow_clone,
    vacuum,
)

pytestmark = pytest.mark.usefixtures("sent")


@pytest.fixture
def table(tmp_path):
    write_deltalake(tmp_path / "cus tomers", people(6, 7, 8, 9), partition_by="country")
    return tmp_path / "cus tomers"


def overwrite(table, rows, **options):
    write_deltalake(table, rows, mode="overwrite", **options)


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda table: overwrite(table, people(6)), "replaced"),
        (lambda table: overwrite(table, people(6), predicate="country = 'FR'"), "added"),
        # This touches every file, and copies 7 and 6 into the new ones.
        (lambda table: overwrite(table, people(8, 9), predicate="id >= 8"), "added"),
        (lambda table: write_deltalake(table, people(1), mode="append"), "added"),
        (lambda table: DeltaTable(table).delete("id >= 8"), "rewrote"),
        (lambda table: DeltaTable(table).delete("country = 'FR'"), "rewrote"),
        (lambda table: DeltaTable(table).delete(), "replaced"),
        (lambda table: DeltaTable(table).update({"id": "id + 10"}), "rewrote"),
        (lambda table: DeltaTable(table).optimize.z_order(["id"]), "rewrote"),
    ],
)
def test_each_write_is_told_by_what_it_kept(table, write, kind):
    write(table)
    assert kinds(inspected(table)) == ["replaced", kind]


def test_removed_files_are_retained_until_the_vacuum(table):
    assert "oldestRetained" not in inspected(table)
    overwrite(table, people(6))
    found = inspected(table)
    assert found["oldestRetained"] == found["commits"][1]["time"]
    assert moment(found["oldestRetained"]).timestamp() == actions(table, 1, "commitInfo")[0]["timestamp"] / 1000

    vacuum(table)
    DeltaTable(table).alter.set_table_properties({"delta.appendOnly": "false"})
    assert inspected(table) == {"format": "delta", "commits": found["commits"]}


def test_a_restore_names_the_time_of_its_version(table):
    overwrite(table, people(6))
    DeltaTable(table).restore(0)
    created, _, restored = (found := inspected(table))["commits"]
    assert (restored["kind"], restored["asOf"]) == ("restored", created["time"])
    assert found["oldestRetained"] == restored["time"]


def test_change_data_outlasts_the_removed_file(tmp_path):
    write_deltalake(tmp_path / "t", people(6, 7), configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(tmp_path / "t").delete("id = 7")
    (tmp_path / "t" / actions(tmp_path / "t", 0, "add")[0]["path"]).unlink()
    found = inspected(tmp_path / "t")
    assert found["oldestRetained"] == found["commits"][1]["time"]


@pytest.mark.parametrize("name", ["part-9.parquet", "_temporary/0/part-9.parquet", ".backup"])
def test_a_file_that_no_commit_names_counts_from_its_own_time(table, name):
    (table / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(people(7), table / name)
    os.utime(table / name, (1_700_000_000, 1_700_000_000))
    assert inspected(table)["oldestRetained"] == "2023-11-14T22:13:20Z"


def test_hidden_rows_keep_their_date_until_their_file_is_deleted(tmp_path):
    table = tmp_path / "t"
    file = delta_with_deletion_vector(table)
    hidden_at = inspected(table)["commits"][1]["time"]
    assert inspected(table)["oldestRetained"] == hidden_at

    pq.write_table(people(6, 8), table / "purged.parquet")
    removal = {"path": file["path"], "dataChange": False, "deletionVector": file["deletionVector"]}
    commit(table, 2, "REORG", {"remove": removal}, {"add": {"path": "purged.parquet", "dataChange": False}})
    found = inspected(table)
    assert (kinds(found), found["oldestRetained"]) == (["replaced", "rewrote", "rewrote"], hidden_at)

    (table / file["path"]).unlink()
    assert "oldestRetained" not in inspected(table)


def test_a_deletion_vector_from_before_a_cleaned_log_is_as_old_as_its_file(tmp_path):
    table = tmp_path / "t"
    file = delta_with_deletion_vector(table)
    os.utime(table / file["path"], (1_700_000_000, 1_700_000_000))
    DeltaTable(table).create_checkpoint()
    for version in (0, 1):
        log_file(table, version).unlink()
        assert inspected(table)["oldestRetained"] == "2023-11-14T22:13:20Z"


def test_a_cleaned_log_proves_only_what_is_left(table):
    overwrite(table, people(6, 7))
    overwrite(table, people(6), predicate="country = 'FR'")
    DeltaTable(table).create_checkpoint()
    overwrite(table, people(8))
    whole = inspected(table)
    log_file(table, 0).unlink()
    log_file(table, 1).unlink()

    found = inspected(table)
    assert found["commits"] == whole["commits"][2:]
    assert found["since"] == whole["commits"][2]["time"]
    assert moment(found["oldestRetained"]) <= moment(whole["oldestRetained"])


def test_a_shallow_clone_names_its_source_and_retains_what_the_source_does(table, tmp_path):
    shallow_clone(table, tmp_path / "clone")
    (cloned,) = inspected(tmp_path / "clone")["commits"]
    assert cloned["kind"] == "cloned"
    assert cloned["source"] == {"namespace": "file", "name": str(table)}
    assert cloned["asOf"] == inspected(table)["commits"][0]["time"]

    removals = [{"remove": file} for file in actions(tmp_path / "clone", 0, "add")]
    commit(tmp_path / "clone", 1, "DELETE", *removals)
    assert "oldestRetained" in inspected(tmp_path / "clone")
    shutil.rmtree(table)
    assert "oldestRetained" not in inspected(tmp_path / "clone")


def test_nothing_of_a_predicate_or_of_statistics_is_sent(table, sent):
    DeltaTable(table).delete(f"email = '{EMAIL}'")
    assert EMAIL in log_file(table, 1).read_text()
    inspected(table)
    assert "example.org" not in json.dumps(sent())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda table: log_file(table, 0).unlink(), "lacks version 0"),
        (lambda table: log_file(table, 1).write_text('{"add": {"pa'), "00001.json is damaged"),
        (lambda table: commit(table, 2, "X", {"protocol": {"writerFeatures": ["catalogManaged"]}}), "a catalog holds"),
    ],
)
def test_a_log_that_cannot_be_trusted_sends_nothing(table, sent, damage, cause):
    overwrite(table, people(6))
    damage(table)
    with pytest.raises(TableError, match=cause):
        inspected(table)
    assert not sent()
