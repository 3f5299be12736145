import json

import pytest

from lineagewatch.events import decode as decoding
from tests.events.support import event_of
from tests.support.events import at, dataset, micros, parent

QUERIES = [
    "CREATE OR REPLACE TABLE t AS SELECT * FROM s WHERE batch = {n}",
    "MERGE INTO t USING (SELECT {n}) s ON true WHEN MATCHED THEN DELETE",
    "INSERT INTO t SELECT {n}",
    "INSERT INTO t SELECT 'update {n}'",
    "INSERT OVERWRITE t SELECT * FROM s VERSION AS OF {n}",
    "CREATE TABLE u AS SELECT {n}; ALTER TABLE u RENAME TO t",
    "DELETE FROM t WHERE 1 = {n}",
]


def run_number(n, integration, query, job="load"):
    """What differs from run to run: time, run, parent, versions, partitions, statistics and literals."""
    folder = dataset(f"s3://lake/f/day=2026-03-0{n}", output_facets={"subset": {"n": n}, "outputStatistics": {"n": n}})
    reads = [dataset("s", version={"datasetVersion": f"{n}"}), dataset("r", version={"datasetVersion": []})]
    writes = [dataset("t", version={"datasetVersion": n * 10**12}), folder, dataset(f"s3://lake/a=1/t{n // 3}")]
    reads.append({"namespace": "dbfs", "name": "/mnt/raw/people"})
    properties = {"cluster": n, "mountPoints": [{"mountPoint": "/mnt/raw", "source": f"s3://raw{n // 3}"}]}
    run_facets = {**parent("dag", f"p{n}"), "environment-properties": {"environment-properties": properties}}
    if integration == "DBT":
        run_facets["dbt_run"] = {"invocation_id": n, "full_refresh": n > 2}
    event = event_of(integration, query.format(n=n), reads, writes, job, id=f"r{n}")
    event["run"]["facets"] = run_facets
    return {**event, "eventTime": at(n), "eventType": "START" if n % 2 else "COMPLETE"}


def decoded(events):
    return [decoding.decode(json.dumps(event).encode(), micros(100)) for event in events]


@pytest.mark.parametrize("integration", [None, "SPARK", "DBT", "AIRFLOW"])
@pytest.mark.parametrize("query", QUERIES)
def test_the_gist_gives_the_fact_of_the_whole_event(integration, query, monkeypatch):
    events = [run_number(n, integration, query) for n in (1, 2, 3, 4)]
    by_gist = decoded(events)
    monkeypatch.setattr(decoding, "has_gist", lambda _: False)
    assert by_gist == decoded(events)


@pytest.mark.parametrize(("integration", "query"), [(None, QUERIES[0]), ("SPARK", QUERIES[2]), ("DBT", "SELECT 1")])
def test_a_job_is_read_once_for_runs_that_differ(integration, query, monkeypatch):
    decoded([run_number(1, integration, query, "once")])
    monkeypatch.delattr(decoding, "_read_whole")
    ((fact, _),) = decoded([run_number(2, integration, query, "once")])
    assert (fact.time, fact.run, fact.state, fact.parent.run) == (micros(2), "r2", "complete", "p2")
    assert fact.inputs[0].version == "2"
