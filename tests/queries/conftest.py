import pytest

from tests.queries import shop


@pytest.fixture(scope="module")
def estate():
    with shop.estate_of(shop.events(), shop.POLICY) as estate:
        yield estate
