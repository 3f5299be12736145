"""Measures `lineagewatch-emit inspect` on a Delta and an Iceberg table of 10,000 commits and 100,000 files.

Each commit adds ten files and removes one of the commit before. The logs are real; the data files hold one byte,
since an inspection never opens them.
"""

import json
import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ops.bench.results import Result, run_measured

COMMITS, FILES_PER_COMMIT = 10_000, 10
_MERGE_EVERY = 100  # Iceberg's commit.manifest.min-count-to-merge
_EMIT = Path(sys.executable).with_name("lineagewatch-emit")


def measure(folder: Path) -> Iterator[Result]:
    for name, write in (("Delta", write_delta), ("Iceberg", write_iceberg)):
        table = folder / name
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, table).result()
        yield from inspect(table)


def inspect(table: Path) -> Iterator[Result]:
    """Inspect the table as it is, and then with an old orphan file, which is sought in the snapshots."""
    events = table.with_suffix(".jsonl")
    transport = json.dumps({"type": "file", "log_file_path": str(events), "append": True})
    settings = [f"OPENLINEAGE__TRANSPORT={transport}", f"LINEAGEWATCH_EMIT_SPOOL={table.with_suffix('.spool')}"]
    for case in ("first time", "again, with an old orphan file"):
        events.write_text("")
        usage = run_measured(["env", *settings, _EMIT, "inspect", table], succeeding=[0])
        yield Result(
            f"inspect {table.name}, {COMMITS:,} commits, {COMMITS * FILES_PER_COMMIT:,} files: {case}",
            f"{usage}, {events.stat().st_size / 1000:,.1f} kB sent",
            "60 s, 500 MiB",
            usage.seconds < 60 and usage.mebibytes < 500,
        )
        _touch(table / "data/orphan.parquet", 1_000_000_000_000)


def _commits(table: Path) -> Iterator[tuple[int, int, list[str]]]:
    """Write each commit's data files, and give its number, its time and their paths."""
    (table / "data").mkdir(parents=True)
    start = int(time.time() - COMMITS * 60) * 1000
    for number in range(COMMITS):
        millis = start + number * 60_000
        paths = [f"data/part-{index:05}-{uuid.uuid4()}.parquet" for index in range(FILES_PER_COMMIT)]
        for path in paths:
            _touch(table / path, millis - 1000)
        yield number, millis, paths


def _touch(file: Path, millis: int) -> None:
    file.write_bytes(b"x")
    os.utime(file, (millis / 1000, millis / 1000))


def write_delta(table: Path) -> None:
    (table / "_delta_log").mkdir(parents=True)
    bounds = {f"column_{index}": 123456789 for index in range(10)}
    statistics = json.dumps({"numRecords": 100, "minValues": bounds, "maxValues": bounds, "nullCount": bounds})
    previous: list[str] = []
    for number, millis, paths in _commits(table):
        file = {"size": 1, "partitionValues": {}, "modificationTime": millis, "dataChange": True, "stats": statistics}
        actions = [
            {"commitInfo": {"timestamp": millis, "operation": "MERGE"}},
            *({"add": {"path": path, **file}} for path in paths),
            *({"remove": {"path": path, "dataChange": True}} for path in previous[:1]),
        ]
        (table / f"_delta_log/{number:020}.json").write_text("\n".join(map(json.dumps, actions)))
        previous = paths


def write_iceberg(table: Path) -> None:
    from pyiceberg import manifest as avro
    from pyiceberg.io.pyarrow import PyArrowFileIO
    from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC as SPEC
    from pyiceberg.schema import Schema
    from pyiceberg.table.metadata import new_table_metadata
    from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
    from pyiceberg.typedef import Record
    from pyiceberg.types import LongType, NestedField

    io, status = PyArrowFileIO(), avro.ManifestEntryStatus
    schema = Schema(*(NestedField(index, f"column_{index}", LongType()) for index in range(1, 11)))
    counts, bounds = dict.fromkeys(range(1, 11), 100), dict.fromkeys(range(1, 11), bytes(8))
    figures = {"record_count": 100, "file_size_in_bytes": 1, "column_sizes": counts, "value_counts": counts}
    figures |= {"lower_bounds": bounds, "upper_bounds": bounds}
    (table / "metadata").mkdir(parents=True)

    def manifest(snapshot: int, entries: Sequence[tuple[avro.ManifestEntryStatus, int, str]]) -> avro.ManifestFile:
        output = io.new_output(f"{table}/metadata/{uuid.uuid4()}.avro")
        with avro.write_manifest(2, SPEC, schema, output, snapshot, "deflate") as writer:
            for state, sequence, path in entries:
                file = avro.DataFile.from_args(
                    content=0, file_path=f"{table}/{path}", file_format="PARQUET", partition=Record(), **figures
                )
                numbers = {"snapshot_id": snapshot, "sequence_number": sequence, "file_sequence_number": sequence}
                writer.add_entry(avro.ManifestEntry.from_args(status=state, data_file=file, **numbers))
        written = writer.to_manifest_file()
        written.sequence_number = snapshot
        return written

    merged, recent, unmerged, removal, snapshots = [], [], [], [], []
    for number, millis, (brief, *lasting) in _commits(table):
        snapshot = number + 1
        if len(recent) == _MERGE_EVERY:
            merged.append(manifest(snapshot, unmerged))
            recent, unmerged = [], []
        recent.append(manifest(snapshot, [(status.ADDED, snapshot, path) for path in lasting]))
        unmerged += [(status.EXISTING, snapshot, path) for path in lasting]
        changing = manifest(snapshot, [(status.ADDED, snapshot, brief), *removal])
        removal = [(status.DELETED, snapshot, brief)]
        listed = io.new_output(f"{table}/metadata/snap-{snapshot}.avro")
        with avro.write_manifest_list(2, listed, snapshot, number or None, snapshot, "deflate") as manifests:
            manifests.add_manifests([changing, *recent, *merged])
        files = snapshot * len(lasting) + 1
        totals = {"added-records": 1000, "total-records": files * 100, "total-delete-files": 0}
        totals |= {"added-data-files": FILES_PER_COMMIT, "total-data-files": files}
        snapshots.append(
            {
                "snapshot-id": snapshot,
                "parent-snapshot-id": number or None,
                "sequence-number": snapshot,
                "timestamp-ms": millis,
                "manifest-list": listed.location,
                "summary": {"operation": "overwrite", **{key: str(value) for key, value in totals.items()}},
            }
        )
    metadata = json.loads(new_table_metadata(schema, SPEC, UNSORTED_SORT_ORDER, str(table), {}).model_dump_json())
    log = [{key: snapshot[key] for key in ("snapshot-id", "timestamp-ms")} for snapshot in snapshots]
    metadata |= {"snapshots": snapshots, "snapshot-log": log}
    metadata |= {"current-snapshot-id": COMMITS, "last-sequence-number": COMMITS}
    (table / "metadata/v1.metadata.json").write_text(json.dumps(metadata))
