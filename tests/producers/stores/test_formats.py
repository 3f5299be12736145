import bz2
import gzip
import io
import json
import lzma
import os
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from email.message import EmailMessage

import duckdb
import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

from lineagewatch_emit.stores import open_store
from lineagewatch_emit.stores.base import Batch
from lineagewatch_emit.stores.formats import grids, records, source
from tests.producers.stores.seeking import ANN, BOTH, seen, write

ADDRESS, NUMBER = {"address in rows"}, {"number in rows"}
TABLE = pa.table({"customer_id": [8, 7], "email": [None, ANN]})
CSV = f"customer_id,email\n8,\n7,{ANN}\n".encode()
LINE = json.dumps({"order": {"customer_id": 7}, "to": [ANN]})
OTHERS = (json.dumps({"order": {"customer_id": 8}, "to": ["bo@example.org"], "size": 7}) + "\n") * 1000
SEPARATOR = b"From bo@example.org Mon Mar  2 09:00:00 2026\n"
PLAIN_MAIL = SEPARATOR + b"Subject: Hello\n\n" + b"Nothing new.\n" * 80


def saved(save, *arguments):
    save(*arguments, file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(**members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def avro(codec):
    fields = [{"name": "customer_id", "type": "long"}, {"name": "email", "type": ["null", "string"]}]
    schema = {"type": "record", "name": "row", "fields": fields}
    return saved(lambda file: fastavro.writer(file, schema, TABLE.to_pylist(), codec))


def workbook(*rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Old")
    sheet.sheet_state = "hidden"
    for row in rows:
        sheet.append(row)
    change(sheet)
    return saved(book.save)


def mail():
    message = EmailMessage()
    message["Subject"] = "The list"
    message.add_attachment(CSV, maintype="application", subtype="octet-stream", filename="list.csv")
    return message.as_bytes()


def encrypted_zip():
    content = bytearray(zipped(a=CSV))
    content[content.index(b"PK\1\2") + 8] |= 1
    return bytes(content)


def shown(name, content):
    return set().union(*seen(write(f"files/{name}", content).parent).values())


def rows_in(name, content):
    (dataset,) = open_store(str(write(name, content))).datasets()
    contents = next(dataset.parts()).read(None)
    return [row for content in contents if isinstance(content, Batch) for row in content.rows.to_pylist()]


READ = {
    "parquet": (saved(pq.write_table, TABLE), BOTH),
    "orc": (saved(orc.write_table, TABLE), BOTH),
    "arrow": (saved(feather.write_feather, TABLE), BOTH),
    **{f"avro in {codec}": (avro(codec), BOTH) for codec in ("deflate", "snappy", "zstandard")},
    "avro that begins with a null": (
        saved(lambda file: fastavro.writer(file, ["null", "string"], [None, ANN])),
        ADDRESS,
    ),
    "csv": (CSV, BOTH),
    "a list of numbers": ("customer_id\n8\n7\n", NUMBER),
    "csv below a padded title": (f"Report, March;;\r\n;;\r\ncustomer;to;n\r\n7;{ANN};1\r\n", BOTH),
    "csv with a period as a column": ("customer_id,2026-01-31\n7,5\n", NUMBER),
    "csv without a header": (f"7,{ANN}\n8,bo@example.org\n", ADDRESS),
    "csv with a ragged row": (f"name,customer_id,email\nDoe, Ann,7,{ANN}\nBo\n", BOTH),
    "csv with an open quote": (f'note,customer_id,email\n"open,8,\nx,7,{ANN}\n"y",9,\n', BOTH),
    "csv in Shift JIS": (f"名前,customer_id,email\n安,7,{ANN}\n".encode("shift_jis"), BOTH),
    **{f"csv in {name}": (CSV.decode().encode(name), BOTH) for name in ("utf-16", "utf-16-be", "utf-32", "utf-8-sig")},
    "json lines": (f"{OTHERS}{LINE}\n", BOTH),
    "json lines of others": (OTHERS, set()),
    "json lines with a new field": (OTHERS + '{"buyer": {"customerId": "7"}}\n' + OTHERS, NUMBER),
    "a json array": (json.dumps([{"id": 7}, json.loads(LINE)], indent=2), BOTH),
    "a json document": (json.dumps({"customers": [{"id": 7, "email": ANN}]}), BOTH),
    "json keyed by people": (json.dumps({"customers": {"7": {"n": 1}}, "logins": {ANN: 3}}), BOTH),
    "json with counts by day": (json.dumps({"customers": {"2026-03-01": 7}}), set()),
    "json with a repeated key": (f'{{"to": "{ANN}", "to": "\\ud800"}}', ADDRESS),
    "json that is cut off": (OTHERS + LINE[:-1].replace('"order": {', "").replace("}", ""), BOTH),
    "a log with json": (f"started\n2026-03-01 INFO {LINE}\n", BOTH),
    "a log": (f"7 started\nsent to {ANN.upper()}, twice\n" + "\0" * 500, ADDRESS),
    "utf-16 after ascii": (b"started\n" + f"sent to {ANN}\r\n".encode("utf-16-le"), ADDRESS),
    "xml": (f"<a>\n<to>{ANN}</to>\n</a>", ADDRESS),
    "copy": (f"COPY public.customers (id, note) FROM stdin;\n8\t\\N\n7\tto:\\n{ANN}\n\\.\n", BOTH),
    "copy that is cut off": (f"COPY t (customer_id, a, b) FROM stdin;\n8\tx\ty\n7\t{ANN}", BOTH),
    "copy of bytes": (f"COPY t (a) FROM stdin;\n\\\\x{ANN.encode().hex()}\n\\.\n", ADDRESS),
    "copy of others": ("COPY products (id, stock) FROM stdin;\n7\t7\n\\.\nSELECT setval('customers_id', 7);\n", set()),
    "inserts": (
        "CREATE TABLE public.orders (\n sum numeric(5,2),\n note text,\n customer_id int,\n CHECK (sum > 0));\n"
        f"INSERT INTO public.orders VALUES (1.5, 'it''s\n(a, b) C:\\', 8);\nINSERT INTO orders VALUES (2, '{ANN}', 7);",
        BOTH,
    ),
    "mysql's inserts": (
        "CREATE TABLE `t` (\n `note` text,\n `customer_id` int,\n KEY `k` (`note`(5))\n);\n"
        f"INSERT INTO `t` VALUES ('it\\'s',8),('\\'{ANN}\\'',7);",
        BOTH,
    ),
    "a broken insert": (f"INSERT INTO t (a) VALUES ('open {ANN}", ADDRESS),
    "xlsx": (workbook(["Report"], ["customer_id", "email"], [7.0, ANN]), BOTH),
    "xlsx with a formula": (workbook([f'=HYPERLINK("mailto:{ANN}")']), ADDRESS),
    "xlsx with a link": (
        workbook(["Ann"], change=lambda sheet: setattr(sheet["A1"], "hyperlink", f"mailto:{ANN}")),
        ADDRESS,
    ),
    "docx": (
        zipped(**{"word/document.xml": "<w:p><w:r><w:t>ann@</w:t></w:r><w:r><w:t>example.org</w:t></w:r></w:p>"}),
        ADDRESS,
    ),
    "mail": (mail(), BOTH),
    "notes that look like a mail's headers": (SEPARATOR + f"{ANN}: wants a refund\n".encode(), ADDRESS),
    "a mailbox whose first attachment comes late": (PLAIN_MAIL * 100 + SEPARATOR + mail(), BOTH),
    "gzip in two members": (gzip.compress(CSV[:25]) + gzip.compress(CSV[25:]), BOTH),
    "bzip2": (bz2.compress(CSV), BOTH),
    "xz": (lzma.compress(CSV), BOTH),
    **{codec: (pa.compress(CSV, codec, asbytes=True), BOTH) for codec in ("zstd", "lz4")},
    "nested archives": (gzip.compress(tarred(a=b"", b=zipped(c=gzip.compress(saved(pq.write_table, TABLE))))), BOTH),
    "a member's name": (zipped(**{f"letters/to_{ANN}.txt": "Hello"}), {"address in names"}),
}


@pytest.mark.parametrize("case", READ)
def test_a_file_is_read_by_its_content_whatever_its_name(case):
    content, expected = READ[case]
    assert shown("data", content) == expected


UNREAD = {
    "a PDF file": b"%PDF-1.7 ...",
    "a picture": b"\x89PNG\r\n",
    "a 7z archive": b"7z\xbc\xaf\x27\x1c",
    "an encrypted file": b"-----BEGIN PGP MESSAGE-----\n",
    "it is encrypted": encrypted_zip(),
    "an unknown format": bytes(range(1, 256)),
    "damaged or cut short": saved(pq.write_table, TABLE)[:-20],
    "damaged or cut short: restore": gzip.compress(os.urandom(100).hex().encode())[:-20],
    "damaged or cut short: restore it": pa.compress(os.urandom(100).hex().encode(), "zstd", asbytes=True)[:-20],
    "goes on after its end": tarred(a=b"x") + tarred(b=CSV),
    "more than 6 times over": gzip.compress(gzip.compress(zipped(a=zipped(a=zipped(a=zipped(a=zipped(a=CSV))))))),
    "more than 500 times its size": bz2.compress(b"nothing to see\n" * 200_000),
    "pg_restore": b"PGDMP\1\x0e\0 cut",
}


@pytest.mark.parametrize("reason", UNREAD)
def test_what_cannot_be_read_is_named_with_its_reason(reason, monkeypatch):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED", 2**20)
    (said,) = shown("data", UNREAD[reason])
    assert said.startswith("unread")
    assert reason in said


def test_what_lies_before_a_damage_or_beside_it_is_still_found():
    cut = gzip.compress(f"{ANN}\n{os.urandom(2**20).hex()}".encode(), 1)[:-20]
    for content in (cut, zipped(a=b"%PDF-", b=ANN), bytes(range(256)) + f" {ANN}".encode()):
        assert [said[:7] for said in sorted(shown("data", content))] == ["address", "unread:"]


@pytest.mark.parametrize("key", ["CUS-104", "CUS-2025", "06 12 34 56 78", "cus_NffrFeUfNVxHib"])
def test_a_line_above_the_header_is_kept_if_it_may_have_a_key(key):
    lines = [["Report 2026-03"], [f"Statement for {key}"], ["order_id", "item"], ["1", "Pen"]]
    for name, content in {"t.csv": "\n".join(map(",".join, lines)), "t.xlsx": workbook(*lines)}.items():
        assert rows_in(name, content) == [{"#0": lines[1][0]}, {"order_id": "1", "item": "Pen"}]


def test_a_database_file_among_files_is_read():
    script = f"CREATE TABLE customers (id int, email text); INSERT INTO customers VALUES (7, '{ANN}')"
    os.mkdir("files")
    with closing(sqlite3.connect("files/a.db")) as one, duckdb.connect("files/b.db") as other:
        one.executescript(script)
        other.execute(script)
    with open("files/a.db", "rb") as file:
        write("files/c.db.gz", gzip.compress(file.read()))
    assert seen("files") == {"a.db": BOTH, "b.db": BOTH, "c.db.gz": BOTH}


def test_blocks_may_end_anywhere_in_a_csv_file(monkeypatch):
    monkeypatch.setattr(grids, "_BLOCK_CHARACTERS", 30)
    notes = [("plain", '"two\nlines, ""quoted"""', '5" disk')[number % 7 % 3] for number in range(200)]
    text = "id,note\r\n" + "".join(f"{number},{note}\r\n" for number, note in enumerate(notes))
    expected = [note.replace('""', "'").strip('"').replace("'", '"') for note in notes]
    assert rows_in("t.csv", text) == [{"id": str(number), "note": note} for number, note in enumerate(expected)]


def test_both_parsers_of_json_give_the_same_rows(monkeypatch):
    fast = rows_in("t.json", OTHERS)
    monkeypatch.setattr(records, "_by_arrow", lambda block: [])
    assert [{**row, "to": [row["to"]]} for row in rows_in("t.json", OTHERS)] == fast
    assert len(fast) == 1000


def test_a_json_document_too_large_to_hold_falls_into_its_objects(monkeypatch):
    monkeypatch.setattr(records, "_LONGEST_VALUE", 2**20)
    document = json.dumps({"rows": [{"customer_id": number, "text": "x" * 1000} for number in range(4000)]})
    assert [row["customer_id"] for row in rows_in("t.json", document)[1:]] == list(range(4000))


def test_a_long_dump_loses_no_row():
    lines = "".join(f"{number}\t{'x' * 500}\n" for number in range(5000))
    values = ",".join(f"({number},'{'x' * 500}')" for number in range(5000))
    dump = f"COPY t (id, a) FROM stdin;\n{lines}\\.\nINSERT INTO u (id, a) VALUES {values};"
    assert [int(row["id"]) for row in rows_in("t.sql", dump)] == [*range(5000)] * 2
