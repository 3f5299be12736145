"""Who the person is: which keys are learned, and which columns their numbers are sought in."""

import json
import uuid
from pathlib import Path

import pytest

from lineagewatch_emit import search
from lineagewatch_emit.cli import main
from lineagewatch_emit.stores.base import Batch, Text
from tests.producers.searching.memory import batch, found, where

ANN, PHONE = "ann@example.org", "+491701230007"
COLUMNS = "id email phone first_name"


def people(*changed, without=()):
    rows = {n: (n, f"user{n}@example.org", f"+49170123{n:04}", f"Name{n}") for n in range(1, 21)}
    rows |= {7: (7, ANN, PHONE, "Ann")} | {row[0]: row for row in changed}
    return [row for number, row in rows.items() if number not in without]


@pytest.fixture
def shop(db):
    db.table("customers", COLUMNS, people(), key="id")
    orders = [(5000 + n, n, 21 - n) for n in range(1, 21)]
    db.table("orders", "id buyer product_id", orders, "id", {"buyer": "customers.id", "product_id": "products.id"})
    db.table("products", "id title", [(n, f"Thing {n}") for n in range(1, 21)], key="id")
    return db


def keys(request="DSR-1", state=("given", "learned")):
    main(["keyring", "export", request, "--out", "keys.json"])
    return {key["value"] for key in json.loads(Path("keys.json").read_text())["keys"] if key["state"] in state}


def test_keys_are_learned_downwards_and_never_upwards(shop):
    shop.table("parcels", "id order_id", [(n - 4000, n) for n in range(5001, 5021)], key="id")
    shop.table("scans", "parcel_id", [(1007,), (1008,)])
    shop.table("stock", "product_id amount", [(14, 7)])

    assert found(ann=ANN) == {
        "customers": "email id phone",
        "orders": "buyer id",
        "parcels": "id order_id",
        "scans": "parcel_id",
    }
    assert keys() == {ANN, PHONE, "7", "5007", "1007"}


@pytest.mark.parametrize("column", ["referred_by", "cc", "agent_email", "emergency_contact", "manager_email"])
def test_a_row_that_mentions_her_is_found_and_teaches_nothing(shop, column):
    shop.table("customers", f"{COLUMNS} {column}", [(*row, ANN if row[0] == 9 else None) for row in people()], "id")

    assert column in found(ann=ANN)["customers"]
    assert keys() == {ANN, PHONE, "7", "5007"}


def test_a_number_in_another_part_is_found_and_teaches_nothing(shop):
    rows = [(*row, 7 if row[0] == 9 else None) for row in people()]
    shop.table("customers", f"{COLUMNS} via", rows, "id", {"via": "customers.id"})
    shop.table("gifts", "id customer_id lucky_customer_id email", [(61, 3, 7, "three@example.net")], "id")
    shop.table("reviews", "id approved_by", [(71, 7)], "id", {"approved_by": "customers.id"})
    shop.table("invitations", "id customer_id email", [(81, 7, "guest@example.net")], "id")

    places = found(ann=ANN)

    assert (places["gifts"], places["reviews"]) == ("lucky_customer_id", "approved_by")
    assert "via" in places["customers"]
    assert keys() == {ANN, PHONE, "7", "5007", "81"}


def test_what_she_alone_wrote_is_hers_and_what_she_handled_is_not(db):
    db.table("users", "id email", [(7, ANN), (8, "bo@example.org")], "id")
    db.table("posts", "id created_by", [(21, 7)], "id", {"created_by": "users.id"})
    db.table("replies", "id post_id", [(31, 21)], "id")
    db.table("votes", "id reply_id", [(41, 31)], "id")
    db.table("cases", "id user_id created_by", [(51, 8, 7)], "id", {"created_by": "users.id"})

    assert found(ann=ANN)["cases"] == "created_by"
    assert keys() == {ANN, "7", "21", "31", "41"}


def test_the_fields_of_a_struct_identify_a_row(db):
    db.table("customers", "id contact", [(7, {"email": ANN, "phone": PHONE, "agent": {"email": "bo@example.org"}})])

    found(ann=ANN)

    assert keys() == {ANN, PHONE, "7"}


