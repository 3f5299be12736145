"""Tables report versions as real ones do, and runs read the newest or travel back. Most reports need no solving."""

from collections import Counter

from lineagewatch.engine import Engine
from lineagewatch.policy.model import Policy
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.state.store import Store
from tests.properties.test_order import held_in_datasets
from tests.properties.twists import SPARK, low_thresholds
from tests.support.events import dataset, facts_of, micros, run
from tests.support.replica import quick_folder
from tests.support.seeds import for_seeds

TABLES = "abcde"
HOURS = 14


def runs_and_erasures(random):
    """A chain of rebuilds below `a`, in which data comes and goes. Some runs are retried under their id."""
    events = []
    for place, table in enumerate(TABLES):
        sources = random.sample(TABLES[:place], min(place, random.choice([1, 1, 2])))
        options = {"jobType": SPARK} if random.random() < 0.2 else {}
        for number in range(random.choice([2, 4, 6]) if place else random.randrange(2)):
            reads = [dataset(name) for name in sources] if place and random.random() < 0.85 else [dataset("outside")]
            writes = [dataset(table, lifecycle="OVERWRITE" if random.random() < 0.9 else None)]
            for _ in range(2 if random.random() < 0.15 else 1):
                start = random.randrange(2 * HOURS) / 2
                end = start + random.choice([0, 0.5, 0.5, 1])
                events += run(table, start, reads=reads, writes=writes, end=end, id=f"{table}{number}", **options)
    for number in range(random.choice([1, 3])):
        start, erased = random.randrange(2, HOURS) / 2, dataset(random.choice("aaab"), erases=f"R{number}")
        events += run("erase", start, writes=[erased], end=start + random.choice([0, 0.5]), id=f"R{number}")
    return sorted(events, key=lambda event: event["eventTime"])


def with_true_versions(random, events):
    newest, storage = Counter(), {"storage": {"storageLayer": "delta"}} if random.random() < 0.7 else {}
    spell = random.choice([str, str, lambda number: f"{hash((number, 0)):x}", lambda number: str(number**11)])
    told, travels = random.choice([1, 0.8, 0.5]), random.choice([0, 0.2, 0.5])

    def versioned(table, back=0):
        number = max(0, newest[table["name"]] - back)
        version = {"version": {"datasetVersion": spell(number)}} if random.random() < told else {}
        return {**table, "facets": table["facets"] | storage | version}

    for event in events:
        inputs = [versioned(one, random.randint(1, 2) * (random.random() < travels)) for one in event["inputs"]]
        if event["eventType"] == "COMPLETE" and random.random() < 0.85:  # Else it has changed no row.
            newest.update(one["name"] for one in event["outputs"])
        yield {**event, "inputs": inputs, "outputs": [versioned(one) for one in event["outputs"]]}


def judged(engine, now):
    engine.evaluate(now)
    rule = engine.erasure_rule
    holds = {key: rule.tracker.propagation(request).holds for key, request in rule.tracker.requests.items()}
    return engine.findings, rule.complete, {key: list(map(held_in_datasets, both)) for key, both in holds.items()}


@for_seeds(8)
def test_each_report_of_a_version_leaves_all_as_a_fresh_evaluation_does(random):
    facts, lateness = facts_of(with_true_versions(random, runs_and_erasures(random))), random.choice([0, 0.1, 0.3])
    facts.sort(key=lambda fact: getattr(fact, "time", 0) + (random.random() < lateness) * (micros(3) - micros(0)))
    policy, now = Policy.model_validate({"erasure": {"warn_after": "0"}}), micros(HOURS + 5)
    with quick_folder() as folder, Store(folder, durable=False) as store, low_thresholds(random):
        engine = Engine(store, policy)
        histories = engine.erasure_rule.tracker.histories
        while facts:
            size = random.choice([1, 1, 1, 3])
            engine.apply(facts[:size])
            del facts[:size]
            if random.random() < 0.8 or not facts:
                assert judged(engine, now) == judged(Engine(store, policy, shortcuts=False), now)
            for name, versions in histories.known_versions.items():
                assert versions == Histories.versions(histories, name)
