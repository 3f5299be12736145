import socket

import pytest

from tests.producers.support import events_in, own_settings, to_file, use_transport  # noqa: F401


@pytest.fixture
def sent(tmp_path, use_transport):  # noqa: F811
    """Call it for the events so far, as OpenLineage's file transport wrote them."""
    use_transport(to_file(tmp_path / "events.jsonl"))
    return lambda: events_in(tmp_path / "events.jsonl")


@pytest.fixture
def dead_broker():
    """A loopback port that this test holds and nobody listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
