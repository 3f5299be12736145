import pytest

from tests.kafka.service.fleet import Fleet
from tests.support.estate import Estate


@pytest.fixture
def fleet(brokers, tmp_path):
    with Fleet(brokers, tmp_path) as fleet:
        yield fleet


@pytest.fixture
def estate(brokers):
    return Estate(brokers)
