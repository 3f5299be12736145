"""The shop as files. `shop_site` serves the same events."""

import pytest

from tests.queries import shop
from tests.support.events import at, write_inputs


@pytest.fixture(scope="module")
def shop_files(tmp_path_factory):
    events, policy = write_inputs(tmp_path_factory.mktemp("shop"), shop.events(), shop.POLICY)
    return ["--from", str(events), "--policy", str(policy), "--now", at(100)]
