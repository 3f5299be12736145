import gzip
import json
import uuid
from datetime import date
from decimal import Decimal
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from lineagewatch_emit import TableError, verify
from lineagewatch_emit.spool import spool_root
from lineagewatch_emit.tables.finder import TableFinder
from tests.producers.support import bare, emit, kafka, spooled
from tests.producers.tables.lake import EMAIL, delta_with_deletion_vector, moment, people, rows_of, shallow_clone

pytestmark = pytest.mark.usefixtures("sent")
UUID = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


def parquet(values):
    pq.write_table(pa.table({"key": values}), "t.parquet")
    return "t.parquet"


def probes(sent):
    return [bare(event["dataset"]["facets"]["lineagewatch_probe"]) for event in sent()]


def covered(probe):
    """For each request, its rows and each key's columns, unread columns and findings."""
    columns = itemgetter("columns", "unread")
    return {
        count["requestId"]: (
            count["rows"],
            [(*columns(probe["coverage"][key["coverage"]]), key.get("foundIn")) for key in count["keys"]],
        )
        for count in probe["counts"]
    }


@pytest.fixture
def tickets():
    table = {
        "id": pa.array([7, 8], pa.int16()),
        "customer_id": pa.array([5, 7], pa.int16()),
        "email": ["bo@example.org", "cy@example.org"],
        "history": [[{"text": f"Please answer to {EMAIL}."}], []],
        "day": [date(2026, 3, 2)] * 2,
    }
    pq.write_table(pa.table(table), "tickets.parquet")
    Path("requests.csv").write_text(f"request_id,email,phone,customer_id\nDSR-1,{EMAIL},+49 30 1234567,7\n")
    return "tickets.parquet"


def test_a_count_names_the_columns_that_it_did_not_read(sent, tickets, caplog):
    assert emit("verify", "requests.csv", f"{tickets}=email") == 0
    distinctive = (["email"], ["history"], None)
    assert covered(*probes(sent)) == {"DSR-1": (0, [distinctive, distinctive, ([], ["customer_id"], None)])}
    assert [one.get("tied") for one in probes(sent)[0]["coverage"]] == [None, True]
    gap, unfound = caplog.messages
    assert "a zero clears nothing here, since a key could also be in history, customer_id" in gap
    assert "DSR-1: a key was found nowhere in this run" in unfound


def test_a_bare_dataset_is_read_wherever_a_key_could_be(sent, tickets, caplog):
    assert emit("verify", "requests.csv", tickets) == 0
    assert verify("requests.csv", {tickets: None}) == verify("requests.csv", {tickets: []}) == {tickets: {"DSR-1": 2}}
    texts = ["email", "history"]
    keys = [(texts, [], ["history"]), (texts, [], None), (["customer_id"], [], ["customer_id"])]
    assert [covered(probe) for probe in probes(sent)] == [{"DSR-1": (2, keys)}] * 3
    assert not caplog.messages


def test_a_key_that_another_dataset_holds_needs_no_warning(tickets, caplog):
    verify({"DSR-1": EMAIL}, {parquet(["bo@example.org"]): None, tickets: None})
    assert not caplog.messages


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"name": ["Ann Example"], "day": ["2026-03-02 09:00:00"], "order": [str(UUID)]}, "none of its columns holds"),
        ({"item": ["A hat with a wide brim"], "created_at": [1_800_000_000]}, "it knows people by customer_id"),
    ],
)
def test_a_table_that_knows_people_by_another_key_gives_no_zero(sent, caplog, columns, cause):
    pq.write_table(pa.table({"customer_id": [7], **columns}), "orders.parquet")
    Path("requests.csv").write_text(
        f"request_id,key,customer_id\nDSR-1,{EMAIL}; +49301234567,\nDSR-2,bo@example.org,8\n"
    )
    assert emit("verify", "requests.csv", "orders.parquet") == 1
    assert list(covered(*probes(sent))) == ["DSR-2"]
    assert cause in caplog.text
    assert "Nothing was sent for DSR-1" in caplog.text


def test_a_title_above_a_table_earns_it_no_zero():
    Path("t.csv").write_text("Exported on 2026-03-02 by HR\n\nfirst_name,born\nAnn,May\nBo,June\n")
    with pytest.raises(TableError, match="none of its columns holds"):
        rows_of(EMAIL, "t.csv", None)


@pytest.mark.parametrize(
    "columns",
    [{"id": [1], "body": ["Thanks"]}, {"customer_id": [8], "to": [["bo@example.org"]]}, {"visitor": ["ab12" * 8]}],
)
def test_a_table_that_could_have_held_the_address_gives_a_zero(columns):
    pq.write_table(pa.table(columns), "t.parquet")
    assert rows_of(EMAIL, "t.parquet", None) == 0


