"""A monitor with checkpoints and an archive answers as if the whole log had been folded at once."""

from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from lineagewatch.check import restore
from lineagewatch.common.times import HOUR
from lineagewatch.events.facts import Correction, DatasetFact, JobFact, Submission
from lineagewatch.events.records import pack, unpack
from lineagewatch.policy.model import Policy
from lineagewatch.service.past import copy_past
from tests.corrections.support import record
from tests.properties.chaos import HOURS, NAMES, random_commands, random_history, random_policy
from tests.properties.twists import observations, twisted
from tests.support.clock import ManualClock
from tests.support.events import dataset_event, facts_of, identity, micros
from tests.support.memory_log import MemoryLog
from tests.support.replica import Replica, quick_folder
from tests.support.seeds import for_seeds

FOLDS = [{}, {}, {"jobs": ["etl/j1*"]}, {"jobs": ["etl/j*"]}, {"datasets": ["wh/c*"]}]


def arrivals(random):
    """Return facts in the order in which they come, each with its time of arrival. Some come hours late."""
    events, names = random_history(random), NAMES
    if random.random() < 0.5:
        events, names = twisted(random, events)
    one, other = random.sample(NAMES, 2)
    link = {"identifiers": [{**identity(other, "wh"), "type": "LOCATION"}]}
    events += dataset_event(random.randrange(HOURS), one, symlinks=link)
    commands = [Submission(one.time, str(number), (one,)) for number, one in enumerate(random_commands(random))]
    groups = [*(facts_of([event]) for event in events), *([one] for one in (*observations(random, names), *commands))]
    delays = (0,) * 12 + (HOUR, 9 * HOUR, HOURS * HOUR)
    timed = [(getattr(group[-1], "time", micros(0)) + random.choice(delays), group) for group in groups]
    return sorted(timed, key=lambda pair: pair[0])


def random_correction(random, facts, now):
    word = Correction(now, "void", f"at-{now}", "ada", "a test")
    earlier = [fact for fact in facts if isinstance(fact, Correction)]
    events = [fact for fact in facts if isinstance(fact, JobFact | DatasetFact)]
    if not events or (earlier and random.random() < 0.25):
        return replace(word, action="reverse", targets=tuple(one.id for one in random.sample(earlier, bool(earlier))))
    event = random.choice(events[-random.choice([3, 10, len(events)]) :])
    period = {"since": random.choice([None, event.time, event.time]), "until": random.choice([now, event.time])}
    if isinstance(event, DatasetFact):
        if links := event.dataset.links:
            return replace(word, action="unlink", datasets=(links[0].name, event.dataset.name))
        return replace(word, datasets=(event.dataset.name,), **period)
    return replace(word, job=event.job, **({"runs": (event.run,)} if event.run and random.random() < 0.6 else period))


def any_policy(random):
    policy = random_policy(random)
    policy["erasure"]["watch_for"] = random.choice(["1h", "180d"])  # The first lets requests be settled.
    return policy


def answers(view):
    graph, store = view.graph, view.store
    return {
        "alerts": [alert.model_dump() for alert in view.alerts()],
        "erasures": [erasure.model_dump() for erasure in view.erasures.reports()],
        "datasets": {name: (graph.first_seen(name), sorted(graph.upstream(name))) for name in graph.datasets()},
        "runs": sorted((run.job, run.id, run.start, run.end, run.status) for run in store.runs()),
        "notices": sorted(map(repr, [*store.notices.values(), *store.words()])),
        "basis": view.basis.model_dump(),
        "policy": view.policy,
    }


@for_seeds(6)
def test_any_checkpoints_late_events_voids_and_policies_equal_folding_the_whole_log(random):
    log, waiting, policy = MemoryLog(clock := ManualClock()), arrivals(random), any_policy(random)
    settings = {"keep_in_topic": random.choice(["0", "5h"]), "checkpoint_gap": random.choice(["4h", "30d"])}

    def whole_log():  # The memory keeps what the topic has dropped.
        return (fact for one in log.topics[log.connection.facts_topic] for fact in unpack(one.value))

    def check(view, as_of=None):
        with restore(whole_log, Policy.model_validate(policy), as_of, now, folder) as folded:
            assert answers(view) == answers(folded.view())

    with quick_folder() as folder, ExitStack() as running:
        log.archive_in(Path(folder, "place"))
        replica = running.enter_context(Replica(log, Path(folder, "0"), policy, **settings))
        for step in range(1, 9):
            clock.advance(random.randint(1, HOURS // 3) * 3600)
            while waiting and waiting[0][0] <= clock.now():
                for value in pack(waiting.pop(0)[1], random.choice([900_000] * 9 + [700])):  # Some come in pieces.
                    log.append(log.connection.facts_topic, value)
            if random.random() < 0.45:
                record(log, random_correction(random, list(whole_log()), clock.now()))
            if random.random() < 0.2:
                replica.set_policy(policy := any_policy(random) | {"fold": random.choice(FOLDS)})
            if random.random() < 0.2:  # Another monitor takes over, with nothing but the place and the topic.
                running.close()
                replica = running.enter_context(Replica(log, Path(folder, str(step)), policy, **settings))
            replica.catch_up()
            replica.recorder.step()
            replica.catch_up()
            if random.random() < 0.8:
                replica.archive()
            now = replica.loop.view().now
            if random.random() < 0.3 or step == 8:
                check(replica.loop.view())
                as_of = random.randrange(micros(0), now)
                with replica.data_dir.draft() as draft:
                    draft.mkdir()
                    with copy_past(log, replica.loop.view(), as_of, draft).restored() as past:
                        check(past.view(), as_of)
