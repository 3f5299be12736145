import pytest

from tests.queries import shop
from tests.queries.support import source_of


@pytest.fixture(scope="module")
def estate():
    with source_of(shop.events(), shop.POLICY) as estate:
        yield estate