@pytest.mark.parametrize(
    "values", [[gzip.compress(EMAIL.encode())], [{"metadata": b"\1", "value": f"M{EMAIL}".encode()}]]
)
def test_compressed_and_variant_values_stay_unread(sent, values, caplog):
    pq.write_table(pa.table({"email": ["bo@example.org"], "blob": values}), "t.parquet")
    verify({"DSR-1": EMAIL}, {"t.parquet": None})
    assert covered(*probes(sent)) == {"DSR-1": (0, [(["email", "blob"], ["blob"], None)])}
    assert "values in blob are compressed or encoded" in caplog.text


def test_a_column_name_that_is_data_is_searched_and_not_sent(sent):
    Path("headless.csv").write_text(f"Ann Example,{EMAIL}\nBo Example,bo@example.org\n")
    Path("titled.csv").write_text(f"Orders of {EMAIL}\n\nitem,cents\nhat,900\ncap,700\n")
    pq.write_table(pa.table({"day": [1], EMAIL: [2], "bo@example.org": ["x"]}), "pivoted.parquet")
    verify({"DSR-1": EMAIL}, dict.fromkeys(["headless.csv", "titled.csv", "pivoted.parquet"]))
    assert [covered(probe)["DSR-1"] for probe in probes(sent)] == [
        (1, [(["#1", "#2"], [], ["#2"])]),
        (1, [(["item", "cents", "#0"], [], ["#0"])]),
        (1, [(["#3"], [], ["#2"])]),
    ]
    with pytest.raises(TableError, match=r"it has day, #2, #3\)"):
        rows_of(EMAIL, "pivoted.parquet", "email")


def test_a_folders_files_may_differ_and_its_path_may_have_an_equals_sign(sent):
    Path("t/day=1").mkdir(parents=True)
    pq.write_table(pa.table({"cc": [1]}), "t/day=1/a.parquet")
    pq.write_table(pa.table({"cc": [EMAIL], "Mail": [EMAIL]}), "t/day=1/b.parquet")
    Path("t/day=1/c.csv").write_text(f"to,to,\nbo@example.org,{EMAIL},\n")
    Path("requests.csv").write_text(f"request_id,email\nDSR-1,{EMAIL}\n")
    assert emit("verify", "requests.csv", "t/day=1") == 0
    ((rows, [(_, unread, found_in)]),) = covered(*probes(sent)).values()
    assert (rows, unread, sorted(found_in)) == (2, [], ["#2", "Mail", "cc"])


def test_an_unknown_code_page_gives_no_zero_for_a_key_beyond_ascii():
    Path("t.csv").write_bytes(f"email\n\u0142ukasz@example.org\n{EMAIL}\n".encode("cp1250"))
    assert rows_of(EMAIL, "t.csv", "email") == 1
    with pytest.raises(TableError, match="save it as UTF-8"):
        rows_of("\u0142ukasz@example.org", "t.csv", "email")


def test_a_keys_id_depends_on_the_secret_and_the_request_but_not_on_its_spelling(sent, monkeypatch):
    def ids(requests):
        verify(requests, {parquet(["030 7654321"]): "key"})
        return [key["id"] for count in probes(sent)[-1]["counts"] for key in count["keys"]]

    monkeypatch.delenv("LINEAGEWATCH_KEYRING_SECRET", raising=False)
    first, other = ids({"DSR-1": "+49 30 1234567", "DSR-2": "+49 30 1234567"})
    assert ids({"DSR-1": ["030 / 123 45 67", "0049 30 1234567"]}) == [first] != [other]
    assert (spool_root() / "key-ids.secret").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("LINEAGEWATCH_KEYRING_SECRET", "another")
    assert ids({"DSR-1": "+49 30 1234567"}) != [first]


def test_events_stay_small_however_many_columns_hold_the_keys(sent):
    addresses = [f"person{number}@example.org" for number in range(200)]
    pq.write_table(pa.table({f"{'long_' * 20}{number}": addresses for number in range(60)}), "t.parquet")
    verify({f"DSR-{number}": address for number, address in enumerate(addresses)}, {"t.parquet": None})
    assert max(len(json.dumps(event)) for event in sent()) < 300_000
    assert sum(len(covered(probe)) for probe in probes(sent)) == 200


