import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lineagewatch_emit import TableError
from tests.producers.support import bare
from tests.producers.tables.lake import (
    EMAIL,
    delete_on_read,
    expire,
    inspected,
    kinds,
    moment,
    people,
    rows_of,
)

pytestmark = pytest.mark.usefixtures("sent")


@pytest.fixture
def table(catalog):
    table = catalog.create_table("crm.customers", people().schema)
    table.append(people(6, 7, 8))
    return table


def test_a_catalogs_table_is_named_by_its_location_and_linked_to_its_name(table, sent, tmp_path):
    found = inspected("crm.customers", catalog="lake")
    assert found == inspected(tmp_path / "wh/crm/customers")
    assert (found["format"], kinds(found), found.keys()) == ("iceberg", ["refilled"], {"format", "commits"})
    dataset = bare(sent()[0]["dataset"])
    assert (dataset["namespace"], dataset["name"]) == ("file", f"{tmp_path}/wh/crm/customers")
    assert dataset["facets"]["symlinks"]["identifiers"] == [
        {"namespace": f"file:{tmp_path}/wh", "name": "crm.customers", "type": "TABLE"}
    ]


def test_each_snapshot_is_told_by_its_totals(table):
    table.append(people(9))
    table.delete("id = 9")
    table.overwrite(people(6))  # PyIceberg empties the table, and then appends
    assert kinds(inspected(table.location())) == ["refilled", "added", "rewrote", "refilled", "refilled"]


def test_removed_files_are_retained_until_they_are_deleted(table):
    table.overwrite(people(6))
    found = inspected(table.location())
    assert found["oldestRetained"] == found["commits"][1]["time"]

    expire(table, delete_files=False)
    expired = inspected(table.location())
    assert moment(expired["oldestRetained"]) < moment(found["oldestRetained"])
    assert (expired["commits"], expired["since"]) == (found["commits"][2:], found["commits"][2]["time"])

    expire(table, delete_files=True)
    assert "oldestRetained" not in inspected(table.location())


def test_a_rollback_is_a_restore(table):
    first = table.current_snapshot().snapshot_id
    table.overwrite(people(6))
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    created, *_, restored = inspected(table.location())["commits"]
    assert (restored["kind"], restored["asOf"]) == ("restored", created["time"])


def test_a_tag_keeps_its_files_and_the_gap_after_it_is_not_called_complete(table):
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    table.overwrite(people(6))
    expire(table, delete_files=True)
    found = inspected(table.location())
    assert [commit["time"] for commit in found["commits"]] == [found["since"]]
    assert moment(found["oldestRetained"]) < moment(found["since"])


def test_a_branchs_newer_files_may_hold_rows_that_main_lost_earlier(table):
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    table.delete("id = 7")
    table.delete("id = 8", branch="audit")
    _, erased, on_branch = inspected(table.location())["commits"]
    assert on_branch["kind"] == "added"

    expire(table, delete_files=True)
    assert moment(inspected(table.location())["oldestRetained"]) <= moment(erased["time"])


@pytest.mark.parametrize("delete", [{"position": 1}, {"email": EMAIL}])
def test_a_delete_file_hides_rows_from_readers_but_retains_them(table, delete):
    delete_on_read(table, **delete)
    assert (rows_of(7, table.location(), "id"), rows_of(8, table.location(), "id")) == (0, 1)
    created, deleted = (found := inspected(table.location()))["commits"]
    assert deleted["kind"] == "rewrote"
    assert moment(created["time"]) < moment(found["oldestRetained"]) <= moment(deleted["time"])

    table.append(people(7))
    assert rows_of(7, table.location(), "id") == 1
    expire(table, delete_files=False)
    assert moment(inspected(table.location())["oldestRetained"]) <= moment(deleted["time"])


def test_a_removed_file_outside_the_tables_folder_is_retained(table, tmp_path):
    table.delete()
    expire(table, delete_files=True)
    pq.write_table(people(7), tmp_path / "imported.parquet")
    table.add_files([f"file://{tmp_path}/imported.parquet"])
    assert "oldestRetained" not in inspected(table.location())
    table.delete("id = 7")
    assert "oldestRetained" in inspected(table.location())


def test_a_version_hint_that_lags_is_not_believed(table):
    table.append(people(9))
    folder = Path(table.location().removeprefix("file://")) / "metadata"
    for number, file in enumerate(sorted(folder.glob("*.metadata.json")), 9):
        file.rename(folder / f"v{number}.metadata.json")
    shutil.copy(folder / "v9.metadata.json", folder / "12345678-aaaa-bbbb-cccc-123456789012.metadata.json")
    (folder / "version-hint.text").write_text("10")
    assert kinds(inspected(table.location())) == ["refilled", "added"]


def test_a_folder_that_does_not_show_its_current_metadata_needs_the_catalog(table, catalog, tmp_path):
    shutil.copytree(tmp_path / "wh/crm/customers", tmp_path / "backup")
    with pytest.raises(TableError, match="is a copy of the Iceberg table at"):
        inspected(tmp_path / "backup")

    table.delete("id = 7")
    catalog.drop_table("crm.customers")
    catalog.create_table("crm.customers", people().schema).append(people(7))
    with pytest.raises(TableError, match="--catalog"):
        rows_of(7, table.location(), "id")
    assert rows_of(7, "crm.customers", "id", catalog="lake") == 1
    assert "oldestRetained" in inspected("crm.customers", catalog="lake")
    with pytest.raises(TableError, match="the catalog lake has no such table"):
        inspected("crm.nobody", catalog="lake")
