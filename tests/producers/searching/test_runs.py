"""What a search sends and prints, and what it reads again."""

import json
import signal
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from lineagewatch_emit import TableError, search
from lineagewatch_emit.sender import Sender
from lineagewatch_emit.stores.base import Batch, Text, Unread
from tests.producers.searching.memory import SCHEMAS, batch, found, results, where
from tests.producers.support import emit, serving

ANN, BO = "ann@example.org", "bo@example.org"


@pytest.fixture
def shop(db):
    db.table("customers", "id email", [(7, ANN), (8, BO)], key="id")
    db.table("tickets", "subject body", [(f"From {ANN}", f"Write to {ANN}"), ("Hello", ANN.upper())])
    return db


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_schemas_examples_fit_them(kind):
    SCHEMAS[kind].check_schema(SCHEMAS[kind].schema)
    SCHEMAS[kind].validate(SCHEMAS[kind].schema["examples"][0])


def test_a_search_sends_the_roster_the_results_and_a_sweep(shop, news):
    Path("requests.csv").write_text(f"request_id,received,email\nDSR-1,2026-03-02,{ANN}\nDSR-2,,typo@example.org\n")

    assert emit("search", "--requests", "requests.csv", "db") == 0

    events = news()
    assert [(kind, name, facet["serial"]) for kind, name, facet in events] == [
        ("roster", "keyring", 1),
        ("search", "customers", 2),
        ("search", "tickets", 3),
        ("sweep", "/", 3),
    ]
    ann, typo = events[0][2]["requests"]
    assert (ann["receivedAt"], ann["found"], len(ann["keys"])) == ("2026-03-02T00:00:00Z", True, 1)
    assert (ann["kinds"], typo["found"]) == ({"an address": 1, "a number": 1}, False)
    assert results(events)["tickets"]["matches"] == [
        {"requestId": "DSR-1", "place": "rows", "columns": ["body", "subject"], "form": "an address", "count": 2}
    ]


def test_somebody_who_is_only_mentioned_is_found_before_the_sweep(shop, news):
    del shop.tables["customers"]

    found(ann=ANN)

    assert [own["requests"][0]["found"] for kind, _, own in news() if kind == "roster"] == [False, True]


def test_an_unchanged_night_reads_nothing_and_sends_one_event(shop, news):
    first = found(ann=ANN)
    news()
    shop.reads.clear()

    assert found() == first
    assert shop.reads == [] and [(kind, facet["serial"]) for kind, _, facet in news()] == [("sweep", 3)]


def test_only_what_has_changed_is_read_and_sent(shop, news):
    found(ann=ANN)
    news()
    shop.reads.clear()
    shop.put("tickets", "old", [Text(iter([b"x\n" + ANN.encode()]))], "old_files")
    del shop.tables["customers"]

    found()

    changed = results(news())
    assert {read[:2] for read in shop.reads} == {("tickets", "old")}
    assert [match["place"] for match in changed["tickets"]["matches"]] == ["old_files", "rows"]
    assert changed["customers"]["format"] == "gone"
    found()
    assert not results(news())


def test_new_keys_and_new_ties_call_for_a_new_reading(shop):
    shop.table("payments", "payer", [(7,)])
    assert "payments" not in found(ann=ANN)
    assert "customers" in where(search("db", requests={"DSR-2": BO}), "DSR-2")

    Path("links.yaml").write_text("links: [{dataset: payments, column: payer, target: customers, target_column: id}]")
    shop.reads.clear()

    assert where(search("db", config="links.yaml"))["payments"] == "payer"
    assert {table for table, *_ in shop.reads} == {"payments"}


def test_learning_reads_only_the_columns_that_identify_rows(shop):
    shop.table("customers", "id email note", [(7, ANN, "x")], key="id")

    found(ann=ANN)

    assert [columns for table, _, columns in shop.reads if table == "customers"] == [None, ["id", "email"], None]


