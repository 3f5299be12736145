"""The package for a request for access: all that is the person's, nothing of anybody else, and what it lacks."""

import csv
import hashlib
import json
import re
import stat
import zipfile
from datetime import UTC, date, datetime
from importlib.resources import files
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake

from lineagewatch_emit.access import answers, words
from lineagewatch_emit.stores.base import Text, Unread
from tests.producers.support import emit
from tests.producers.tables.conftest import postgres  # noqa: F401
from tests.reports.support import data, snapshot_of
from tests.support.events import dataset, run
from tests.support.searches import Searcher

ANN, BOB = "ann@example.org", "bob@example.org"
NO_RECORD = {
    "scope": {"as_of": "2026-03-02T00:00:00Z"},
    "controller": dict.fromkeys(("name", "contact", "dpo")),
    "activities": [],
}


def access(*arguments, tickets=f"request_id,email\nDSR-1,{ANN}\n", record=NO_RECORD):
    Path("tickets.csv").write_text(tickets)
    Path("art30.json").write_text(json.dumps(record))
    return emit("access", "--requests", "tickets.csv", "--record", "art30.json", "--out", "out", *arguments)


def package():
    with zipfile.ZipFile("out/hand-over/DSR-1.zip") as archive:
        return {name: archive.read(name).decode("utf-8-sig") for name in archive.namelist()}


def tables():
    return {own["name"]: [row["values"] for row in own["rows"]] for own in json.loads(package()["data.json"])["tables"]}


def review():
    return Path("out/review/DSR-1.html").read_text()


@pytest.fixture
def people(db):
    rows = [(7, ANN, "Ann Example"), (8, BOB, "Bob Other")]
    db.table("customers", "id email full_name", rows, "id")
    return db


SHOP = f"""
    CREATE TABLE customers (id int PRIMARY KEY, email text, full_name text, born date, subscribed bool,
        password_hash text, referred_by int REFERENCES customers);
    CREATE TABLE orders (id int PRIMARY KEY, buyer int REFERENCES customers, total numeric(8, 2), at timestamptz);
    CREATE TABLE order_lines (order_id int REFERENCES orders, item text);
    CREATE TABLE tickets (id int PRIMARY KEY, customer_id int, body text, agent text);
    INSERT INTO customers VALUES (8, '{BOB}', 'Bob Other', NULL, false, 'hunter8', NULL),
        (7, '{ANN}', 'Ann Example', '1990-05-17', true, 'hunter7', 8),
        (9, 'cy@example.org', 'Cy Third', NULL, true, 'hunter9', 7);
    INSERT INTO orders VALUES (50, 7, -12.5, 'infinity'), (51, 8, 99, now());
    INSERT INTO order_lines VALUES (50, '=HYPERLINK("x")'), (50, '<script>alert(1)</script>'), (51, 'Other lamp');
    INSERT INTO tickets VALUES (1, 7, 'Where is my parcel?', 'Dora Staff'), (2, 8, 'Other asks about {ANN}', NULL),
        (3, 7, 'Send it to {BOB} instead', NULL);
"""


