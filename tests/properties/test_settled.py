"""A settled request ends as a fresh judgement says, whatever comes after it, and whether or not the monitor runs."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from msgspec import Struct
from msgspec.structs import asdict

from lineagewatch.engine import ActiveAlerts, Engine
from lineagewatch.events.facts import Blob, ErasureCommand, TicketUpdate
from lineagewatch.policy.model import Policy
from lineagewatch.state.apply import apply_facts
from lineagewatch.state.store import Store
from tests.properties.chaos import HOURS, NAMES, TAGS, random_commands, random_history, random_policy
from tests.properties.twists import low_thresholds, observations, twisted, twisted_policy, watched
from tests.support.events import facts_of, micros
from tests.support.seeds import for_seeds

HOUR = micros(1) - micros(0)


def later(value, hours, key=""):
    """Return a fact as it would be so many hours later, from other runs and searches."""
    if isinstance(value, Blob):
        return value
    if isinstance(value, Struct):
        return type(value)(**{name: later(one, hours, name) for name, one in asdict(value).items()})
    if hasattr(value, "_fields"):
        return type(value)(*(later(one, hours, name) for name, one in zip(value._fields, value, strict=True)))
    if isinstance(value, tuple):
        return tuple(later(one, hours) for one in value)
    if key in ("run", "journal", "place") and value and (key != "place" or value.startswith("place")):
        return f"{value}+{hours}"
    return value + hours * HOUR if type(value) is int and value > 10**14 else value


def some_policy(random, names):
    policy = twisted_policy(random, random_policy(random), names)
    policy["erasure"] |= {"watch_for": "0s", **({"sources": ["wh/a"]} if random.random() < 0.3 else {})}
    if random.random() < 0.2:
        policy["datasets"][random.choice(names)] = {"backup": "30h"}
    if random.random() < 0.2:
        policy["jobs"][f"etl/j{random.randrange(2, 8)}"] = {"recipients": ["Acme"]}
    return policy


def amended(random, policy, names):
    entry = random.choice([{}, {"tags": random.choice(TAGS)}, *some_policy(random, names)["datasets"].values()])
    if random.random() < 0.15:
        return some_policy(random, names)
    return policy | {"datasets": policy["datasets"] | {random.choice(names): entry}}


def words(random, now):
    request, name, time = random.choice(["R1", "R2", "R4", "S1", "r2"]), f"wh/{random.choice(NAMES)}", now - HOUR
    until = random.choice([None, now + random.randrange(600) * HOUR])
    return random.choice(
        [
            [ErasureCommand(time, "keep", request, "dpo", datasets=(name,), until=until)],
            [ErasureCommand(time, "hold", request, "dpo", until=until)],
            [ErasureCommand(time, "retract", request, "dpo", datasets=(name,))],
            [TicketUpdate(time, request, 1, complete=True, delivered=True)],
            [ErasureCommand(time, "open", "R4", "dpo", requested_at=time), ErasureCommand(now, "no-data", "R4", "dpo")],
            [
                ErasureCommand(time, "open", "A1", "dpo", requested_at=time, kind="access"),
                ErasureCommand(now, "answer", "A1", "dpo"),
            ],
        ]
    )


def cure(random, engine, now):
    """Return words that complete the open requests. Some copies are kept, so that the data lasts there."""
    erasures, cures = engine.view().erasures, []
    for request in sorted(erasures.open):
        names = tuple(name for name, _ in erasures.remedies(request).datasets)
        if random.random() < 0.15 and names:
            cures.append(ErasureCommand(now, "keep", request, "dpo", datasets=(random.choice(names),)))
        cures.append(ErasureCommand(now, "attest", request, "dpo", datasets=names, at=now))
        if engine.policy.jobs.keys() - {"etl/j1"}:
            cures.append(ErasureCommand(now, "notify", request, "dpo", recipients=("Acme",), at=now))
    return cures


def sparse_history(random):
    """Return a few jobs' events. In a dense estate, nearly everything would wake every request."""
    events, names = twisted(random, random_history(random))
    jobs = {"erase", *(f"j{number}" for number in random.sample(range(8), 3))}
    left_out = {f"{request}-run" for request in random.sample(["R1", "R2", "R3"], 1)} | {"S2", "S3"}
    kept = (one for one in events if one.get("job", {}).get("name", "erase") in jobs)
    return facts_of(one for one in kept if one.get("run", {}).get("runId") not in left_out), names


