"""The real search against a real monitor's plan, and the commands of its steps as they are printed."""

import re
import shlex
from pathlib import Path

import duckdb
import pytest

from lineagewatch.common.times import HOUR, wall_clock
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.policy.load import load_policy
from lineagewatch_emit import erasing, search
from tests.imports.support import dbt_policy, node
from tests.producers.searching.memory import where
from tests.producers.support import emit
from tests.rules.support import report
from tests.support.events import dataset, erase, micros, run
from tests.support.facets import lineage, source
from tests.support.searches import ROWS, Searcher
from tests.web.support import site

ANN = "ann@example.org"
PLAN = "/api/v1/search/plan"


def built(name, reads, **columns):
    sources = {column: [source(reads, theirs) for theirs in origin.split()] for column, origin in columns.items()}
    return run(f"build-{name}", 1, [reads], [dataset(name, "OVERWRITE", columnLineage=lineage(**sources))])


def test_the_plan_lists_watches_and_ends_none_while_the_monitor_is_behind():
    events = [
        *run("copy", 1, ["a"], ["b"]),
        *run("read", -1, ["c"]),
        *erase("open", 2, "a"),
        *erase("done", 0, "c"),
        *erase("left", 0, "c"),
    ]
    withdrawal = ErasureCommand(micros(5), "withdraw", "left", "dpo", "sent by mistake")
    with site(events, {"erasure": {"watch_for": "2d"}}, [withdrawal]) as client:
        plan, completed = client.get(PLAN).json(), client.get("/api/v1/erasures/done").json()["completion"]["at"]
        client.monitor.waiting_for = "waiting for Kafka"
        behind = client.get(PLAN).json()
    day = f"{completed[:8]}{int(completed[8:10]) + 2:02}{completed[10:]}"
    assert [tuple(one.values())[:3] for one in plan["requests"]] == [
        ("done", "complete", day),
        ("left", "withdrawn", None),
        ("open", "open", None),
    ]
    assert plan["waiting"] == ["wh/b"]
    assert [(one["id"], one["watch_until"]) for one in behind["requests"]] == [("done", None), ("open", None)]


def test_the_plan_names_a_journal_that_lost_an_event():
    whole, lossy = (Searcher(journal=name).search(5, {"db://host/shop.t": ROWS}) for name in ("whole", "lossy"))
    with site([*whole, *lossy[1:]], {}) as client:
        assert client.get(PLAN).json()["incomplete_journals"] == ["lossy"]


def test_only_a_column_with_one_origin_that_is_no_count_is_a_copy():
    events = built("mart", "raw", who="id", either="id other", n_orders="id", orders="id", cents="cents")
    with site(events, {}) as client:
        assert [(one["column"], one["target_column"]) for one in client.get(PLAN).json()["links"]] == [
            ("cents", "cents"),
            ("who", "id"),
        ]


def test_lineage_ties_columns_that_no_name_does_and_unties_none(tmp_path, caplog):
    files = {
        "customers": f"id,email\n7,{ANN}\n8,bo@example.org\n",
        "orders": "id,customer_id\n1,7\n2,8\n",
        "mart": "who,score\n7,1\n8,2\n",
        "payers": "payer,customer_id,n_orders\n7,7,2\n8,8,1\n8,8,1\n",
        "scores": "customer_id,rank\n7,3\n8,4\n",
    }
    (lake := tmp_path / "Lake").mkdir()
    for name, rows in files.items():
        (lake / f"{name}.csv").write_text(rows)
    customers, orders, mart, payers, scores = (f"file://localhost{lake}/{name}.csv" for name in files)
    events = [
        *built(mart, customers, who="id"),
        *built(payers, orders, payer="customer_id", customer_id="customer_id", n_orders="id"),
        *built(scores, "wh/elsewhere", customer_id="cid"),
        *erase("DSR-1", 2, customers),
    ]
    with site(events, {}) as client:
        found = where(search(lake, requests={"DSR-1": ANN}, url=client.url))
    assert {Path(name).stem: columns for name, columns in found.items()} == {
        "customers": "email id",
        "orders": "customer_id id",
        "mart": "who",
        "payers": "customer_id payer",
        "scores": "customer_id",
    }
    assert "not listed" not in caplog.text


def test_a_closed_ticket_is_searched_for_only_if_its_request_is_known(db, tmp_path, sent, caplog):
    db.table("people", "id email", [(7, ANN), (8, "bo@example.org"), (9, "cy@example.org")], key="id")
    rows = f"DSR-1,Open,{ANN}\nDSR-2,Done,bo@example.org\nDSR-3,Done,cy@example.org\n"
    (tickets := tmp_path / "tickets.csv").write_text(f"Ticket,Status,Email\n{rows}")
    with site(erase("DSR-2", (wall_clock() - micros(0)) / HOUR - 1, "people"), {}) as client:
        search("db", requests=tickets, url=client.url)
    assert "DSR-2" in str(sent()) and "DSR-3" not in str(sent()) and "Left out as closed: DSR-3." in caplog.text
    tickets.write_text(tickets.read_text().replace("Open", "Done"))
    assert where(search("db", requests=tickets)) == {"people": "email id"}


