import re
import shutil

import pytest

import drjax
from drjax import main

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
        assert "<img src=x onerror=f()>" in text and "Wrong grades" in text and "Divergence" in text
        for figure in (
            "ROC",
            "what the model saw",
            "t-SNE by domain",
            "t-SNE by grade",
            "Green",
            "Training",
        ):
            assert page.get_by_alt_text(figure).first.is_visible()
        assert [url for url in requests if not url.startswith("data:")] == [
            report.as_uri(),
            page.url,
        ]


def test_the_worklist_searches_filters_and_enlarges(finished_run, data_root, tmp_path):
    from playwright import sync_api

    name = "<img src=x onerror=f()>9"
    photos = shutil.copytree(data_root / "rose/images", tmp_path / "photos")
    (photos / "0000_left.jpg").rename(photos / f"{name}_left.jpg")
    for number in range(20_000):
        (photos / f"x{number // 2}_{'lr'[number % 2]}.heic").touch()
    command = f"predict {photos} --model {finished_run} --out {tmp_path}/g.csv --report"
    assert main.main(command.split()) == 0
    with sync_api.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, events = browser.new_page(viewport={"width": 360, "height": 800}, offline=True), []
        page.on("request", lambda x: x.url.startswith("data:") or events.append(x.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto((tmp_path / "g.html").as_uri())
        cards = page.locator("article")
        assert cards.count() == 50 and page.inner_text("#count") == "10016 of 10016"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        counts = re.search(r"(\d+) to refer, (\d+) to retake, (\d+) clear", page.inner_text("body"))
        assert sum(map(int, counts.groups())) == 10016
        assert cards.first.get_attribute("class") == "refer"
        cards.first.get_by_role("button").first.click()
        assert page.get_by_alt_text("The photograph").is_visible()
        page.keyboard.press("Escape")
        page.get_by_text("Show more").click()
        assert cards.count() == 100
        page.get_by_label("Refer").uncheck()
        assert cards.first.get_attribute("class") == "retake"
        page.get_by_label("Refer").check()
        page.get_by_label("Search").fill("ONERROR")
        assert cards.count() == 1 and f"Patient {name}" in cards.inner_text()
        assert events == [page.url]
