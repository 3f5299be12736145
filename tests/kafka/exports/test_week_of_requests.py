"""A privacy team's week against a real monitor: with 30 requests, and in the soak with 200."""

import pytest

from tests.producers.conftest import own_settings, sent, use_transport  # noqa: F401
from tests.producers.searching.conftest import secret  # noqa: F401
from tests.requests.week import policy, work_a_week
from tests.support.monitor import Monitor


@pytest.mark.parametrize("each", [3, pytest.param(20, marks=pytest.mark.soak)])
def test_a_mixed_export_goes_through_every_outcome_to_a_verified_bundle(brokers, sent, tmp_path, each):  # noqa: F811
    with Monitor(brokers, tmp_path, policy=policy(tmp_path)) as monitor:
        work_a_week(monitor.url, monitor.send, sent, each)
        assert "@example.org" not in monitor.log()
