"""The whole week in process. tests/kafka/exports has it with more requests and a real monitor."""

from tests.producers.conftest import own_settings, sent, use_transport  # noqa: F401
from tests.producers.searching.conftest import secret  # noqa: F401
from tests.requests.week import policy, work_a_week
from tests.support.events import facts_of
from tests.web.support import site


def test_a_mixed_export_goes_through_every_outcome_to_a_verified_bundle(sent, tmp_path, exports_in_process):  # noqa: F811
    with site([], policy(tmp_path)) as client:
        work_a_week(client.url, lambda events: client.monitor.record(*facts_of(events)), sent, each=1)
