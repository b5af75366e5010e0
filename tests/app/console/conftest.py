"""Chromium, and a page that fails its test on a console error or a request to another address."""

import shutil
from collections.abc import Iterator
from uuid import uuid4

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from tests.harness.api import PATIENCE_SECONDS
from tests.harness.browser import Console
from tests.harness.processes import Service, missing


# Not for the whole session: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium") or missing("Chromium")
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def served(service: Service) -> Service:
    return service


@pytest.fixture
def zone() -> str:
    return "UTC"


@pytest.fixture
def console(browser: Browser, served: Service, zone: str) -> Iterator[Console]:
    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id=zone) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        opened = Console(context.new_page(), served)
        yield opened
    assert opened.faults == []


@pytest.fixture
def name() -> str:
    """For a model of the test's own."""
    return f"m{uuid4().hex}"