def test_an_interrupted_search_goes_on_under_a_new_journal(shop, news):
    def interrupted():
        yield Text(iter([b"\n" * 2**19]))  # more than a sample takes
        raise KeyboardInterrupt

    shop.put("zipped", "a", interrupted)
    assert emit("search", "--requests", _requests(), "db") == 130
    before = news()
    shop.put("zipped", "a", [])
    shop.reads.clear()

    assert found().keys() == {"customers", "tickets"}
    after = news()
    assert {table for table, *_ in shop.reads} == {"zipped"}
    assert "sweep" not in {kind for kind, *_ in before} and before[0][2]["journal"] != after[0][2]["journal"]
    assert [facet["serial"] for *_, facet in after] == [1, 2, 3, 4, 4]


def test_after_an_event_that_was_not_sent_no_sweep_follows(shop, news, monkeypatch):
    send = Sender.send
    with monkeypatch.context() as patch:
        patch.setattr(Sender, "send", lambda self, event: event.dataset.name != "customers" and send(self, event))
        assert emit("search", "--requests", _requests(), "db") == 1
    assert [kind for kind, *_ in news()] == ["roster"]

    found()

    assert results(news()).keys() == {"customers", "tickets"}


def test_what_is_unread_or_fails_is_named_and_stops_nothing(shop, estate, news, capsys):
    estate("crm").failure = "cannot connect"
    shop.put("backups", "a.7z", [Unread("a file (.7z)", "7z archives cannot be read")])
    shop.table("blobs", "body", [(b"\x1f\x8b\x08" + bytes(40),)])

    assert emit("search", "--requests", _requests(), "crm", "db") == 1

    events, printed = news(), capsys.readouterr().out
    assert [facet.get("failed") for kind, _, facet in events if kind == "sweep"] == ["cannot connect", None]
    assert results(events)["backups"]["unread"] == [{"what": "a file (.7z)", "reason": "7z archives cannot be read"}]
    assert results(events)["blobs"]["unread"][0]["what"] == "the column body"
    assert "crm: cannot connect" in printed and "DSR-1 is in 2 datasets" in printed
    with pytest.raises(TableError, match="7z archives"):
        search("db")


def test_a_table_below_what_cannot_be_listed_is_not_gone(shop, news):
    shop.table("private.notes", "body", [(ANN,)])
    found(ann=ANN)
    news()
    del shop.tables["private.notes"]
    shop.put("private", "", [Unread("the schema", "this account may not list it")])

    assert emit("search", "db") == 1

    notes = results(news())["private.notes"]
    assert notes["format"] != "gone" and notes["unread"]


@pytest.mark.parametrize(
    ("columns", "rows", "personal"),
    [
        ("first_name birthday", [("Ann", "1990-01-01")], ["first_name", "birthday"]),
        ("visitor_user_id note", [(1, "a note of several words")], ["visitor_user_id"]),
        ("day amount", [(1, 2)], []),
        ("customer_id first_name", [(1, "Eve")], None),
        ("visitor", [("0" * 64,)], None),
        ("first_name birthday", [], None),
    ],
)
def test_a_table_that_could_not_show_her_says_so(shop, news, columns, rows, personal):
    shop.table("copy", columns, rows)

    found(ann=ANN)

    result = results(news())["copy"]
    assert (result["identifies"], result.get("personalColumns")) == (personal is None, personal)


def test_a_title_above_a_table_does_not_make_it_able_to_show_her(shop):
    title = batch("#0", [("Exported on 2026-03-02 by HR",)])
    rows = batch("first_name birthday", [("Ann", "1990-01-01")])
    shop.put("birthdays", "a.csv", [Batch(title), Batch(rows)])
    (doubted,) = search("db", requests={"DSR-1": ANN})["cannot_tell"]
    assert doubted["columns"] == ["first_name", "birthday"]