@pytest.mark.parametrize(
    ("readers", "writers", "cause"),
    [
        ([], ["coordinatedCommits-preview"], r"a catalog holds its newest commits \(coordinatedCommits\)"),
        (["catalogManaged"], ["catalogManaged"], "catalogManaged"),
        (["madeUp"], ["madeUp"], "its table feature madeUp is unknown"),
    ],
)
def test_a_delta_feature_that_cannot_be_read_is_named(sent, readers, writers, cause):
    write_deltalake("t", people(6))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers}
    Path(f"t/_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(TableError, match=cause):
        rows_of(EMAIL, "t", "email")
    assert not sent()


@pytest.mark.parametrize(("spoil", "cause"), [(Path.unlink, "is missing"), (lambda f: f.write_text("PAR1"), "damaged")])
def test_a_librarys_refusal_gives_its_reason_and_no_path(spoil, cause):
    write_deltalake("t", people(7), partition_by="email")
    spoil(next(Path("t").glob("email=*/*.parquet")))
    with pytest.raises(TableError, match=cause) as raised:
        verify({"DSR-1": EMAIL}, {"t": None})
    assert "person7" not in str(raised.value)


def test_one_scan_counts_for_all_requests(sent, tmp_path, capsys):
    write_deltalake("customers", people(6, 7, 7, 8))
    DeltaTable("customers").delete("id = 8")
    Path("requests.csv").write_text("request_id,customer\nDSR-1,7\nDSR-2,8\nDSR-3,6\nDSR-3,7\n")
    assert emit("verify", "requests.csv", "customers=ID") == 0
    (event,) = sent()
    probe = bare(event["dataset"]["facets"]["lineagewatch_probe"])
    assert [(count["requestId"], count["rows"]) for count in probe["counts"]] == [
        ("DSR-1", 2),
        ("DSR-2", 0),
        ("DSR-3", 3),
    ]
    assert moment(probe["startedAt"]) < moment(event["eventTime"])
    assert event["dataset"]["name"] == f"{tmp_path}/customers"
    assert capsys.readouterr().out == "customers: DSR-1 has 2 rows, DSR-3 has 3 rows, no rows for 1 request\n"


def test_two_columns_of_one_table_are_one_count(sent, caplog):
    pq.write_table(pa.table({"payer": [7, 6, 7], "payee": [6, 7, 7]}), "t.parquet")
    Path("requests.csv").write_text(f"request_id,email,id\nDSR-1,,7\nDSR-2,{EMAIL},\n")
    assert emit("verify", "requests.csv", "t.parquet=payer") == 2
    assert emit("verify", "requests.csv", "t.parquet=payer:id", "./t.parquet=payee:id") == 0
    ((count,),) = [probe["counts"] for probe in probes(sent)]
    assert (count["requestId"], count["rows"], count["keys"][0]["foundIn"]) == ("DSR-1", 3, ["payer", "payee"])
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


def test_iceberg_and_delta_are_read_in_all_their_columns(catalog):
    table = pa.table({"id": [1, 2], "links": [{"urls": [f"/?u={EMAIL}"]}, None], "email": [None, EMAIL]})
    catalog.create_table("crm.clicks", table.schema).append(table)
    write_deltalake("clicks", table)
    assert rows_of(EMAIL, "crm.clicks", None, catalog="lake") == rows_of(EMAIL, "clicks", None) == 2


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


@pytest.mark.parametrize(("path", "other"), [("a%20b", "a b"), ("a\\b", "a/b")])
def test_a_delta_table_is_not_taken_for_the_one_at_its_decoded_path(path, other):
    write_deltalake(other, people(6))
    write_deltalake("plain", people(7))
    Path("plain").rename(path)
    assert rows_of(7, path, "id") == 1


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
        (7, [[6, 7], [70]]),
        (7001, ["7001,00", "70010,00"]),
        (1234567890123456789, ["1234567890123450000", "1234567890123460000"]),
        (f"ann@work.example; {EMAIL}", [f"Bo <bo@example.org>, Ann <{EMAIL}>", f"x{EMAIL}"]),
        ("+49 30 1234567", ["030/123-4567", "030/123-4568"]),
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
        (7, [[True]], "of the type list"),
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
        ("b.csv", "name\nAnn\n", "there is no column email"),
        ("b.csv", f"name,email\nDoe, Ann,{EMAIL}\n", "line 2 has 3 fields"),
        ("b.csv", f'email,note\na@example.org,"open\n{EMAIL},x\n', "check its quotes"),
        ("b.log", f"Sent to {EMAIL}", "text outside of any column"),
        ("b.pdf", "%PDF-1.7", "a PDF file cannot be searched"),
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
        (f"request_id,email\n{EMAIL},DSR-1\n".encode(), "row 2 has an address as its request id"),
        (b"request_id,email\nDSR-1,\n", "row 2 has no key"),
        (b"request_id,id\nDSR-1,1.23457E+11\n", "row 2: a spreadsheet has rounded"),
        (b"request_id,id\n", "lists no request"),
        (b"request_id,id\nDSR-1,1234567890123450000\n", "a spreadsheet has rounded"),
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


def test_a_first_row_of_names_is_not_sent_as_the_columns(sent):
    Path("people.csv").write_text("Erika,Mustermann,Berlin\nMax,Muster,a@example.org\n")
    Path("requests.csv").write_text("request_id,email\nDSR-1,a@example.org\n")
    assert emit("verify", "requests.csv", "people.csv") == 0
    assert covered(*probes(sent)) == {"DSR-1": (1, [(["#1", "#2", "#3"], [], ["#3"])])}
