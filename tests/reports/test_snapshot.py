import dataclasses
import gzip
import random
import re
import shutil
from contextlib import nullcontext

import duckdb
import pytest

from lineagewatch.alerts.model import AlertChange
from lineagewatch.common.errors import UserError
from lineagewatch.common.files import whole
from lineagewatch.common.times import to_datetime
from lineagewatch.engine import ActiveAlerts
from lineagewatch.events.facts import AlertCommand, ErasureCommand, Gap, Rejection
from lineagewatch.reports import ReportName
from lineagewatch.reports.snapshot import NOT_CAUGHT_UP, comments
from lineagewatch.reports.snapshot.read import open_snapshot, read_erasure, read_summaries
from lineagewatch.reports.snapshot.rows import history_rows
from lineagewatch.reports.snapshot.tables import TABLES
from lineagewatch.reports.snapshot.write import Trail, copy_snapshot, write_snapshot
from tests.reports import searched
from tests.reports.shop import POLICY, events
from tests.reports.support import SAMPLES, data, reasons, rows, snapshot_of
from tests.support.events import judged, micros, viewed
from tests.support.programs import ROOT


def changed(shop, folder, statement):
    path = folder / "changed.duckdb"
    shutil.copy(shop.path, path)
    with duckdb.connect(path) as database:
        database.execute(statement)
    return path


def test_order_repeats_and_the_trail_leave_the_content_hash_alone(shop):
    shuffled = events() + events()[:7]
    random.Random(1).shuffle(shuffled)
    trail = [Rejection(0, "somewhere", "no JSON"), AlertCommand(0, "ack", "f", "ops", "why", 1)]
    with snapshot_of(shuffled, POLICY, commands=trail) as other:
        assert other.manifest.content_hash == shop.manifest.content_hash
        assert other.manifest.trail_hash != shop.manifest.trail_hash
        assert reasons(data("quality", other)) == {"rejected_events": 1, "silent_domains": ["payroll"]}


def test_a_gap_changes_the_content_since_it_keeps_requests_open(shop):
    with snapshot_of(events(), POLICY, commands=[Gap(0, "g", "lost")]) as other:
        assert other.manifest.content_hash != shop.manifest.content_hash
        assert reasons(data("quality", other)) == {"gaps": 1, "silent_domains": ["payroll"]}


@pytest.mark.parametrize(
    "other",
    [(events()[1:], POLICY, 120), (events(), {**POLICY, "grace": "1m"}, 120), (events(), POLICY, 121)],
    ids=["events", "policy", "clock"],
)
def test_the_content_hash_follows_its_three_inputs(shop, other):
    with snapshot_of(*other) as snapshot:
        assert snapshot.manifest.content_hash != shop.manifest.content_hash


def test_the_tables_answer_plain_sql(shop):
    def ask(query):
        return [tuple(row.values()) for row in shop.rows(query)]

    assert ask("SELECT aliases, personal FROM datasets WHERE name = 'wh/customers'") == [
        (["s3://lake/customers"], True)
    ]
    assert ask("SELECT name, type FROM columns ORDER BY ordinal") == [("id", "BIGINT"), ("email", "VARCHAR")]
    assert ask("SELECT source_column, target_column FROM column_edges") == [("mail", "email")]
    assert ask("SELECT source, job, runs FROM edges WHERE target = 'wh/scores'") == [("wh/customers", "etl/score", 3)]
    assert ask("SELECT parent_job, purpose FROM runs WHERE id = 'load-7'") == [("etl/nightly", "customer-care")]
    assert ask("SELECT value, stands FROM tags WHERE dataset = 'wh/customers' AND origin = 'asserted' ORDER BY 1") == [
        ("99y", False),
        ("health", True),
    ]


def test_erasures_read_back_as_the_engine_reported_them():
    commands = [
        ErasureCommand(micros(40), "attest", "REQ-1", "dpo", "by hand", ("wh/mailing",), micros(39)),
        ErasureCommand(micros(41), "extend", "REQ-1", "dpo", "complex"),
    ]
    with judged(events(), POLICY, 120, commands) as engine, snapshot_of(events(), POLICY, 120, commands) as snapshot:
        assert read_erasure(snapshot, "REQ-1") == engine.peek().erasures.report("REQ-1")
        assert read_summaries(snapshot) == engine.peek().erasures.summaries()


@pytest.mark.parametrize("request_id", searched.REQUESTS)
def test_what_searches_showed_reads_back(searched_shop, request_id):
    with viewed(searched.events(), searched.POLICY, 120) as view:
        assert read_erasure(searched_shop, request_id) == view.erasures.report(request_id)


