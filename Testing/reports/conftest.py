"""Pages opened from their files in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")  # Playwright runs an event loop in this thread, which other tests must not find
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=list(QUIET))
        yield browser.new_context(viewport={"width": 1064, "height": 800}, offline=True)  # a viewer is 1,000 wide
        browser.close()


@pytest.fixture
def open_page(browser):
    """Opens a file. The test fails on a script's error, a dialog, or a request for what is not on the disk."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )

    def opened(path):
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert not faults
