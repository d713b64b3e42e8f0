import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ringmr.trust import signin
from support.interfaces import eventually

expect.set_options(timeout=30_000)


# For one module at a time, since Playwright keeps an event loop running, and async tests need their own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on the PATH, as from Debian's package `chromium`"
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        launched.another = lambda flags: playwright.chromium.launch(executable_path=chromium, args=flags)
        yield launched


@pytest.fixture
def tab(browser):
    """A browser with no session. `complaints` has what its console reports, and must be empty at the end."""
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.complaints, page.sent = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error.stack))
        page.on("request", lambda request: page.sent.append(request))
        allowed = []
        page.expects_refusals = lambda: allowed.append("Failed to load resource")
        # Playwright delivers events only while it is being called.
        page.until = lambda condition: eventually(lambda: page.wait_for_timeout(1) or condition())
        page.card = lambda title: page.get_by_role("region", name=title, exact=True)
        yield page
        assert [each for each in page.complaints if not each.startswith(tuple(allowed))] == []


@pytest.fixture
def page(tab, ring):
    """Signed in at the shared ring's first node, which is all that it may talk to."""
    tab.goto(signin.link(ring.urls[0], ring.token))
    expect(tab.get_by_role("img", name="A ring of 3 nodes")).to_be_visible()
    tab.visit = lambda address: tab.goto(f"{ring.urls[0]}/#/{address}")
    yield tab
    own = f"{ring.urls[0]}/", f"blob:{ring.urls[0]}/"
    assert [each.url for each in tab.sent if not each.url.startswith(own)] == []
