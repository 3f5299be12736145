"""Adds to a random history what the rules on flows look at: column lineage, limits, residency, retention, rhythm."""

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.model import DatasetSettings
from lineagewatch.rules.flow import FlowRule
from tests.support.events import dataset_event
from tests.support.facets import lineage

COLUMNS = ["email", "Contact", "contact.city", "*"]
PURPOSES = [["billing"], ["ads"], ["billing", "ads"], []]


def with_flows(random, events, policy):
    """Return the events and the policy, with every kind of alert switched on."""
    named = [one for event in events for one in event.get("inputs", []) + event.get("outputs", [])]
    names = sorted({f"{one['namespace']}/{one['name']}" for one in named})
    versions = {}  # by job and output: the column lineage of its versions, which its runs take turns with
    result = []
    for event in events:
        if "job" in event:
            outputs = [traced(random, event, output, versions) for output in event["outputs"]]
            event = {**event, "outputs": outputs}
            if random.random() < 0.05:
                facets = {**event["job"]["facets"], "sql": {"query": f"DELETE FROM {random.choice('abc')} WHERE 1 < 2"}}
                event["job"] = {**event["job"], "facets": facets}
        result.append(event)
    for name in random.sample(names, min(len(names), 3)) + names[:1] * 2:
        (tagged,) = dataset_event(random.randrange(20), name)
        tag = {
            "key": "pii",
            "value": random.choice(["true", "true", "true", "false"]),
            "field": random.choice(COLUMNS[:2]),
        }
        tagged["dataset"]["facets"]["tags"] = {"tags": [tag]}
        result.append(tagged)
    for name in random.sample(names, len(names) // 2):
        result += dataset_event(random.randrange(40), name, tags=random_tags(random))
    return result, limited(random, policy, names)


def traced(random, event, output, versions):
    if not event["inputs"] or random.random() < 0.15:
        return output
    key = (event["job"]["name"], output["name"], *(one["name"] for one in event["inputs"]))
    known = versions.setdefault(key, [random_lineage(random, event["inputs"]) for _ in range(random.choice([1, 2]))])
    return {**output, "facets": {**output["facets"], "columnLineage": random.choice(known)}}


def random_lineage(random, inputs):
    def source():
        origin = random.choice(inputs)
        step = {"type": random.choice(["DIRECT"] * 6 + ["INDIRECT"]), "masking": random.random() < 0.1}
        place = {"namespace": origin["namespace"], "name": origin["name"]}
        return {**place, "field": random.choice(COLUMNS), "transformations": [step]}

    return lineage(**{column: [source()] for column in random.sample(COLUMNS, 2)})


def random_tags(random):
    tags = random.choice([{"pii": "false"}, {"pii": "false"}, {"subject_type": "customer"}, {}])
    return tags | random.choice([{}, {"residency": "eu"}, {"residency": "us"}, {"retention": "3h"}])


def limited(random, policy, names):
    datasets = dict(policy.get("datasets", {}))
    for name in names:
        more = random.choice(
            [
                {},
                {"purposes": random.choice(PURPOSES)},
                {"declassified": "consent"} if random.random() < 0.4 else {},
                {"tags": random_tags(random)},
                {
                    "tags": {
                        "pii": "true",
                        "retention": random.choice(["2h", "PT9H"]),
                        "residency": random.choice(["eu", "us"]),
                    }
                },
            ]
        )
        if more:
            datasets[name] = datasets.get(name, {}) | more
    jobs = {
        "etl/j3": {"transfers": [{"country": "us", "safeguards": "standard clauses"}]},
        f"etl/j{random.randrange(4, 10)}": {"expect_every": random.choice(["1h", "30h"])},
        **policy.get("jobs", {}),
        "etl/j[0-2]": {"expect_every": "9h"},
    }
    return {**policy, "datasets": datasets, "jobs": jobs, "enforce": ["residency", "retention"]}


def traces(engine):
    """Return what has spread where. A wrong trace may show in an alert only much later."""
    columns, graph = engine.personal_columns, engine.graph
    mattering = set(filter(columns.matters_in, graph.datasets()))
    followed = mattering | reachable(mattering, graph.predecessors)
    return [
        {
            name: found
            for name, found in spread.arrived.items()
            if name in graph and (spread is not columns or name in followed)
        }
        for spread in (columns, *engine.rule(FlowRule).spreads)
        if spread.own
    ]


def relimited(random, policy):
    """Return the policy with other purposes for one pattern, which the engine follows without starting anew."""
    pattern = random.choice([*policy.datasets, "wh/[ab]", "wh/c"])
    purposes = random.choice([None, *map(tuple, PURPOSES)])
    entry = policy.datasets.get(pattern, DatasetSettings()).model_copy(update={"purposes": purposes})
    return policy.model_copy(update={"datasets": policy.datasets | {pattern: entry}})