class Monitor:
    def __init__(self, store, policy):
        self.store, self.policy, self.now = store, policy, micros(HOURS + 10)
        self.start()

    def start(self):
        self.active = ActiveAlerts(Engine(self.store, Policy.model_validate(self.policy), settles=True))
        self.engine = self.active.engine

    @property
    def settled(self):
        return dict(self.engine.erasure_rule.book(self.store.database))

    def apply(self, facts, is_down=False):
        if not is_down:
            self.engine.apply(facts)
            return
        for fact in facts:
            apply_facts(self.store, [fact])
        self.start()

    def complete_all(self, random):
        for _ in range(2):
            self.active.refresh(self.now)
            self.apply(cure(random, self.engine, self.now))
            self.now += 10 * HOUR
        self.now += random.choice([30, 200, 200, 1200]) * HOUR
        self.active.refresh(self.now)

    def check(self):
        """Hold the records against a fresh judgement, before those that were woken can be judged and settled again."""
        self.active.refresh(self.now, erasures=set())
        if settled := self.settled:
            fresh = Engine(self.store, self.engine.policy, shortcuts=False).erasure_rule
            for request in settled:
                fresh.judge(request, self.now)
            assert settled == fresh.complete


@for_seeds(12)
def test_whatever_could_change_a_settled_request_wakes_it(random):
    facts, names = sparse_history(random)
    facts += [*observations(random, names), *random_commands(random)]
    facts += watched(random, names) if random.random() < 0.2 else ()
    late = [fact for fact in facts if not isinstance(fact, Blob) and random.random() < 0.1]
    others = [facts_of(twisted(random, random_history(random))[0]), observations(random, names), watched(random, names)]
    with (
        TemporaryDirectory() as folder,
        Store(Path(folder), durable=False) as store,
        low_thresholds(random),
        patch("lineagewatch.rules.erasure.settled.settling._MOST_COHORTS", random.choice([0, 32])),
    ):
        monitor, cures = Monitor(store, some_policy(random, names)), 3
        monitor.apply([fact for fact in facts if fact not in late])
        for _ in range(25):
            if not monitor.settled or random.random() < 0.2:
                monitor.active.refresh(monitor.now)
            if not monitor.settled:
                if (cures := cures - 1) < 0:
                    break
                monitor.complete_all(random)
            hours, is_down = (monitor.now - micros(HOURS + 10)) // HOUR, random.random() < 0.3
            source = random.choice([facts, others[0], *others]) or others[0]
            some = source[(first := random.randrange(len(source))) : first + random.choice([1, 2, 4])]
            match random.choices(["recent", "between", "late", "words", "policy"], [7, 3, 3, 1, 2])[0]:
                case "recent":
                    monitor.apply([later(fact, hours) for fact in some], is_down)
                case "between":
                    shift = random.randrange(hours + 1)
                    monitor.apply([later(fact, shift) for fact in some], is_down)
                case "late":
                    monitor.apply([late.pop()] if late and random.random() < 0.4 else some[:2], is_down)
                case "words":
                    monitor.apply(words(random, monitor.now), is_down)
                case "policy":
                    monitor.policy = amended(random, monitor.policy, names)
                    monitor.start() if is_down else monitor.engine.set_policy(Policy.model_validate(monitor.policy))
            monitor.now += random.choice([0, 1, 50]) * HOUR
            monitor.check()
        # `--as-of` judges a copy of the store at an earlier time, and wakes what that concerns.
        policy, now = monitor.engine.policy, random.choice([monitor.now, random.randrange(micros(0), monitor.now)])
        active = monitor.active if now == monitor.now else ActiveAlerts(Engine(store, policy))
        fresh = ActiveAlerts(Engine(store, policy, shortcuts=False))
        assert listed(active, now) == listed(fresh, now)


def listed(active, now):
    active.refresh(now)
    erasures = active.view().erasures
    return active.alerts(), erasures.summaries(), dict(erasures.requests), active.engine.coverage()
