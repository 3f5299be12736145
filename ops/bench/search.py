"""Measures `search` and `verify` against plain reads of the same rows: customers with addresses and free text.

usage: python -m ops.bench.search [ROWS]

Each case runs in a process of its own, which measures itself once its libraries are loaded.
"""

import json
import logging
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any

from ops.bench.results import Result, Usage, run_measured

ROWS, _FILES, _TURNS = 10_000_000, 20, 3
_WORDS = (
    "about account again answer arrived back because before broken call cancel card change could damaged delivery "
    "discount early evening favourite friday help invoice late missing monday never order package parcel payment "
    "please price question receipt refund replace return second service size still thanks tomorrow voucher week wrong"
)
_EMAIL = "'customer.' || {0} || ['@example.org', '@mail.example.com', '@example.net'][1 + {0} % 3]"
# A note has 8 to 20 words. A tenth have an order's number, and a hundredth somebody's address.
_CUSTOMERS = f"""
    SELECT n AS id, {_EMAIL.format("n")} AS email,
        array_to_string([
            {_WORDS.split()}[1 + (hash(n * 32 + w) % {len(_WORDS.split())})::INT] FOR w IN range(8 + n % 13)
        ], ' ')
        || CASE WHEN n % 10 = 0 THEN ' order ' || hash(n) % 1000000 ELSE '' END
        || CASE WHEN n % 100 = 1 THEN ', write to ' || {_EMAIL.format("(n // 2)")} || '.' ELSE '' END AS note,
        TIMESTAMP '2024-01-01' + to_seconds(n) AS created_at
    FROM range($first, $end) t(n)
"""


