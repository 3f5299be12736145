"""A database sends only candidates, and no cell in which the matcher would find a key is held back."""

import random
import uuid

import duckdb
import psycopg
import pyarrow as pa
import pytest

from lineagewatch_emit.matching import Matcher, keys_in
from lineagewatch_emit.searching.sifting import Sifter, sifted
from lineagewatch_emit.stores.base import FIRST_ROWS, Batch, Part
from lineagewatch_emit.stores.dialects import Dialect
from tests.producers.searching.conftest import secret  # noqa: F401
from tests.producers.stores.seeking import ANN, places
from tests.producers.stores.sifted import KEYS, SHA256, SPELLINGS, UUID, Sql, check_pushdown

DUCKDB = Dialect(text="{}", matches="regexp_matches({}, {})", sha256="sha256({})")
MORE = [
    "straße@example.org",
    "jo@bücher.example",
    "o'neil@example.org",
    "cus_AbCdEfGhIjKlMn",
    "a1b2c3d4",
    "030 1234567",
]
EXAMPLES = ["bo@example.com", "4930000000", "0" * 31 + "a", str(uuid.UUID(int=10)), "SKU1", "hello"]


class Postgres(Sql):
    binary = "bytea"

    def __init__(self, port):
        name = f"shop{uuid.uuid4().hex[:8]}"
        self.given = f"postgresql://admin@127.0.0.1:{port}/postgres"
        self.run(f"CREATE DATABASE {name}")
        self.given = self.given.replace("/postgres", f"/{name}")

    def run(self, statement):
        with psycopg.connect(self.given, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def literal(self, value):
        return f"'\\x{value.hex()}'" if isinstance(value, bytes) else super().literal(value)


def keys(texts, number="7"):
    return [*(key for text in texts for key in keys_in(text, "R")), *keys_in(number, "R", "customer_id")]


def condition(sought, example, tied=()):
    sieve = Sifter(sought).sieve(pa.record_batch({"cell": [example]}), {("cell",): tied})
    return DUCKDB.condition([DUCKDB.column("cell", "bigint" if isinstance(example, int) else "text")], sieve)


def let_through(cells, where):
    table = pa.table({"row": range(len(cells)), "cell": cells})  # noqa: F841
    return {row for (row,) in duckdb.sql(f'SELECT row FROM "table" WHERE {where}').fetchall()}


@pytest.mark.parametrize(
    "texts", [KEYS, MORE, [ANN], KEYS[2:3], KEYS[3:4], KEYS[4:]], ids=lambda own: own[0][:3] + str(len(own))
)
def test_no_cell_with_a_key_is_held_back(texts):
    chance, sought = random.Random(1), keys(texts)
    pieces = [*SPELLINGS, *MORE, "STRASSE@example.org", "jo@xn--bcher-kva.example", "+49301234567", "00000007"]
    beside = ["", "", *"-_.+@ 0a7:/\n\u212aé", "ab", "@example.com", "00", "-0000-0000-0000-00000000000a", "f" * 10]
    cells = pieces + [chance.choice(beside) + chance.choice(pieces) + chance.choice(beside) for _ in range(4000)]
    for tied in ((), ("customer_id",), ("",)):
        matcher = Matcher(sought, labels=["customer"])
        found = {row for own in matcher.match(pa.record_batch({"cell": cells}), {"cell": tied}) for row in own.rows}
        assert len(found) > 50
        for example in EXAMPLES:
            assert [cells[row] for row in found - let_through(cells, condition(sought, example, tied))] == []


@pytest.mark.parametrize(
    "spell", ["user{}@example.com".format, lambda n: n, lambda n: str(n), lambda n: str(uuid.UUID(int=7**n % 2**128))]
)
def test_few_strangers_come_through(spell):
    cells = [spell(n) for n in range(100, 2100)]
    assert len(let_through(cells, condition(keys(KEYS), cells[0], ["customer_id"]))) < 0.2 * len(cells)


def test_a_filter_has_short_prefixes_and_no_key():
    sought = keys(KEYS, "5031977")
    for example in [*EXAMPLES, 1]:
        where = condition(sought, example, ["customer_id"]) + condition(sought, example)
        assert not any(
            own in where for own in ("ann", "example", "1042", "5031977", "6789", "0532", SHA256[:5], UUID[:5])
        )
    many = keys(f"user{n}@example.com" for n in range(5000))
    first, sent = Batch(pa.record_batch({"cell": [ANN] * FIRST_ROWS})), []
    for rows in (0, 10**4, 10**6, 10**8):
        size = rows * first.rows.nbytes // FIRST_ROWS
        part = Part("rows", "", None, size, None, lambda _: [first], lambda _, sieve: sent.append(sieve["cell"]) or [])
        list(sifted(part, None, lambda batch: Sifter(many).sieve(batch.rows, {})))
    assert [len(mesh.prefixes[0]) for mesh in sent] == [2, 2, 3, 4]


def test_postgres_finds_the_same_with_pushdown_and_fetches_few(postgres, monkeypatch):
    check_pushdown(Postgres(postgres[0]), monkeypatch)


def test_the_recipe_for_postgres_empties_the_file_and_the_statistics(postgres):
    def traces():
        database.run("CHECKPOINT")
        return database.run(f"""
            SELECT position('{ANN}' IN pg_read_binary_file(pg_relation_filepath('customers'))) > 0,
                EXISTS (SELECT FROM pg_stats WHERE histogram_bounds::text LIKE '%{ANN}%')
        """)

    (database := Postgres(postgres[0])).plant()
    database.run("ANALYZE customers")
    assert places(database.given) == {("customers", "rows")}
    database.run("DELETE FROM customers WHERE customer_id = 7")
    assert (places(database.given), traces()) == (set(), [(True, True)])
    database.follow("PostgreSQL")
    assert traces() == [(False, False)]
