import pytest

from lineagewatch.delivery.http import new_client
from tests.support.inbox import Inbox, Story


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def client():
    with new_client() as client:
        yield client


@pytest.fixture
def story():
    return Story()