def test_a_store_that_is_given_anothers_name_is_not_passed_over_in_silence(shop, estate):
    estate("replica").name = shop.name
    Path("stores.yaml").write_text("stores: [db, db]")
    assert len(search(config="stores.yaml", requests={"DSR-1": ANN})["stores"]) == 1
    Path("stores.yaml").write_text("stores: [db, {store: replica, name: 'memory://db'}]")
    with pytest.raises(TableError, match="replica: it has the name of another store"):
        search(config="stores.yaml")


def test_a_large_result_is_split(db, news):
    requests = {f"DSR-{n}": f"user{n}@example.org" for n in range(3000)}
    db.table("notes", "cc", [(address,) for address in requests.values()])

    search("db", requests=requests)

    events = news()
    parts = [facet for kind, _, facet in events if kind == "search"]
    assert len(parts) > 1 and sum(len(part["matches"]) for part in parts) == 3000
    assert max(len(json.dumps(facet)) for *_, facet in events) < 300_000


def test_without_a_transport_the_places_are_printed(shop, capsys, caplog):
    shop.put("logs", "1.log", lambda: [Text(iter([ANN.encode()]))], "object_versions")
    Path("requests.csv").write_text(f"request_id,email\nDSR-1,{ANN}\nDSR-2,typo@example.org\n")

    assert emit("search", "--requests", "requests.csv", "db") == 0

    assert not caplog.text
    assert capsys.readouterr().out.splitlines()[:11] == [
        "Searched 3 datasets in 1 store for 2 requests.",
        "",
        "DSR-1 is in 3 datasets:",
        "  Dataset                Place            Columns        Form        Count",
        "  memory://db/customers  current rows     id             a number    1",
        "  memory://db/customers  current rows     email          an address  1",
        "  memory://db/logs       object versions                 an address  1",
        "  memory://db/tickets    current rows     body, subject  an address  2",
        "",
        "Never found. Check the key, and correct it with `lineagewatch-emit keyring mend ID [--requests FILE]`:",
        "  DSR-2",
    ]
    assert emit("search", "db", "--format", "json") == 0
    assert json.loads(capsys.readouterr().out) == search("db")


def test_where_no_store_opens_nobody_is_called_gone_or_mistyped(shop, capsys, monkeypatch):
    def refuse(given, options):
        raise TableError("cannot connect")

    found(ann=ANN)
    monkeypatch.setattr("lineagewatch_emit.stores.open_store", refuse)

    assert emit("search", "--person", f"DSR-2={BO}", "db") == 1

    printed = capsys.readouterr().out
    assert "anybody may be there:\n  db: cannot connect" in printed and "DSR-" not in printed


def test_a_terminal_shows_progress(shop, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)

    found(ann=ANN)

    assert capsys.readouterr().err.startswith("\r\x1b[KListing db; 0 rows read")


def test_a_watch_outlasts_a_damaged_file_of_requests_and_its_deletion(shop, capsys, monkeypatch):
    requests = Path(_requests())
    between = [
        lambda: requests.write_text("nonsense"),
        requests.unlink,
        lambda: signal.default_int_handler(signal.SIGINT, None),
    ]
    monkeypatch.setattr("lineagewatch_emit.searching.cli.time.sleep", lambda _: between.pop(0)())

    assert emit("search", "--requests", str(requests), "--every", "1d", "db") == 130

    printed = capsys.readouterr()
    assert printed.out.count("DSR-1 is in 2 datasets") == 2 and "this round is left out" in printed.err


