import shutil

import pytest

from tests.support.programs import require
from tests.web.busy import POLICY, events
from tests.web.support import site

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    require("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


@pytest.fixture(scope="package")
def busy():
    """A monitor of tests/web/busy.py, which the tests share. Each changes only what no other looks at."""
    with site(events(), POLICY) as client:
        client.monitor.record()
        yield client
