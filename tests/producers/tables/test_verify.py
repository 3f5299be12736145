import gzip
import uuid
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from lineagewatch_emit import TableError, verify
from lineagewatch_emit.tables.finder import TableFinder
from tests.producers.support import bare, kafka, spooled
from tests.producers.tables.lake import (
    EMAIL,
    delta_with_deletion_vector,
    emit,
    moment,
    people,
    rows_of,
    shallow_clone,
)

pytestmark = pytest.mark.usefixtures("sent")
UUID = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


def parquet(values):
    pq.write_table(pa.table({"key": values}), "t.parquet")
    return "t.parquet"


def test_one_scan_counts_for_all_requests(sent, tmp_path, capsys):
    write_deltalake("customers", people(6, 7, 7, 8))
    DeltaTable("customers").delete("id = 8")
    Path("requests.csv").write_text("request_id,customer\nDSR-1,7\nDSR-2,8\nDSR-3,6\nDSR-3,7\n")
    assert emit("verify", "requests.csv", "customers=ID") == 0
    (event,) = sent()
    probe = bare(event["dataset"]["facets"]["lineagewatch_probe"])
    assert [tuple(count.values()) for count in probe["counts"]] == [("DSR-1", 2), ("DSR-2", 0), ("DSR-3", 3)]
    assert moment(probe["startedAt"]) < moment(event["eventTime"])
    assert event["dataset"]["name"] == f"{tmp_path}/customers"
    assert capsys.readouterr().out == "customers: DSR-1 has 2 rows, DSR-3 has 3 rows, no rows for 1 request\n"


def test_two_columns_of_one_table_are_one_count(sent, caplog):
    pq.write_table(pa.table({"payer": [7, 6, 7], "payee": [6, 7, 7]}), "t.parquet")
    Path("requests.csv").write_text(f"request_id,email,id\nDSR-1,,7\nDSR-2,{EMAIL},\n")
    assert emit("verify", "requests.csv", "t.parquet=payer") == 2
    assert emit("verify", "requests.csv", "t.parquet=payer:id", "./t.parquet=payee:id") == 0
    (event,) = sent()
    assert event["dataset"]["facets"]["lineagewatch_probe"]["counts"] == [{"requestId": "DSR-1", "rows": 3}]
    assert "no key to look for from DSR-2" in caplog.text


def test_many_requests_go_in_several_events(sent):
    verify({f"DSR-{number}": number for number in range(2500)}, {parquet([7]): "key"})
    assert [len(event["dataset"]["facets"]["lineagewatch_probe"]["counts"]) for event in sent()] == [1000, 1000, 500]


def test_deletion_vectors_and_clones_are_read_as_a_reader_would(tmp_path):
    delta_with_deletion_vector(tmp_path / "t")
    shallow_clone(tmp_path / "t", tmp_path / "clone")
    assert [rows_of(key, "t", "id") for key in (6, 7, 8)] == [1, 0, 1]
    assert rows_of(7, "clone", "id") == 1


def test_a_renamed_iceberg_column_is_found_in_older_files(catalog):
    table = catalog.create_table("crm.customers", people().schema)
    table.append(people(7))
    table.update_schema().rename_column("email", "address").commit()
    assert rows_of(EMAIL, "crm.customers", "address", catalog="lake") == 1


def test_the_key_may_be_the_partition_column():
    pq.write_to_dataset(people(6, 7, 7), "folder", partition_cols=["email"])
    write_deltalake("delta", people(6, 7, 7), partition_by="email")
    assert rows_of(EMAIL, "folder", "email") == rows_of(EMAIL, "delta", "email") == 2


def test_a_files_own_column_comes_before_a_folder_of_that_name():
    Path("id=1").mkdir()
    pq.write_table(people(7), "id=1/a.parquet")
    Path("id=1/b.csv").write_text("id\n7\n")
    assert rows_of(7, "id=1", "id") == 2


@pytest.mark.parametrize("name", ["50% of #1?", "müller [x]", "a^b|c"])
def test_odd_folder_names_will_do(name):
    write_deltalake("plain", people(7))
    Path("plain").rename(name)
    assert rows_of(7, name, "id") == 1


@pytest.mark.parametrize(("path", "other", "cause"), [("a%20b", "a b", "% escape"), ("a\\b", "a/b", "backslash")])
def test_a_delta_table_is_not_taken_for_the_one_at_its_decoded_path(path, other, cause):
    write_deltalake(other, people(6))
    write_deltalake("plain", people(7))
    Path("plain").rename(path)
    with pytest.raises(TableError, match=cause):
        rows_of(7, path, "id")