def test_the_number_of_a_row_in_a_rebuilt_table_is_dropped(db):
    db.table("mailings", "id email", [(1, ANN), (2, "bo@example.org")])
    assert found(ann=ANN) == {"mailings": "email id"}

    db.table("mailings", "id email", [(1, "bo@example.org")])

    assert found() == {}


def test_a_table_with_several_rows_for_most_addresses_asks_for_no_decision(db):
    rows = [(100 * topic + row[0], row[1]) for row in people() for topic in (1, 2)]
    db.table("subscribers", "id email", rows, "id")

    found(ann=ANN)

    assert keys() == {ANN, "107", "207"}


def test_what_somebody_elses_row_has_is_no_key(shop):
    shop.table("customers", COLUMNS, people((8, "bo@example.org", "0170 1230007", "Bo")), key="id")
    changes = [(7, "ann@old.example"), (7, "user3@example.org")]
    shop.table("email_changes", "customer_id old_email", changes)
    shop.table("newsletter", "address", [("Ann@Old.example",), ("user3@example.org",)])
    shop.table("calls", "caller", [(PHONE,)])

    places = found(ann=ANN)

    assert "newsletter" in places and "calls" not in places
    assert keys() == {ANN, "ann@old.example", "7", "5007"}


def test_a_former_address_leads_to_her_rows_elsewhere(shop, estate):
    shop.table("email_changes", "customer_id old_email", [(7, "ann@old.example")])
    estate("crm").table("leads", "id email", [(3, "ann@old.example"), (7, "eve@example.net")], key="id")
    estate("crm").table("visits", "lead_id", [(3,)])

    places = found("db", "crm", ann=ANN)

    assert (places["leads"], places["visits"]) == ("email id", "lead_id")


@pytest.mark.parametrize(
    ("table", "columns", "rows", "expected"),
    [
        ("customers_bak", "id city", [(7, "Bonn")], "id"),
        ("stg_shop__customers", "customer_id segment", [(7, "a")], "customer_id"),
        ("for_marketing", "id first_name", [(6, "Name6"), (7, "Ann")], "id"),
        ("orders_2025", "id buyer", [(1, 7)], "buyer"),
        ("clicks", "CustomerNo at", [("007", 1)], "CustomerNo"),
        ("scores", "custid score", [(7.0, 1)], "custid"),
        ("events", "body", [({"customer": {"id": 7}},)], "body"),
        ("events", "body", [('{"customer_id": 7}',)], "body"),
        ("events", "body", [('{"customer_ids": [3, 7]}',)], "body"),
        ("events", "url", [("https://shop.example/?orderId=5007&p=1",)], "url"),
        ("events", "body", [({"customer": {"id": 3, "age": 7}},)], None),
        ("events", "body", [('{"customer_id": 70, "id": 7, "order_item_id": 1, "customer_id_count": 7}',)], None),
        ("employees", "id email phone first_name", [(7, "eve@corp.example", "+49301234567", "Eve")], None),
        ("suppliers", "id first_name", [(6, "Al"), (7, "Jo")], None),
        ("customer_notes", "id note", [(7, "x")], None),
        ("revenue", "customers num_orders sort_order customer_count", [(7, 5007, 5007, 7)], None),
    ],
)
def test_a_number_is_sought_only_where_something_ties_it(shop, estate, table, columns, rows, expected):
    found(ann=ANN)
    shop.tables.clear()
    estate("lake").table(table, columns, rows, format="files")

    assert found("db", "lake").get(table) == expected


def test_two_systems_number_their_customers_apart(shop, estate):
    crm = estate("crm")
    crm.table("customers", "id email", [(n, ANN if n == 3 else f"other{n}@example.net") for n in range(1, 9)], "id")
    crm.table("calls", "customer_id", [(7,)])
    crm.table("notes", "customer_id", [(3,)])
    shop.table("carts", "customer_id", [(3,)])

    assert found("db", "crm", ann=ANN).keys() == {"customers", "orders", "notes"}
    assert keys() == {ANN, PHONE, "7", "5007", "3"}