def test_an_imported_reference_ties_a_column(db, tmp_path):
    db.table("people", "id email", [(7, ANN), (8, "bo@example.org")], key="id")
    db.table("visits", "who page", [(7, "a"), (8, "b")])
    given = {"name": "relationships", "kwargs": {"column_name": "who", "field": "id"}}
    test = node("t", "people", "visits", kind="test", test_metadata=given, attached_node="model.shop.visits")
    path = dbt_policy(tmp_path, node("people"), node("visits"), test)
    path.write_text(path.read_text().replace("wh", "memory://db"))
    with site([], load_policy(path).model_dump()) as client:
        assert where(search("db", requests={"DSR-1": ANN}, url=client.url))["visits"] == "who"


class TestSteps:
    @pytest.fixture
    def follow(self, sent):
        """Run the first step's commands of the emitter, with their blanks filled, and return the request then."""

        def request():
            return report(sent(), request="DSR-1", now=(wall_clock() - micros(0)) / HOUR)

        def followed(**blanks):
            for command in re.findall("`lineagewatch-emit (.*?)`", request().steps[0].advice):
                words = [blanks[word].pop(0) if word in blanks else word for word in shlex.split(command)]
                assert not emit(*words), command
            return request()

        return followed

    @staticmethod
    def sql(file, statements):
        with duckdb.connect(file) as database:
            database.execute(statements)

    @pytest.mark.parametrize("file", ["shop.duckdb", "Shop.duckdb", "Data/my shop.duckdb", "{}/Shop.duckdb"])
    def test_a_database_is_searched_by_the_name_that_the_step_prints(self, follow, tmp_path, file):
        Path(file := file.format(tmp_path)).parent.mkdir(exist_ok=True)
        self.sql(file, f"CREATE TABLE people AS SELECT 7 AS id, '{ANN}' AS email")
        search(f"duckdb://{file}", requests={"DSR-1": ANN})
        self.sql(file, "DELETE FROM people")
        assert follow(FILE=["keys.json"]).assurance == "seen"

    def test_so_is_a_folder(self, follow, tmp_path):
        (folder := tmp_path / "My lake").mkdir()
        (folder / "people.csv").write_text(f"id,email\n7,{ANN}\n")
        search(folder, requests={"DSR-1": ANN})
        (folder / "people.csv").write_text("id,email\n")
        assert follow(FILE=["keys.json"]).assurance == "seen"

    def test_a_mistyped_key_is_mended(self, follow):
        self.sql("shop.duckdb", f"CREATE TABLE people AS SELECT 7 AS id, '{ANN}' AS email")
        search("duckdb://shop.duckdb", requests={"DSR-1": "anne@example.org"})
        with erasing("DSR-1", "duckdb://shop.duckdb/shop.main.people"):
            pass
        search("duckdb://shop.duckdb")
        Path("REQUESTS.csv").write_text(f"request_id,email\nDSR-1,{ANN}\n")
        assert follow().steps[0].task == "check_key"
        assert where(search("duckdb://shop.duckdb")) == {"shop.main.people": "email id"}

    def test_a_shared_address_is_decided(self, follow, sent):
        rows = f"(7, '{ANN}'), (8, '{ANN}'), (9, 'bo@example.org')"
        self.sql(
            "shop.duckdb", f"CREATE TABLE people (id INT PRIMARY KEY, email TEXT); INSERT INTO people VALUES {rows}"
        )
        search("duckdb://shop.duckdb", requests={"DSR-1": ANN})
        self.sql("shop.duckdb", "UPDATE people SET email = NULL WHERE id < 9")
        search("duckdb://shop.duckdb")
        follow(FILE=["keys.json"], KEY=["2", "3"])
        assert where(search("duckdb://shop.duckdb")) == {"shop.main.people": "id"}


def test_the_person_of_a_request_for_access_is_neither_sought_nor_kept(db, sent, caplog):
    db.table("customers", "id email", [(7, ANN), (8, "bo@example.org"), (9, "cy@example.org")], "id")
    search("db", requests={"A-1": ANN})
    received = [
        ErasureCommand(micros(1), "open", name, "dpo", "received", requested_at=micros(0), kind="access")
        for name in ("A-1", "A-2", "A-3")
    ]
    with site([], {}, received) as client:
        found = search("db", requests={"A-2": "bo@example.org", "E-1": "cy@example.org"}, url=str(client.base_url))
    assert ([own["id"] for own in found["requests"]], found["forgotten"]) == (["E-1"], ["A-1"])
    assert "requests for access: A-2" in caplog.text and "A-3" not in caplog.text
    assert "A-2" not in str(sent())
