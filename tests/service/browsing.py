"""Chromium, for the tests of the pages."""

import contextlib
import shutil

from playwright import sync_api

_QUIET = "--disable-background-networking", "--disable-component-update", "--disable-quic"


@contextlib.contextmanager
def opened(url, width=1280):
    """A page, which must raise no error and ask nothing of any other address."""
    assert shutil.which("chromium"), "this test needs chromium on the PATH"
    faults = []
    with sync_api.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(base_url=url, viewport={"width": width, "height": 800})
        page.set_default_timeout(60_000)
        sync_api.expect.set_options(timeout=60_000)
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: request.url.startswith((url, "data:")) or faults.append(request.url),
        )
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert not faults


def press(page, keys):
    """Types as a reader does, who waits for each picture."""
    for key in keys:
        page.wait_for_function("() => !document.querySelector('#stage .sheet')?.hidden")
        page.keyboard.type(key)
