import shutil

import pytest

import drjax

pytestmark = pytest.mark.browser
QUIET = "--disable-background-networking", "--disable-component-update", "--disable-quic"


@pytest.fixture(scope="module")
def report(odd_sweep, odd_name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    values = {"methods": "dgadr", "adapters": "blend", "seeds": 0, "data.target": odd_name}
    values["run.report.photographs_per_domain"] = 20
    drjax.run("sweep", workdir=folder, overrides=odd_sweep | values)
    return folder / "report.html"


@pytest.mark.parametrize("width", [1280, 360])
def test_the_reports_fit_load_nothing_and_show_names_as_text(report, odd_name, width):
    from playwright import sync_api

    def check(page):
        page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(x => x.naturalWidth && x.alt)")
        text = page.inner_text("body")
        assert odd_name in text and "not a medical device" in text
        return text

    assert shutil.which("chromium"), "this test needs chromium on the PATH"
    with sync_api.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert "Commonest grade" in check(page) and page.locator(".bar").count() >= 3
        page.get_by_role("link", name="Report").first.click()
        page.wait_for_load_state()
        text = check(page)
        assert "<img src=x onerror=f()>" in text and "Wrong grades" in text
        for figure in "roc", "wrong-grades", "tsne-by-grade", "divergence", "rgb", "training":
            assert page.get_by_alt_text(figure).first.is_visible()
        assert page.get_by_alt_text("tsne", exact=True).is_visible()
        assert [url for url in requests if not url.startswith("data:")] == [
            report.as_uri(),
            page.url,
        ]
