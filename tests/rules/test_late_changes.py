"""Events whose effect on an erasure is far from obvious, taken one at a time. The properties rarely draw these."""

import pytest

from lineagewatch.engine import Engine
from lineagewatch.policy.model import Policy
from lineagewatch.state.store import Store
from tests.support.events import dataset, dataset_event, erase, facts_of, judged, micros, parent, rebuild, run

POLICY = {"datasets": {"wh/expiring": {"expires": "5h"}}}
STREAMING = {"jobType": {"processingType": "STREAMING"}}


def view(name, start, source):
    return run(f"define-{name}", start, [source], [dataset(name, type="VIEW")])


def instant(name, source):
    return run(f"copy-{name}", 5, [source], [name], state=None)


def stream(start, **options):
    return run("feed", start, ["source"], ["people"], **options, **STREAMING)


def reading(name, start, version):
    return rebuild(name, start, dataset("copy", version={"datasetVersion": version}))


CLEARED = [*rebuild("copy", 1, "people"), *erase("R", 3, "people"), *rebuild("copy", 4, "people")]
CASES = {
    "a version that was old when it first showed": [*CLEARED, *reading("new", 6, "3"), *reading("old", 8, "2")],
    "a late report that dates such a version": [
        *CLEARED,
        *reading("new", 6, "3"),
        *reading("old", 8, "2"),
        *reading("first", 5, "2"),
    ],
    "a run that began at the instant of a drop": [
        *rebuild("archive", 1, "people", state="FAIL"),
        *rebuild("copy", 2, "archive"),
        *erase("R", 3, "people"),
        *run("fill", 5, ["archive"], ["copy"], state=None),
        *dataset_event(5, "copy", lifecycle="DROP"),
        *run("fill", 5, ["archive"], ["copy"], end=6)[1:],
    ],
    "a stream that ends after a later one": [
        *rebuild("archive", 1, "people"),
        *stream(2, end=6, state="RUNNING"),
        *erase("R", 3, "people"),
        *stream(4, end=4.5),
        *dataset_event(5, "people", lifecycle="DROP"),
        *stream(2, end=7)[1:],
    ],
    "views that come to show only each other": [
        *rebuild("copy", 1, "people"),
        *view("report", 2, "copy"),
        *erase("R", 3, "people"),
        *view("copy", 5, "report"),
    ],
    "a view that becomes a table that expires": [
        *rebuild("archive", 1, "people"),
        *view("expiring", 2, "archive"),
        *erase("R", 3, "people"),
        *rebuild("expiring", 5, "archive"),
    ],
    "the middle of a swap with the erased dataset": [
        *instant("first", "people"),
        *instant("second", "first"),
        *instant("people", "third"),
        *erase("R", 5, "people", end=5)[1:],
        *instant("third", "second"),
    ],
}


def outcome(engine):
    rule = engine.erasure_rule
    return rule.open, [holds.whole() for holds in rule.tracker.propagation(rule.tracker.requests["R"]).holds]


@pytest.mark.parametrize("case", CASES)
def test_one_event_at_a_time_gives_the_same_as_all_at_once(case, tmp_path):
    with Store(tmp_path, durable=False) as store, judged(CASES[case], POLICY) as at_once:
        engine = Engine(store, Policy.model_validate(POLICY))
        for event in CASES[case]:
            engine.apply(facts_of([event]))
            engine.evaluate(micros(100))
        assert outcome(engine) == outcome(at_once)


def test_a_late_ancestor_of_an_earlier_run_shows_that_the_purpose_was_dropped(tmp_path):
    events = [
        *run("dag", 0, purpose=("billing", "contract")),
        *run("dag", 1, id="misnamed", run_facets=parent("nobody", "late")),
        *run("task", 3),
        *run("task", 2, run_facets=parent("dag", "misnamed")),
        *run("scheduler", 1, id="late", purpose=("billing", "contract")),
    ]
    with Store(tmp_path, durable=False) as store:
        engine = Engine(store, Policy())
        for event in events:
            engine.apply(facts_of([event]))
            engine.evaluate(micros(100))
        assert {subject.name: gap.reason for subject, gap in engine.findings.items()} == {"etl/task": "dropped"}


def test_a_late_parent_moves_the_first_run_without_a_purpose():
    events = [
        *run("child", 1, id="stated", purpose=("billing", "contract")),
        *run("child", 2, id="heir", run_facets=parent("misnamed", "p")),
        *run("child", 3, id="bare"),
    ]
    with judged(events) as engine:
        assert [finding.evidence.run for finding in engine.findings.values()] == ["heir"]
        engine.apply(facts_of(run("dag", 1.9, id="p", purpose=("billing", "contract"))))
        engine.evaluate(engine.now)
        assert [finding.evidence.run for finding in engine.findings.values()] == ["bare"]
