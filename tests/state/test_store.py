import json

import pytest

from lineagewatch.events.facts import Gap, Rejection, Retry
from lineagewatch.events.records import UnreadableRecord, pack, unpack
from lineagewatch.state import keys
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.database import CorruptStore, StoreError
from lineagewatch.state.records import Status
from lineagewatch.state.store import Store
from lineagewatch.state.timeline import Timeline
from tests.support.events import dataset, facts_of, micros, parent, rebuild, run
from tests.support.seeds import for_seeds


def test_state_and_offset_survive_a_restart(tmp_path):
    with Store(tmp_path) as store:
        apply_facts(store, facts_of(rebuild("a", 1, "src")), offset=7)
    with Store(tmp_path) as store:
        (one,) = store.runs()
        assert (store.offset, one.start, one.end, sorted(store.datasets)) == (
            7,
            micros(1),
            micros(1.25),
            ["wh/a", "wh/src"],
        )


def test_an_unchanged_schema_is_stored_once(tmp_path):
    schema = {"fields": [{"name": "iban", "type": "text"}]}
    with Store(tmp_path) as store:
        for hour in range(5):
            apply_facts(
                store, facts_of(run("j", hour, writes=[dataset("a", schema=schema), dataset("b", schema=schema)]))
            )
        assert [json.loads(rows) for _, rows in store.database.scan(keys.BLOB)] == [[["iban", "text"]]]


def test_a_large_event_counts_only_once_all_its_pieces_are_there(tmp_path):
    event = run("j", 1, [f"input_{number}" for number in range(500)], ["a"])[1]
    first, *middle, last = records = list(pack(facts_of([event]), limit=2000))
    assert middle and max(map(len, records)) <= 2000
    with Store(tmp_path) as store:
        for record in (last, *middle, last):
            apply_facts(store, unpack(record))
        assert not store.datasets
    with Store(tmp_path) as store:
        apply_facts(store, unpack(first))
        assert len(store.datasets) == 501 and not list(store.database.scan(keys.PIECE))


@pytest.mark.parametrize("odd", ["7", "día", 'a"b', "a\\", ',"version":"8"'])
def test_each_dataset_keeps_its_own_version_in_the_log(odd):
    reads = [
        dataset(odd),
        *(dataset(f"t{n}", version={"datasetVersion": one}) for n, one in enumerate(["1", odd, "3"])),
    ]
    facts = facts_of(run("j", 1, reads, reads[::-1]))
    assert [said.version for said in facts[-1].inputs] == ["", "1", odd, "3"]
    assert unpack(next(pack(facts))) == facts


@pytest.mark.parametrize("order", [1, -1])
def test_a_reject_that_was_sent_again_is_no_hole(tmp_path, order):
    facts = [
        Rejection(1, "t:0:1", "bad"),
        Rejection(2, "t:0:2", "bad"),
        Rejection(3, "t:0:2", "bad"),
        Retry(4, "t:0:1"),
    ]
    with Store(tmp_path) as store:
        for fact in facts[::order]:
            apply_facts(store, [fact, Gap(fact.time, "same", "offsets 3 to 9")])
        assert (store.totals.rejected, [one.place for one in store.rejections()]) == (1, ["t:0:2"])
        assert len(store.gaps()) == 1


def test_newer_formats_are_refused_in_words(tmp_path):
    with Store(tmp_path) as store:
        store.set_meta("version", keys.STORE_VERSION + 1)
    with pytest.raises(StoreError, match="upgrade Lineagewatch"):
        Store(tmp_path)
    with pytest.raises(UnreadableRecord, match="facts format 99"):
        unpack(b'{"version": 99, "facts": "in some new way"}')


def test_a_directory_in_use_says_so(tmp_path):
    with Store(tmp_path), pytest.raises(StoreError, match="another process"):
        Store(tmp_path)


def test_damage_is_told_apart_from_other_faults(tmp_path):
    with Store(tmp_path) as store:
        apply_facts(store, facts_of(rebuild("a", 1, "src")))
    for table in tmp_path.glob("*.sst"):
        table.write_bytes(b"x" * table.stat().st_size)
    with pytest.raises(CorruptStore):
        Store(tmp_path)


def test_repeats_in_one_batch_leave_the_records_that_single_events_do(tmp_path):
    lineage = {"fields": {"mail": {"inputFields": [{"namespace": "wh", "name": "src", "field": "mail"}]}}}
    source = dataset("src", tags={"pii": "true"}, version={"datasetVersion": "7"})
    copy = dataset("a", "OVERWRITE", tags={"pii": "false"}, columnLineage=lineage, type="TABLE")
    owners = {"owners": [{"name": "crm"}]}
    events = [
        event
        for hour in (3, 1, 5, 5, 2, 4)
        for event in run(
            "j",
            hour,
            [source],
            [copy],
            purpose=("ads", "consent"),
            ownership=owners,
            run_facets=parent(f"p{hour}", "r"),
        )
    ]
    with Store(tmp_path / "together") as together, Store(tmp_path / "apart") as apart:
        apply_facts(together, facts_of(events))
        for fact in facts_of(events):
            apply_facts(apart, [fact])
        assert together.datasets["wh/a"].first_seen.time == micros(1)
        assert together.datasets["wh/a"].last_seen == micros(5.25)
        assert (together.datasets, together.jobs) == (apart.datasets, apart.jobs)
        assert together.versions("wh/src") == apart.versions("wh/src")


@for_seeds(6)
def test_packed_timelines_equal_their_runs_whatever_comes_late(random, tmp_path, monkeypatch):
    monkeypatch.setattr("lineagewatch.state.packing.BLOCK", 4)
    hours = sorted(range(60), key=lambda hour: hour + random.choice([0] * 8 + [3, 40]))
    facts = facts_of(
        event for hour in hours for event in run("j", hour // 2, ["src"], ["a"], end=hour + 1, id=f"r{hour}")
    )
    for hour in random.sample(hours, 5):  # These leave their place in the timeline.
        failure = run("j", hour // 2, ["src"], ["a"], end=hour + 2, id=f"r{hour}", state="FAIL")[1:]
        facts[(place := random.randrange(len(facts))) : place] = facts_of(failure)
    with Store(tmp_path / str(random.random()), durable=False) as store:
        while facts:
            apply_facts(store, [facts.pop(0) for _ in facts[: random.choice([1, 2, 30])]])
            for shape in range(len(store.shapes)):
                store.timelines.clear()
                read = store.timeline(shape, Status.COMPLETED)
                loose = store.database.scan(keys.timeline(shape, Status.COMPLETED))
                assert read.packed() == Timeline(keys.read_ticks(key) for key, _ in loose).packed()
        assert list(store.database.scan(keys.PACKED))


def test_each_version_counts_though_its_event_repeats_the_others(tmp_path):
    def at_version(name, version):
        return dataset(name, version={"datasetVersion": str(version)})

    events = [one for hour in range(4) for one in run("j", hour, [at_version("a", hour // 2)], [at_version("b", hour)])]
    with Store(tmp_path / "whole") as whole, Store(tmp_path / "singly") as singly:
        changes = apply_facts(whole, facts_of(events))
        for fact in facts_of(events):
            apply_facts(singly, [fact])
        assert changes.versions["wh/b"] == {str(hour): micros(hour) for hour in range(4)}
        assert whole.versions("wh/a") == {"0": (micros(0), micros(1.25)), "1": (micros(2), micros(3.25))}
        assert [note.value for note in list(whole.runs_of("etl/j"))[1].dataset_notes] == ["1", "2"]
        assert list(whole.database.scan(b"")) == list(singly.database.scan(b""))