@pytest.mark.parametrize("words", [["verify", "requests.csv", "bad=id", "good=id"], ["inspect", "bad", "good"]])
def test_a_panic_in_one_table_is_reported_and_the_others_go_on(words, monkeypatch, sent, caplog):
    for name in ("bad", "good"):
        write_deltalake(name, people(6))
    Path("requests.csv").write_text("request_id,id\nDSR-1,7\n")
    find = TableFinder.find

    def find_or_panic(finder, named):
        if named == "bad":
            write_deltalake("a[1]", people(6))  # delta-rs panics when it writes to such a path.
        return find(finder, named)

    monkeypatch.setattr(TableFinder, "find", find_or_panic)
    assert emit(*words) == 1
    assert [Path(event["dataset"]["name"]).name for event in sent()] == ["good"]
    assert "bad: reading it raised PanicException" in caplog.text


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("007", [7, 70]),
        ("7.0", [7, 70]),
        (7, ["007", "70"]),
        (7, ['="007"', "'070"]),
        ("Ann Doe <ann@example.org>", ["ann@example.org"]),
        (0, [0, 10]),
        (-7, [-7, 7]),
        (7, [7.0, None, float("nan")]),
        (7, [Decimal("7.00"), Decimal("70.00")]),
        (2**63 - 1, [2**63 - 1, 2**63 - 2]),
        (" Ann@Example.org", ["ann@example.ORG\u00a0", "anna@example.org", None]),
        ("JOSE\u0301@example.org", ["jos\u00e9@example.org"]),
        ("ann@example.info", [b"ann@example.info", b"bob@example.info"]),
        ("DE02 1203", pa.array(["DE021203", "DE021204"]).dictionary_encode()),
        (str(UUID).upper(), pa.array([UUID.bytes, bytes(16)], pa.uuid())),
        (UUID, [UUID.hex, uuid.UUID(int=0).hex]),
    ],
)
def test_a_key_matches_however_it_is_spelled(key, values):
    assert rows_of(key, parquet(values), "key") == 1


@pytest.mark.parametrize(
    ("key", "values", "cause"),
    [
        (EMAIL, [6, 7], "holds only numbers, and the key of DSR-1 is none"),
        ("C-7", ["6", "7"], "holds only numbers"),
        (1234, ["7", "1,234"], "rounded or grouped"),
        (123456789012, ["7", "1.23457E+11"], "rounded or grouped"),
        (7, [EMAIL], "holds only e-mail addresses"),
        (7, [str(UUID)], "holds only UUIDs"),
        (EMAIL, ["5f4dcc3b", "hashed"], "holds no e-mail addresses"),
        (7, [date(2026, 3, 2)], "of the type date32"),
        (7, [[7]], "of the type list"),
        (2**53 + 1, [float(2**53 + 1)], "rounded numbers"),
        (7, pa.array([None], pa.int64()), "empty in every row"),
    ],
)
def test_a_key_that_cannot_match_is_an_error_and_no_zero(sent, key, values, cause):
    with pytest.raises(TableError, match=cause):
        rows_of(key, parquet(values), "key")
    assert not sent()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.csv", "name\nAnn\n", "no header line names the column email"),
        ("b.csv", f"name,email\nDoe, Ann,{EMAIL}\n", "line 2 has 3 fields"),
        ("b.csv", f'email,note\na@example.org,"open\n{EMAIL},x\n', "check its quotes"),
        ("b.json", "{}", "neither Parquet nor CSV"),
        ("t/_delta_log/0.json", "{}", "holds other tables"),
    ],
)
def test_one_file_that_cannot_be_searched_fails_its_folder(sent, name, content, cause):
    Path("folder", name).parent.mkdir(parents=True)
    Path("folder", name).write_text(content)
    pq.write_table(people(6), "folder/a.parquet")
    with pytest.raises(TableError, match=cause):
        rows_of(EMAIL, "folder", "email")
    assert not sent()


def test_a_missing_table_is_no_zero_and_the_others_go_on(sent):
    with pytest.raises(TableError, match="mistyped: there are no files"):
        verify({"DSR-1": 7}, {"mistyped": "key", parquet([7]): "key"})
    assert len(sent()) == 1


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeffRequest ID;Email\r\nDSR-1;{EMAIL}\r\n;\r\n",
        f'Open requests\n\n"email", "request_id",\n"{EMAIL}", "DSR-1",\n',
        f"email\trequestId\r{EMAIL} \t DSR-1",
    ],
)
def test_csv_is_read_as_people_save_it(text):
    Path("requests.csv").write_bytes(text.encode())
    Path("t.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert verify("requests.csv", {"t.csv.gz": "email"}) == {"t.csv.gz": {"DSR-1": 1}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"DSR-1,{EMAIL}\n".encode(), "no header line names the column request_id"),
        (f"request_id,email\n{EMAIL},DSR-1\n".encode(), "line 2 has an address as its request id"),
        (b"request_id,email\nDSR-1,\n", "line 2 has no key"),
        (b"request_id,id\nDSR-1,1.23457E+11\n", "line 2: a spreadsheet has rounded"),
        (b"request_id,id\n", "lists no request"),
        (f"request_id,email\nDSR-1,{EMAIL}\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_list_of_requests_is_refused_without_quoting_it(capsys, content, cause):
    Path("requests.csv").write_bytes(content)
    assert emit("verify", "requests.csv", f"{parquet([7])}=key") == 2
    message = capsys.readouterr().err
    assert cause in message
    assert EMAIL not in message


def test_no_key_reaches_the_spool_a_log_or_an_error(tmp_path, use_transport, dead_broker, monkeypatch, caplog, capfd):
    use_transport(kafka(dead_broker, "events"))
    monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "0")
    caplog.set_level("DEBUG")
    for name in ("whole", "damaged"):
        write_deltalake(name, people(7), partition_by="email")
    next(Path("damaged").glob("email=*/*.parquet")).write_text(f"PAR1 {EMAIL}")
    Path("headless.csv").write_text(f"7,{EMAIL}\n")
    Path("requests.csv").write_text(f"request_id,key\nDSR-1,{EMAIL}\n")

    datasets = ["whole=email", "damaged=country", "headless.csv=email", f"{parquet([7])}=key"]
    assert emit("verify", "requests.csv", *datasets) == 1
    assert [record.levelname for record in caplog.records].count("ERROR") == 3
    (event,) = spooled(tmp_path)
    assert "DSR-1" in event.read_text()
    assert "person7" not in event.read_text() + caplog.text + "".join(capfd.readouterr())