def measure(folder: Path, rows: int = ROWS) -> Iterator[Result]:
    large, small = folder / "large", folder / "small"
    _apart(write_customers, large, _FILES, rows // _FILES)
    _apart(write_customers, small, _FILES // 10, rows // _FILES)
    yield from _parquet(folder, large, small, rows)
    yield from _verify(folder, large, rows)
    yield from _postgres(folder, small, rows // 10)


def _parquet(folder: Path, large: Path, small: Path, rows: int) -> Iterator[Result]:
    bare, few, repeat, many, tenth = _least(
        lambda: _apart(_read, large),
        lambda: _first_search(folder, str(large), people_among(10, rows)),
        lambda: _apart(_search, folder, str(large), None),
        lambda: _first_search(folder, str(large), people_among(5000, rows)),
        lambda: _first_search(folder, str(small), people_among(10, rows // 10)),
    )
    met = few.cpu <= 4 * bare.cpu and few.mebibytes < 1024
    yield Result(f"search {rows:,} rows, against a pyarrow read", _ratio(few, bare), "4 times the CPU, 1 GiB", met)
    yield Result("5,000 people against 10", _ratio(many, few), "1.3 times", many.cpu <= 1.3 * few.cpu)
    met = few.cpu <= 11 * tenth.cpu and few.mebibytes <= 1.2 * tenth.mebibytes
    yield Result("ten times the rows", _ratio(few, tenth), "11 times, in the same memory", met)
    share = f"{repeat.cpu / few.cpu:.1%}: {repeat.cpu:.2f} s CPU"
    yield Result("a repeat with nothing changed", share, "under 5%", repeat.cpu < 0.05 * few.cpu)
    configure(folder)
    command = [Path(sys.executable).with_name("lineagewatch-emit"), "search", small]  # which was searched last
    yield Result("the same as a command, with its start", str(run_measured(command, succeeding=[0])))


def _verify(folder: Path, large: Path, rows: int) -> Iterator[Result]:
    for column, people in product(("email", "id"), (10, 1000)):
        addresses = people_among(people, rows)
        keys = addresses if column == "email" else {request: int(request.removeprefix("DSR-")) for request in addresses}
        query, count = _least(
            partial(_apart, _query, large, column, keys), partial(_apart, _count, folder, large, column, keys)
        )
        name = f"verify {people:,} keys in the column {column}, against a DuckDB query"
        yield Result(name, _ratio(count, query), "2 times", count.cpu <= 2 * query.cpu)


def _postgres(folder: Path, files: Path, rows: int) -> Iterator[Result]:
    from tests.support.postgres import running_postgres

    with running_postgres() as (port, log):
        url = f"postgres://admin@127.0.0.1:{port}/postgres"
        _apart(_load, url, files)
        server = Path("/proc", (log.parent / "data/postmaster.pid").read_text().split()[0], "stat")

        def spent_by_sessions() -> float:
            time.sleep(0.5)  # until the last has ended, and is counted
            return sum(map(int, server.read_text().split()[15:17])) / os.sysconf("SC_CLK_TCK")

        def with_server(case: Callable[[], Usage]) -> Usage:
            before, usage = spent_by_sessions(), case()
            return replace(usage, cpu=usage.cpu + spent_by_sessions() - before)

        psql = ["psql", url, "--command", "COPY customers TO STDOUT"]
        copy, search = _least(
            lambda: with_server(lambda: run_measured(psql, succeeding=[0])),
            lambda: with_server(lambda: _first_search(folder, url, people_among(10, rows))),
        )
    name = f"search {rows:,} rows in PostgreSQL, against COPY, with the server's CPU"
    yield Result(name, _ratio(search, copy), "3 times", search.cpu <= 3 * copy.cpu)


def _least(*cases: Callable[[], Usage]) -> list[Usage]:
    """Let the cases take turns, and give the least that each took."""
    turns = [[case() for case in cases] for _ in range(_TURNS)]
    return [Usage(*map(min, zip(*map(astuple, own), strict=True))) for own in zip(*turns, strict=True)]


def _ratio(usage: Usage, other: Usage) -> str:
    return f"{usage.cpu / other.cpu:.2f} times: {usage} against {other}"


def people_among(count: int, rows: int) -> dict[str, str]:
    domains = ("example.org", "mail.example.com", "example.net")
    return {f"DSR-{n}": f"customer.{n}@{domains[n % 3]}" for n in range(7, rows, rows // count)}


def _apart(prepare: Callable[..., Callable[[], Any] | None], *arguments: object) -> Usage:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed, prepare, *arguments).result()


def _timed(prepare: Callable[..., Callable[[], Any] | None], *arguments: object) -> Usage:
    """Call `prepare`, and measure the function that it returns."""
    work = prepare(*arguments) or (lambda: None)
    began, cpu = time.monotonic(), time.process_time()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Usage(time.monotonic() - began, time.process_time() - cpu, peak)


def configure(folder: Path) -> None:
    os.environ["LINEAGEWATCH_KEYRING_SECRET"] = "only for the benchmark's keyring"
    os.environ["LINEAGEWATCH_EMIT_SPOOL"] = str(folder / "state")
    transport = {"type": "file", "log_file_path": str(folder / "search.jsonl"), "append": True}
    os.environ["OPENLINEAGE__TRANSPORT"] = json.dumps(transport)


def _first_search(folder: Path, store: str, people: dict[str, str]) -> Usage:
    rmtree(folder / "state", ignore_errors=True)
    return _apart(_search, folder, store, people)


def _search(folder: Path, store: str, people: dict[str, str] | None) -> Callable[[], None]:
    import lineagewatch_emit.searching.report  # noqa: F401
    from lineagewatch_emit import search
    from lineagewatch_emit.stores import open_store

    configure(folder)
    open_store(store).close()  # loads its driver

    def work() -> None:
        requests = search(store, requests=people)["requests"]
        assert all({"an address", "a number"} <= {own["form"] for own in request["places"]} for request in requests)

    return work


def _count(folder: Path, files: Path, column: str, keys: dict[str, object]) -> Callable[[], None]:
    import lineagewatch_emit.tables.verifying  # noqa: F401
    from lineagewatch_emit import verify

    configure(folder)
    logging.getLogger("lineagewatch_emit").setLevel(logging.ERROR)  # that other columns are left unread

    def work() -> None:
        (counts,) = verify(keys, {files / "customers": column}).values()
        assert list(counts.values()) == [1] * len(keys)

    return work


def _query(files: Path, column: str, keys: dict[str, object]) -> Callable[[], None]:
    import duckdb
    import pyarrow as pa

    connection = duckdb.connect()
    connection.register("keys", pa.table({"request": list(keys), "key": list(keys.values())}))
    value = "lower(email)" if column == "email" else column
    query = f"SELECT request, count(*) FROM read_parquet(?) JOIN keys ON key = {value} GROUP BY request"

    def work() -> None:
        assert len(connection.execute(query, [f"{files}/customers/*"]).fetchall()) == len(keys)

    return work


def _read(files: Path) -> Callable[[], int]:
    from pyarrow.parquet import ParquetFile

    return lambda: sum(len(batch) for file in files.glob("*/*") for batch in ParquetFile(file).iter_batches())


def write_customers(files: Path, count: int, rows: int) -> None:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")  # It takes a spawned process for an interactive one.
    (files / "customers").mkdir(parents=True)
    for part in range(count):
        span = {"first": part * rows, "end": (part + 1) * rows}
        duckdb.sql(_CUSTOMERS, params=span).write_parquet(str(files / f"customers/part-{part}.parquet"))


def _load(url: str, files: Path) -> None:
    import duckdb
    import psycopg

    duckdb.read_parquet(f"{files}/customers/*").write_csv(str(text := files.with_suffix(".csv")), header=False)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE customers (id bigint PRIMARY KEY, email text, note text, created_at timestamp)"
        )
        with connection.cursor().copy("COPY customers FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.read_bytes())
        connection.execute("VACUUM ANALYZE")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="lineagewatch-bench-") as scratch:
        for result in measure(Path(scratch), *map(int, sys.argv[1:])):
            print(result, flush=True)
