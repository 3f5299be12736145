import random
import time
from collections import Counter

import pytest

from tests.kafka.service.fleet import kill_host, kill_ingest

VICTIMS = ("ingest", "leader", "follower")


def survive_kills(fleet, kills, verify_every):
    """Return how many of each were killed."""
    chance, killed = random.Random(kills), Counter()
    pair = [fleet.add(), fleet.add()]
    fleet.flow()
    for number in range(kills):
        leader, victim = fleet.leader(), VICTIMS[number % 3]
        fleet.canary()
        fleet.wait_for_load(int(chance.choice((2, 20, 200)) * chance.random()))  # Kills fall at any stage.
        if victim == "ingest":
            kill_ingest(chance.choice(pair))
        else:
            member = leader if victim == "leader" else pair[1 - pair.index(leader)]
            (kill_host if chance.random() < 0.5 else type(member).kill)(member)
            member.start(wait=False)
        killed[victim] += 1
        fleet.canary()
        if (number + 1) % verify_every == 0 and number + 1 < kills:
            fleet.verify()
    fleet.verify()
    assert len(fleet.monitors()) == 2
    return killed


def test_killing_ingest_the_leader_and_a_follower_loses_nothing(fleet):
    survive_kills(fleet, kills=3, verify_every=1)


@pytest.mark.soak
def test_a_hundred_kills_lose_nothing(fleet):
    began = time.monotonic()
    killed = survive_kills(fleet, kills=100, verify_every=4)
    print(
        f"\nkills: {dict(killed)}; events: {len(fleet.events):,}; changes published: {len(fleet.estate.history()):,}; "
        f"minutes: {(time.monotonic() - began) / 60:.1f}"
    )