def test_the_history_ends_at_the_clock_and_holds_each_change_once(tmp_path):
    with judged(events(), POLICY) as engine:
        alert = ActiveAlerts(engine).alerts()[0]
    times = [to_datetime(micros(hours)) for hours in (50, 50, 101)]
    same = {"fingerprint": alert.fingerprint, "change": "fired", "status": "firing", "alert": alert}
    history = [
        AlertChange(sequence=n, time=time, started_at=time, **same) for n, time in zip((1, 1, 2), times, strict=True)
    ]
    with viewed(events(), POLICY) as view:
        lagging = nullcontext(dataclasses.replace(view, waiting_for="it lagged"))
        write_snapshot(lagging, path := tmp_path / "s.duckdb", Trail(offset=1, history=lambda _: history_rows(history)))

    assert rows(path, "SELECT sequence, subject FROM alert_history") == [(1, alert.subject)]
    assert rows(path, "FROM gaps") == [(NOT_CAUGHT_UP.format(cause="it lagged"),)]
    with open_snapshot(path) as snapshot:
        assert snapshot.waiting_for() == "it lagged"


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE verdicts SET state = 'cleared' WHERE dataset = 'wh/mailing'", "content hash"),
        ("INSERT INTO edges FROM edges LIMIT 1", "content hash"),
        ("UPDATE manifest SET as_of = as_of + INTERVAL 1 DAY", "content hash"),
        ("UPDATE manifest SET events_rejected = 3", "trail hash"),
        ("INSERT INTO gaps VALUES ('x')", "trail hash"),
        ("ALTER TABLE runs ADD COLUMN extra INT", "other columns"),
    ],
)
def test_any_change_is_found(shop, tmp_path, statement, fault):
    with open_snapshot(changed(shop, tmp_path, statement)) as snapshot:
        assert fault in snapshot.faults()[0]


def test_a_newer_format_or_a_cut_file_is_refused_in_words(shop, tmp_path):
    newer = changed(shop, tmp_path, "UPDATE manifest SET format_version = 99")
    (cut := tmp_path / "cut.duckdb").write_bytes(shop.path.read_bytes()[:30_000])
    for path, message in ((newer, "upgrade Lineagewatch"), (cut, "cannot read the snapshot")):
        with pytest.raises(UserError, match=message), open_snapshot(path) as snapshot:
            snapshot.verify()


def test_a_view_in_a_snapshot_cannot_read_another_file(shop, tmp_path):
    (other := tmp_path / "other.txt").write_text("not for the report")
    view = f"DROP TABLE gaps; CREATE VIEW gaps AS SELECT content AS description FROM read_text('{other}')"
    with pytest.raises(UserError, match="disabled"), open_snapshot(changed(shop, tmp_path, view)) as snapshot:
        snapshot.evidence()


def test_parquet_keeps_hashes_and_reports_in_a_folder_of_any_name(shop, tmp_path):
    (odd := tmp_path / "name=o'brien [1]").mkdir()
    copy_snapshot(shop.path, odd / "tables", parquet=True)
    copy_snapshot(odd / "tables", odd / "back.duckdb", parquet=False)
    for path in (odd / "tables", odd / "back.duckdb"):
        with open_snapshot(path) as snapshot:
            assert snapshot.faults() == []
            assert data("art30", snapshot) == data("art30", shop)


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (path := tmp_path / "record.pdf").write_text("old")
    with pytest.raises(UserError, match="No space left"), whole(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"record.pdf": "old"}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_snapshot_of_each_format_verifies_converts_and_gives_every_report(tmp_path, version):
    """The samples were made from shop.py and searched.py. They stand for users' files, and are never made anew."""
    packed = (SAMPLES / f"format-{version}.duckdb.gz").read_bytes()
    (old := tmp_path / "old.duckdb").write_bytes(gzip.decompress(packed))
    copy_snapshot(old, tmp_path / "tables", parquet=True)
    copy_snapshot(tmp_path / "tables", path := tmp_path / "back.duckdb", parquet=False)
    with open_snapshot(old) as snapshot:
        assert (snapshot.faults(), snapshot.manifest.format_version) == ([], version)
    subjects = {"erasure": "REQ-1", "provenance": "wh/scores"}
    with open_snapshot(path) as snapshot:
        assert snapshot.faults() == []
        found = {name: data(name, snapshot, subjects.get(name)) for name in ReportName}
        assurances = {one.id: one.assurance for one in read_summaries(snapshot)}
        if version == 3:
            assert (assurances["SEEN"], assurances["REPORTED"]) == ("seen", "reported")
            assert [len(one.matches) for one in read_erasure(snapshot, "FOUND").datasets if one.matches] == [1, 2]
    assert len(found["art30"]["activities"]) == (12 if version == 3 else 9)
    assert found["erasure"]["erasure"]["status"] == "open"
    assert found["quality"]["scope"]["personal_without_upstream"] == (None if version == 1 else [])
    assert [link["commits"] for link in found["provenance"]["chain"]] == [["c0ffee"], [], ["bbb222"]]


def test_a_file_that_is_handed_out_describes_its_tables_and_columns(shop, tmp_path):
    copy_snapshot(shop.path, path := tmp_path / "kept.duckdb", parquet=False)
    tables, columns = re.findall(r"SELECT .*?(?=;)", (ROOT / "docs/reference/snapshot.md").read_text())
    assert dict(rows(path, tables)) == {table.name: table.about for table in TABLES}
    assert dict(rows(path, columns))["cleared_at"] == "When the data went. Null unless it is cleared."
    commented = rows(path, "SELECT table_name, column_name FROM duckdb_columns() WHERE comment IS NOT NULL")
    written = {(table, column) for table, own in comments._OWN.items() for column in own}
    assert written <= set(commented)
    with open_snapshot(path) as kept:
        assert (kept.faults(), kept.manifest) == ([], shop.manifest)