def test_a_package_from_real_stores(postgres, tmp_path, sent, capsys, monkeypatch):  # noqa: F811
    monkeypatch.delenv("LINEAGEWATCH_KEYRING_SECRET")
    url, lake = f"postgres://admin@127.0.0.1:{postgres[0]}/postgres", tmp_path / "lake"
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(SHOP)
    write_deltalake(lake / "scores", pa.table({"customer_id": [7, 8], "churn": [0.25, 0.875], "day": [date.min] * 2}))
    DeltaTable(lake / "scores").update({"churn": "0.5"}, predicate="customer_id = 7")
    DeltaTable(lake / "scores").update({"churn": "0.125"}, predicate="customer_id = 8")
    visits = {"who": [{"email": ANN}, {"email": BOB}], "at": [datetime(2026, 3, 2, tzinfo=UTC)] * 2}
    pq.write_table(pa.table(visits), lake / "visits.parquet")
    (lake / "newsletter.csv").write_bytes(f"email;Größe;city\n{ANN};M;Köln\n{BOB};L;Otherton\n".encode("cp1252"))
    (lake / "audience.csv").write_text(f"match_key,segment\n{hashlib.sha256(ANN.encode()).hexdigest()},golf\n")
    (lake / "app.log").write_text(f"Other {BOB} wrote to {ANN}\n")
    (lake / "scans").mkdir()
    (lake / "scans/Bob Other.pdf").write_bytes(b"%PDF-1.7")
    customers = dataset(
        f"postgres://127.0.0.1:{postgres[0]}/postgres.public.customers",
        tags={"subject_type": "customer", "data_category": "contact", "retention": "P1Y6M"},
    )
    scores = {"namespace": "file", "name": str(lake / "scores")}
    events = [
        *run("score", 1, [customers], [scores], purpose=("churn-prediction", "legitimate-interest")),
        *run("bill", 1, [customers], ["snowflake://acme/db.fin.invoices"], purpose=("billing", "contract")),
        *Searcher(f"file://localhost{lake}").search(2, {}),
        *run("pay", 1, [dataset("hr/staff", tags={"subject_type": "none"})], purpose=("payroll", "contract")),
    ]
    policy = {
        "controller": {"name": "Example GmbH", "dpo": "dpo@example.com"},
        "jobs": {"etl/bill": {"recipients": ["tax office"], "transfers": [{"country": "US", "safeguards": "SCC"}]}},
    }
    with snapshot_of(events, policy) as snapshot:
        record = data("art30", snapshot)
    tickets = f"Ticket,Type,Reporter,Email\nDSR-1,Access,{BOB},{ANN}\nDSR-2,Erasure,{BOB},{BOB}\n"

    assert access(url, lake, tickets=tickets, record=record) == 1
    ann = {"id": 7, "email": ANN, "full_name": "Ann Example", "born": "1990-05-17", "subscribed": "true"}
    assert tables() == {
        "customers": [ann | {"password_hash": None, "referred_by": None}],
        "orders": [{"id": 50, "buyer": 7, "total": "-12.50", "at": "infinity"}],
        "order_lines": [{"order_id": 50, "item": own} for own in ('=HYPERLINK("x")', "<script>alert(1)</script>")],
        "tickets": [
            {"id": 1, "customer_id": 7, "body": "Where is my parcel?", "agent": None},
            {"id": 3, "customer_id": 7, "body": None, "agent": None},
        ],
        "newsletter": [{"email": ANN, "Größe": "M", "city": "Köln"}],
        "scores": [{"customer_id": 7, "churn": churn, "day": "0001-01-01"} for churn in (0.5, 0.25)],
        "visits": [{"at": "2026-03-02 00:00:00.000000Z", "who.email": ANN}],
    }
    own = package()
    assert not re.search(
        "Other|bob@|cy@|Dora|hunter|golf|127.0.0.1|payroll|lineagewatch|180 days", "".join(own.values())
    )
    assert all(text in review() for text in ("Other asks", "Cy Third", "Dora", "golf", "app.log", "a PDF file"))
    assert "hunter" not in review()
    page = " ".join(re.sub("<.*?>", " ", own["index.html"]).split())
    for text in (
        "Example GmbH",
        "may not be complete",
        "Could not be read in full: lake/scans",
        "Was not searched: billing",
        "are not enclosed: 4",
        "legitimate interests (Art. 6(1)(f) GDPR)",
        "Recipients tax office Transfers to third countries, and their safeguards US · SCC",
        "customers Used for billing, churn-prediction Kept for 1 year 6 months",
        "scores Used for churn-prediction Kept for not stated",
        "0.25 0001-01-01 earlier",
    ):
        assert text in page
    assert "<script>" not in own["index.html"]
    sheets = {name[10:]: list(csv.reader(text.splitlines())) for name, text in own.items() if name.endswith(".csv")}
    assert (sheets["order_lines.csv"][1][1], sheets["orders.csv"][1][2]) == ('\'=HYPERLINK("x")', "-12.50")

    modes = {str(path): stat.S_IMODE(path.stat().st_mode) for path in Path("out").rglob("*")}
    assert modes == {
        "out/hand-over": 0o700,
        "out/hand-over/DSR-1.zip": 0o600,
        "out/review": 0o700,
        "out/review/DSR-1.html": 0o600,
    }
    assert not sent() and not list(tmp_path.rglob("keyring*"))
    assert "example.org" not in "".join(capsys.readouterr()) + postgres[1].read_text().split("Send it to")[1][99:]

    access(url, lake, "--lang", "de", tickets=tickets, record=record)
    assert "1 Jahr 6 Monate" in package()["index.html"] and "nicht herausgeben" in review()