def test_the_first_orders_of_the_first_customers_make_no_copy_of_them(db):
    customers = [(1, ANN), (2, "bo@example.org"), (3, "cy@example.org")]
    db.table("customers", "customer_id email", customers)
    db.table("order_history", "order_id customer_id email", [*((n, n, own) for n, own in customers), (4, 1, ANN)])
    db.table("visits", "customer_id", [(4,)])

    report = search("db", requests={"DSR-1": ANN})

    assert report["requests"][0]["undecided"] == []
    assert where(report) == {"customers": "customer_id email", "order_history": "customer_id email order_id"}


def test_tables_without_constraints_are_followed_by_their_names(db):
    db.table("dim_customers", "customer_key customer_id email", [(900 + row[0], *row[:2]) for row in people()])
    db.table("fct_orders", "order_id customer_key", [(5007, 907), (5008, 7)])
    db.table("order_items", "id order_id", [(1, 5007), (2, 5008)])
    db.table("items", "id title", [(1, "Pen")])
    db.table("returns", "order_item_id item_id", [(1, 1)])

    assert found(ann=ANN) == {
        "dim_customers": "customer_id customer_key email",
        "fct_orders": "customer_key order_id",
        "order_items": "id order_id",
        "returns": "order_item_id",
    }


@pytest.mark.parametrize("spelling", ["7.0", "7,00", "+7", " 007"])
def test_her_number_leads_on_however_an_export_spells_it(db, spelling):
    db.table("customers", COLUMNS, people(), key="id")
    db.table("orders", "id customer_id", [("5007", spelling), ("5008", "70")])
    db.table("parcels", "order_id street", [("5007", "Ring 1")])
    assert found(ann=ANN).keys() == {"customers", "orders", "parcels"}


def test_a_composite_key_is_sought_as_a_whole(db):
    db.table("members", "club nr email", [(1, 7, ANN), (2, 7, "bo@example.org")], "club+nr")
    db.table("fees", "club member", [(1, 7), (2, 7), (1, 8)], refers={"club+member": "members.club+nr"})

    places = search("db", requests={"DSR-1": ANN})["requests"][0]["places"]

    assert [(place["columns"], place["count"]) for place in places if "fees" in place["dataset"]] == [(["member"], 1)]


def test_a_uuid_is_sought_everywhere(db):
    own = uuid.UUID(int=0x1234567890ABCDEF1234567890ABCDEF)
    db.table("users", "id email", [(own, ANN), (uuid.UUID(int=5), "bo@example.org")], "id")
    db.table("sessions", "id user_id", [(31, str(own).upper())], "id")
    db.put("logs", "app.log", lambda: [Text(iter([f"signed in: {own}\n".encode()]))])

    assert found(ann=ANN) == {"users": "email id", "sessions": "id user_id", "logs": ""}


def test_links_of_the_configuration_tie_columns(shop):
    shop.table("payments", "id payer", [(31, 7), (32, 8)])
    shop.table("refunds", "payment_id", [(31,)])
    Path("stores.yaml").write_text(
        "stores: [db]\nlinks:\n- {dataset: payments, column: payer, target: customers, target_column: id}"
    )

    places = where(search(requests={"DSR-1": ANN}, config="stores.yaml"))

    assert (places["payments"], places["refunds"]) == ("id payer", "payment_id")


def test_a_number_in_the_request_finds_her_row(shop):
    Path("requests.csv").write_text("request_id,customer_id,name,assignee\nDSR-1,7,Ann,user9@example.org\n")

    assert where(search("db", requests="requests.csv")).keys() == {"customers", "orders"}
    assert keys() == {ANN, PHONE, "7", "5007"}


def test_later_searches_keep_learning(shop):
    found(ann=ANN)
    shop.table("customers", COLUMNS, people((7, "ann@new.example", PHONE, "Ann")), key="id")
    shop.fill("orders", "id buyer product_id", [(6001, 7, 1)], part="more")

    found()

    assert keys() == {ANN, "ann@new.example", PHONE, "7", "5007", "6001"}


