"""Opens pages in Chromium, and fails a test whose page logs an error or fetches anything."""

import pytest

from support import needs, needs_program

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    needs("playwright")
    chromium = needs_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    context = browser.new_context(offline=True)
    context.set_default_timeout(15_000)
    troubles = []

    def open_page(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("request", lambda sent: sent.url == path.as_uri() or troubles.append(sent.url))
        page.goto(path.as_uri())
        assert troubles == []
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_page
    context.close()
    assert troubles == []