@pytest.mark.parametrize(
    ("table", "columns", "rows", "why"),
    [
        ("emergency_contacts", "customer_id name phone", [(7, "Secret", "+49 30 7654321")], "table of other people"),
        ("dependents", "id customer_id first_name", [(1, 7, "Secret")], "has another name"),
        ("teams", "id email note", [(1, [ANN, BOB], "Secret")], "only mentions"),
        ("households", "id customer_ids note", [(1, [7, 8], "Secret")], "somebody else&#39;s too"),
        ("invoices", "id customer_id cc note", [(1, 8, ANN, "Secret")], "only mentions"),
    ],
)
def test_a_row_that_is_also_about_somebody_else_goes_to_review(people, table, columns, rows, why):
    people.table(table, columns, rows)
    assert access("db") == 0
    assert list(tables()) == ["customers"]
    assert "Secret" in review() and why in review()


def test_nothing_is_packed_that_is_reached_only_through_a_row_in_doubt(people):
    people.table("dependents", "id customer_id first_name email", [(1, 7, "Tom", "tom@example.org")], "id")
    people.table("treatments", "id dependent_id diagnosis", [(4, 1, "measles")], "id")
    people.table("newsletter", "email topic", [("tom@example.org", "toys"), (ANN, "golf")])
    people.table("posts", "id customer_id text", [(1, 7, "mine")], "id")
    people.table("comments", "id post_id customer_id text", [(1, 1, 8, "Bob's"), (2, 1, 7, "hers")], "id")
    access("db")
    assert {name: [list(row.values())[-1] for row in rows] for name, rows in tables().items()} == {
        "customers": ["Ann Example"],
        "newsletter": ["golf"],
        "posts": ["mine"],
        "comments": ["hers"],
    }
    assert "measles" in review()


def test_only_the_cells_about_others_are_withheld(people):
    cells = {
        "user_agent": "Firefox",
        "valid_to": "2026-03-02T10:00:00Z",
        "sent_to": ANN,
        "note": f"Write to {ANN} or to support@example.org",
        "email": BOB,
        "call": "Ring him on +49 30 7654321 today",
        "refund": "Paid to DE89 3704 0044 0532 0130 00 as agreed",
        "details": '{"approved_by": "Dora"}',
        "author": "bob",
        "reset_token": "abc",
    }
    people.table("events", f"customer_id {' '.join(cells)}", [(7, *cells.values())])
    people.table("trips", "customer_id members.mail members.name", [(7, [BOB], ["Bob"])])
    access("db")
    assert tables()["trips"] == [{"customer_id": 7, "members.mail": None, "members.name": None}]
    kept = {name: value for name, value in tables()["events"][0].items() if value}
    assert list(kept) == ["customer_id", "user_agent", "valid_to", "sent_to", "note"]


