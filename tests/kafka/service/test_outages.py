import time

import pytest

from tests.kafka.service.fleet import Fleet
from tests.support.kafka import Broker
from tests.support.programs import keep_checking, wait_for


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path).start()
    yield broker
    broker.kill()


def test_a_restart_of_the_broker_and_a_minute_without_it_lose_nothing(broker, tmp_path):
    with Fleet(broker.address, tmp_path, events_a_second=50) as fleet:
        # The outage lasts longer than this, and must not count as being stuck.
        early = fleet.add(stuck_after=45).wait_ready()
        fleet.flow()
        fleet.canary()
        broker.stop()
        broker.start()
        fleet.canary()
        fleet.verify()

        broker.kill()
        away = time.monotonic()
        late = fleet.add(stuck_after=45)
        fleet.canary()
        wait_for(lambda: not early.is_ready() and late.get("/healthz") is not None, "the outage to show")

        def healthy_but_not_ready():
            for member in (early, late):
                assert member.get("/healthz").status_code == 200
                assert not member.is_ready()

        keep_checking(healthy_but_not_ready, until=away + 60)
        assert broker.address in early.get("/readyz").text
        assert "wh/canary-0" in [alert["subject"] for alert in early.alerts()]
        assert late.get("/api/v1/alerts").status_code == 503  # It knows nothing, which is not "all clear".

        broker.start()
        fleet.verify()
        assert fleet.monitors() == [early, late]

        broker.kill()
        early.process.terminate()
        assert early.process.wait(10) == 0
