"""Writes small tables, including the features that the Python libraries read but cannot write."""

import json
import os
import struct
import time
import uuid
import zlib
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestListWriterV2,
    ManifestWriterV2,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap

from lineagewatch_emit import inspect, verify
from lineagewatch_emit.tables.finder import TableInspector
from tests.producers.support import bare, events_in

EMAIL = "person7@example.org"
AT_ANY_TIME = "2000-01-01T00:00:00Z"


def people(*ids):
    """Odd ids live in DE, and even ones in FR."""
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "email": pa.array([f"person{number}@example.org" for number in ids], pa.string()),
            "country": pa.array(["DE" if number % 2 else "FR" for number in ids], pa.string()),
        }
    )


def inspected(location, **options):
    """The facet that an inspection of the whole log sends."""
    inspect(location, whole_log=True, **options)
    return bare(events_in(Path("events.jsonl"))[-1]["dataset"]["facets"]["lineagewatch_inspection"])


def left_in(location, catalog=None):
    """Where an inspection says that removed rows are left."""
    _, findings = TableInspector(catalog).inspect(location)
    return findings.retained and findings.retained.where


def kinds(inspection):
    return [commit["kind"] for commit in inspection["commits"]]


def rows_of(key, dataset, column, **options):
    (counts,) = verify({"DSR-1": key}, {dataset: column}, **options).values()
    return counts["DSR-1"]


def moment(text):
    return datetime.fromisoformat(text)


def vacuum(path):
    time.sleep(0.005)
    DeltaTable(path).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)


def log_file(path, version):
    return path / f"_delta_log/{version:020}.json"


def actions(path, version, kind):
    return [
        action[kind] for action in map(json.loads, log_file(path, version).read_text().splitlines()) if kind in action
    ]


def commit(path, version, operation, *changes, millis=None, **parameters):
    """Write a Delta commit as Spark would."""
    time.sleep(0 if millis else 0.005)
    info = {"timestamp": millis or int(time.time() * 1000), "operation": operation, "operationParameters": parameters}
    log_file(path, version).parent.mkdir(parents=True, exist_ok=True)
    log_file(path, version).write_text("\n".join(map(json.dumps, [{"commitInfo": info}, *changes])))


def edit_commit(path, version, change):
    """Call `change` on each action of a commit, and keep those for which it returns no False."""
    lines = [json.loads(line) for line in log_file(path, version).read_text().splitlines()]
    log_file(path, version).write_text("\n".join(json.dumps(line) for line in lines if change(line) is not False))


def copy_in_place(path):
    """Give all files new times, as `cp -r` and `aws s3 sync` do."""
    later = time.time() + 60
    for file in Path(path).rglob("*"):
        os.utime(file, (later, later))


def local(url):
    return Path(url.removeprefix("file://"))


def edit_metadata(table, change):
    file = local(table.metadata_location)
    metadata = json.loads(file.read_text())
    change(metadata)
    file.write_text(json.dumps(metadata))
    return file


def delta_with_deletion_vector(path):
    """Version 0 has the people 6 to 8, and version 1 hides 7."""
    write_deltalake(path, people(6, 7, 8), configuration={"delta.enableDeletionVectors": "true"})
    (file,) = actions(path, 0, "add")
    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + BitMap([1]).serialize()
    stored = path / f"deletion_vector_{uuid.uuid4()}.bin"
    stored.write_bytes(b"\x01" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {
        "storageType": "p",
        "pathOrInlineDv": stored.as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 1,
    }
    removal = {"path": file["path"], "dataChange": True, "deletionTimestamp": int(time.time() * 1000)}
    commit(path, 1, "DELETE", {"remove": removal}, {"add": {**file, "deletionVector": vector}})
    return {**file, "deletionVector": vector}


def shallow_clone(source, path):
    """Clone version 0."""
    files = [{"add": {**file, "path": f"file:{source}/{file['path']}"}} for file in actions(source, 0, "add")]
    table = [{kind: actions(source, 0, kind)[0]} for kind in ("protocol", "metaData")]
    commit(path, 0, "CLONE", *table, *files, source=f"spark_catalog.crm.{source.name}", sourceVersion=0)


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def delete_on_read(table, *, position=None, email=None):
    """Commit an Iceberg delete file, for a position in the only data file or for an address."""
    parent, folder = table.current_snapshot(), table.location().removeprefix("file://")
    path = f"{folder}/data/{uuid.uuid4()}-deletes.parquet"
    if email:
        field_ids = [table.schema().find_field("email").field_id]
        rows = pa.table({"email": [email]}, schema_to_pyarrow(table.schema().select("email")))
    else:
        (task,) = table.scan().plan_files()
        field_ids, rows = None, pa.table({"file_path": [task.file.file_path], "pos": [position]})
    pq.write_table(rows, path)
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES if email else DataFileContent.POSITION_DELETES,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=Path(path).stat().st_size,
        equality_ids=field_ids,
    )
    snapshot_id, sequence = table.metadata.new_snapshot_id(), table.metadata.next_sequence_number()
    manifest, listed = (table.io.new_output(f"{folder}/metadata/{uuid.uuid4()}.avro") for _ in range(2))
    with _DeleteManifestWriter(table.spec(), table.schema(), manifest, snapshot_id, "null") as deletes:
        deletes.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot_id, data_file=file))
    with ManifestListWriterV2(listed, snapshot_id, parent.snapshot_id, sequence, "null") as manifests:
        manifests.add_manifests([deletes.to_manifest_file(), *parent.manifests(table.io)])
    figures = {**parent.summary.additional_properties, "added-delete-files": "1", "total-delete-files": "1"}
    figures |= {"added-records": "0", "added-data-files": "0"}
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listed.location,
        summary=Summary(Operation.DELETE, **figures),
    )
    move = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), move))
    table.refresh()


def expire(table, *, delete_files):
    """Expire all snapshots that no branch or tag names. PyIceberg, unlike Spark, leaves their files."""
    table.maintenance.expire_snapshots().older_than(datetime(2100, 1, 1, tzinfo=UTC)).commit()
    table.refresh()
    if delete_files:
        kept = set(table.inspect.all_files()["file_path"].to_pylist())
        for file in Path(table.location().removeprefix("file://")).glob("data/**/*.parquet"):
            if f"file://{file}" not in kept:
                file.unlink()