def test_without_a_monitor_keys_are_forgotten_after_the_person_is_gone(shop, news):
    Path("stores.yaml").write_text("stores: [db]\nwatch_for: 0.000001s")
    assert search(requests={"DSR-1": ANN, "DSR-2": "typo@example.org"}, config="stores.yaml")["forgotten"] == []
    shop.tables.clear()
    assert search("db")["forgotten"] == []

    assert search(requests={"DSR-1": ANN}, config="stores.yaml")["forgotten"] == ["DSR-1"]

    assert news()[-2][2]["requests"][0]["forgotten"]
    assert [own["id"] for own in search("db", requests={"DSR-1": ANN})["requests"]] == ["DSR-2"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("stores: [db]\nwatch: 3d", "unknown field `watch`"),
        ("stores: [db]\nwatch_for: soon", "'soon' is not an interval"),
        ("stores: [{timeout: 3}]", "store 1 has options"),
        ("stores: [db]\nlinks: [{dataset: a}]", r"missing required field `column` - at `\$.links\[0\]`"),
        ("stores:\n- postgres://me:hunter2@db/shop: [", "^stores.yaml is not valid YAML in line 2$"),
        ("stores: [{store: db, timeout: 3}]", "none of statement_timeout, "),
        ("stores: [db, {store: crm, most_connections: many}]", "store 2: Expected `int`"),
        ("", "no store is named"),
    ],
)
def test_a_fault_in_the_configuration_is_named(text, problem):
    Path("stores.yaml").write_text(text)

    with pytest.raises(ValueError, match=problem):
        search(requests={"DSR-1": ANN}, config="stores.yaml")


class TestWithAMonitor:
    @pytest.fixture
    def monitor(self):
        plan = {"requests": []}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if plan and self.path == "/api/v1/search/plan" else 503)
                self.end_headers()
                self.wfile.write(json.dumps(plan).encode())

        with serving(Handler) as server:
            yield server.url, plan

    def test_it_says_whom_to_watch(self, shop, monitor, caplog):
        url, plan = monitor
        plan["waiting"] = ["memory://db/TICKETS", "s3://lake/events"]
        plan["requests"] = [
            {"id": "dsr-1", "status": "complete", "watch_until": "2020-01-01T00:00:00Z"},
            {"id": "DSR-2", "status": "complete", "watch_until": "2999-01-01T00:00:00Z"},
            {"id": "DSR-3", "status": "withdrawn", "watch_until": None},
            {"id": "DSR-4", "status": "open", "watch_until": None},
        ]

        report = search("db", requests={"DSR-1": ANN, "DSR-2": BO, "DSR-3": "cy@example.org"}, url=url)

        assert report["forgotten"] == ["DSR-1", "DSR-3"] and [own["id"] for own in report["requests"]] == ["DSR-2"]
        assert "no keys for DSR-4" in caplog.text and "any store: s3://lake/events\n" in caplog.text

    def test_its_links_hold_while_it_cannot_be_reached(self, shop, monitor, caplog):
        url, plan = monitor
        shop.table("mart", "who", [(7,)])
        link = {"dataset": "memory://db/mart", "column": "who", "target": "memory://db/customers"}
        plan["links"] = [link | {"target_column": "id", "kind": "copy"}]
        assert where(search("db", requests={"DSR-1": ANN}, url=url))["mart"] == "who"
        plan.clear()
        del shop.tables["customers"]

        assert where(search("db", url=url))["mart"] == "who"
        assert "the monitor answered 503" in caplog.text

    def test_it_can_ask_for_everything_again(self, shop, monitor, news):
        url, plan = monitor
        found(ann=ANN)
        plan["incomplete_journals"] = [news()[0][2]["journal"]]

        search("db", url=url)

        assert [facet["serial"] for *_, facet in news()] == [1, 2, 3, 3]


def test_a_key_in_a_name_is_found_and_not_shown(shop, news):
    shop.put(f"exports/{ANN}/data", "a", [Batch(batch(f"month {ANN} {BO}", [(1, 2, 3)]))])

    report = search("db", requests={"DSR-1": ANN})

    events = news()
    assert "example.org" not in json.dumps([report, events])
    (result,) = [facet for name, facet in results(events).items() if name.startswith("exports/#")]
    assert result["columns"] == ["month", "#2", "#3"]
    assert {match["place"] for match in result["matches"]} == {"names", "rows"}


def _requests():
    Path("requests.csv").write_text(f"request_id,email\nDSR-1,{ANN}\n")
    return "requests.csv"
