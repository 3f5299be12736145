import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.kafka import Broker

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("EXAMPLES", 150)),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a broker that tests share. Each test uses topics of its own."""
    if address := os.environ.get("LINEAGEWATCH_TEST_BROKERS"):
        yield address
        return
    broker = Broker(tmp_path_factory.mktemp("kafka")).start()
    yield broker.address
    broker.kill()
