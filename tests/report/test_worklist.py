"""The worklist in a browser. A file's name says its result, so no model is needed."""

import re
import shutil
import types

import numpy as np
import pytest

from drjax.identity import record, sources
from drjax.report import worklist
from drjax.screening import result_cache, visits
from tests.report.test_browser import QUIET
from tests.screening.clinics import METADATA, result_of

pytestmark = pytest.mark.browser
ODD = "<img src=x onerror=f()>9"
PEOPLE = {  # Each left eye and right eye
    "3": ("poor and ill", "well"),
    "2": ("oedema", "well"),
    "Müller1": ("ill", "dark"),
    ODD: ("well", "well"),
    "4": ("well", "poor"),
}


@pytest.fixture(scope="module")
def report(data_root, tmp_path_factory):
    folder, screened = tmp_path_factory.mktemp("worklist"), []
    eyes = iter(sorted(data_root.glob("rose/images/*")))
    for patient, kinds in PEOPLE.items():
        for side, kind in zip(("left", "right"), kinds, strict=True):
            image = str(shutil.copy(next(eyes), folder / f"{patient}_{side}.jpg"))
            result = result_of(
                image, kind, sources.resolve(sources.File(image)), f"{len(screened)}"
            )
            overlay = np.eye(8, dtype=np.uint8)
            screened.append(
                result._replace(answer=result.answer and result.answer._replace(overlay=overlay))
            )
    for number in range(10_000):
        who = record.Identity(f"x{number}", "left")
        screened.append(result_of(f"x{number}.heic", "damaged", who)._replace(file_hash=""))
    engine = types.SimpleNamespace(metadata=METADATA._replace(lesions=["MA"]), runtime="")
    page = worklist.render(
        engine, screened, visits.visits(screened), [], result_cache.ResultCache()
    )
    (folder / "g.html").write_text(page)
    (folder / "other.html").write_text("Elsewhere")
    return folder / "g.html"


@pytest.fixture(scope="module")
def browser():
    from playwright import sync_api

    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser, report):
    page, events = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), []
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", "file:")) or events.append(request.url),
    )
    page.on("pageerror", lambda error: events.append(error))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert not events


def listed(page, count=3):
    return [
        heading.removeprefix("Patient ")
        for heading in page.locator("#list h3").all_inner_texts()[:count]
    ]


def test_order_filters_and_search(page):
    assert listed(page) == ["Müller1", "2", "3"] and page.inner_text("#count") == "10005 of 10005"
    assert page.get_by_text("It leaves out glaucoma").is_visible()
    page.get_by_text("Show more").click()
    assert page.locator("article").count() == 100
    page.get_by_label("Refer").uncheck()
    assert listed(page) == ["Müller1", "3", "4"]  # A referred eye's poor picture is asked for too.
    assert "Retake the right eye: raise the flash" in page.locator("article").first.inner_text()
    top = page.locator("article").first.bounding_box()["y"]
    assert sum(page.locator("form").bounding_box()[key] for key in ("y", "height")) <= top + 1 < 800
    for text, found in ("muller", ["Müller1"]), ("ONERROR", [ODD]), ("nobody", []):
        page.get_by_label("Search").fill(text)
        assert listed(page) == found and page.get_by_text("No visit matches").is_visible() != bool(
            found
        )
    page.get_by_label("Search").fill("")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_after_back_the_list_is_that_of_the_search_box(page, report):
    page.get_by_label("Search").fill("onerror")
    page.goto(report.with_name("other.html").as_uri())
    page.go_back()
    assert page.get_by_label("Search").input_value() == "onerror" and listed(page) == [ODD]


def test_the_enlarged_view_and_its_sheet(page):
    page.locator("article img").first.click()
    view, side = page.locator("#view img"), page.locator("aside")
    assert view.bounding_box()["height"] == 800
    page.keyboard.press("ArrowRight")
    assert all(words in side.inner_text() for words in ("Müller1", "Left eye", "Grade 3", "urgent"))
    with_marks = view.get_attribute("src")
    page.keyboard.press("m")
    assert view.get_attribute("src") != with_marks
    page.keyboard.press("ArrowDown")
    assert "Patient 2" in side.inner_text() and "oedema" in side.inner_text()
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
    page.keyboard.press("Escape")
    page.get_by_label("Search").fill("muller")
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