def test_a_reviewer_decides_by_column(people, capsys):
    people.table("audience", "match_key segment", [(hashlib.md5(ANN.encode()).hexdigest(), "golf")])
    people.table("payments", "customer_id merchant note", [(7, "Bakery", "for Bob")])
    people.table("fraud", "customer_id verdict", [(7, "suspect")])
    decided = "--own audience:match_key --release payments:merchant --withhold payments:note --withhold fraud:*"
    assert access("db", *decided.split()) == 0
    assert list(tables()) == ["customers", "audience", "payments"]
    assert tables()["payments"] == [{"customer_id": 7, "merchant": "Bakery", "note": None}]
    assert access("db", "--withhold", "payment:note") == 2
    assert "--withhold payment:note names no column" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("anne@example.org,,", "found nowhere"),
        ("friend@example.org,,", "No row is known to be"),
        ("family@example.org,,", "Several people's rows"),
        (f"{ANN},8,", "different rows"),
        (f"{ANN};{BOB},,", "different rows"),
    ],
)
def test_no_package_is_written_or_left_while_it_is_not_sure_who_asks(people, capsys, keys, problem):
    people.fill("customers", "id email full_name", [(own, "family@example.org", "Cy") for own in (1, 2)], "more")
    people.put("log", "one", lambda: [Text(iter([b"friend@example.org"]))])
    assert access("db") == 0
    assert access("db", tickets=f"request_id,email,customer_id,notes\nDSR-1,{keys}\n") == 1
    assert problem in capsys.readouterr().out and not list(Path("out/hand-over").iterdir())
    assert access("db", tickets="request_id,email,customer_id\nDSR-1,family@example.org,2\n") == 0
    assert [row["id"] for row in tables()["customers"]] == [2]


def test_each_kind_of_gap_is_in_the_package(people, estate, monkeypatch):
    monkeypatch.setattr("lineagewatch_emit.access.rows.MOST_ROWS", 2)
    people.table("clicks", "customer_id page", [(7, own) for own in "abc"])
    people.table("birthdays", "first_name born", [("Ann", "May")])
    people.table("vault", "id", [])
    people.put("vault", "rows", [Unread("its rows", "not granted")])
    estate("crm").failure = "cannot connect"
    assert access("db", "crm") == 1
    gaps = {own["name"]: own["why"] for own in json.loads(package()["data.json"])["not_covered"]}
    assert gaps == {"birthdays": "cannot_tell", "vault": "unread", "crm": "unread", "clicks": "cut"}


def test_faults_in_the_command_are_named_before_anything_is_read(people, capsys):
    for arguments, given, problem in (
        (["db"], {"record": {"report": "requests"}}, "is not the JSON that `lineagewatch export art30"),
        (["db"], {"tickets": f"Ticket,Type,Email\nDSR-1,Erasure,{ANN}\n"}, "Left out as erasures: DSR-1"),
        (["db"], {"tickets": f"Ticket,Reporter\nDSR-1,{BOB}\n"}, "DSR-1 has no key under a heading such as email"),
        (["db", "--own", "orders"], {}, "takes DATASET:COLUMN"),
        (["."], {}, "--out is within the store"),
    ):
        assert access(*arguments, **given) == 2
        assert problem in capsys.readouterr().err
    assert not people.reads


def test_every_text_has_its_german_and_no_more():
    folder = files("lineagewatch_emit.access")
    source = "".join(own.read_text() for own in folder.iterdir() if own.name.endswith((".html", "package.py")))
    calls = re.findall(r'(?:say\(|empty=)"([^"]*)"(?: if [\w.\["\]]+ else "([^"]*)")?', source)
    used = {text for call in calls for text in call if text}
    used |= {*words.GAPS.values(), *words.DOUBTS.values(), *words.BASES.values(), *answers.OBSTACLES.values()}
    used |= {unit + plural for unit in words.UNITS.values() for plural in ("", "s")}
    assert used == yaml.safe_load((folder / "de.yaml").read_text()).keys()


def test_a_table_in_a_dump_is_told_from_the_live_one(tmp_path):
    for name, text in {
        "lake/customers.csv": f"id,email\n7,{ANN}\n8,{BOB}\n",
        "dumps/monday.sql": f"COPY public.customers (id, email) FROM stdin;\n7\t{ANN}\n8\t{BOB}\n\\.\n",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    access(tmp_path / "lake", tmp_path / "dumps")
    assert sorted(tables()) == ["customers", "customers (dumps)"]
