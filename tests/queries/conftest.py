import pytest

from tests.queries import shop
from tests.queries.support import source_of


@pytest.fixture(scope="module")
def shop_source():
    with source_of(shop.events(), shop.POLICY) as shop_source:
        yield shop_source
