"""Release 0.1.0, installed from this repository's history."""

import pytest

from tests.interop.installs import release


@pytest.fixture(scope="session")
def old():
    """The folder with that release's programs."""
    return release("c48cd9d") / "bin"