@pytest.mark.parametrize("searched_between", [True, False])
def test_a_stranger_who_got_her_number_is_not_learned(shop, searched_between):
    found(ann=ANN)
    if searched_between:
        shop.table("customers", COLUMNS, people(without=[7]), key="id")
        found()
    stranger = (7, "eve@example.net", "+491709999999", "Eve")
    shop.table("customers", COLUMNS, people(stranger), key="id")
    shop.table("customers_bak", COLUMNS, people(stranger))
    shop.fill("orders", "id buyer product_id", [(6001, 7, 1)], part="more")

    (request,) = search("db")["requests"]

    assert keys() == {ANN, PHONE, "5007"} and keys(state="doubted") == {"7"}
    main(["keyring", "decide", "DSR-1", "--drop", *map(str, request["doubted"])])
    assert found() == {"orders": "id"}


def test_her_number_in_a_backup_does_not_lead_to_whoever_has_it_now(shop):
    shop.table("customers", COLUMNS, people((7, "eve@example.net", "+491709999999", "Eve")), key="id")
    shop.table("customers_bak", COLUMNS, people())

    found(ann=ANN)

    assert keys() == {ANN, PHONE} and keys(state="doubted") == {"7"}


def test_her_row_may_have_a_second_id_and_refer_to_another(db):
    own = "12345678-90ab-cdef-1234-567890abcdef"
    db.table("customers", "customerid uid email linked_customer_id", [(7, own, ANN, 9), (8, None, "bo@example.org", 7)])

    assert found(ann=ANN) == {"customers": "customerid email linked_customer_id uid"}
    assert keys() == {ANN, "7", own}


def test_an_old_version_of_her_row_teaches_a_former_address(shop):
    shop.fill("customers", COLUMNS, [(7, "ann@old.example", None, "Ann")], part="old", place="old_files")

    found(ann=ANN)

    assert "ann@old.example" in keys()


def test_a_dump_teaches_of_somebody_who_is_nowhere_else(shop):
    shop.table("customers", COLUMNS, people(without=[7]), key="id")
    dumped = [
        Batch(batch("id title", [(7, "Pen")]), "public.products"),
        Batch(batch(COLUMNS, people()), "public.customers"),
    ]
    shop.put("backups", "shop.sql", dumped)

    assert found(ann=ANN) == {"backups": "email id phone", "orders": "buyer id"}


class TestSeveralRows:
    @pytest.fixture(autouse=True)
    def twins(self, shop):
        shop.table("customers", COLUMNS, people((8, ANN, "+491701230008", "Bo")), key="id")
        shop.table("logins", "id email", [(1, ANN), (2, ANN)], key="id")

    def test_nothing_is_learned_until_somebody_decides(self, shop, sent):
        (request,) = search("db", requests={"DSR-1": ANN})["requests"]

        assert keys() == {ANN} and keys(state="undecided") == {"7", "8"}
        (entry,) = sent()[0]["dataset"]["facets"]["lineagewatch_roster"]["requests"]
        assert entry["ambiguous"] == [{"namespace": "memory://db", "name": "customers"}]

        main(
            [
                "keyring",
                "decide",
                "DSR-1",
                "--keep",
                str(request["undecided"][0]),
                "--drop",
                str(request["undecided"][1]),
            ]
        )
        assert search("db")["requests"][0]["undecided"] == []
        assert keys() == {ANN, PHONE, "7", "5007"}

    def test_the_row_that_is_left_is_not_taken_for_hers(self, shop):
        found(ann=ANN)
        shop.table("customers", COLUMNS, people((8, ANN, "+491701230008", "Bo"), without=[7]), key="id")

        assert len(search("db")["requests"][0]["undecided"]) == 2
        assert keys() == {ANN}

    def test_a_number_in_the_request_decides(self):
        Path("requests.csv").write_text(f"request_id,email,customer_id\nDSR-1,{ANN},7\n")

        assert search("db", requests="requests.csv")["requests"][0]["undecided"] == []
        assert keys() == {ANN, PHONE, "7", "5007"}
