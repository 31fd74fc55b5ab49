"""The pages in a real browser."""

import re

import numpy as np
import pytest

from drjax.service import dust_maps
from tests import dusty
from tests.service import stand_ins

pytestmark = pytest.mark.browser
PAGES = "/chair", "/queue", "/visits", "/visits/1", "/visits/1/report", "/audit", "/cameras"


@pytest.fixture
def page(service):
    from tests.service import browsing

    invitation = {"name": "Ada", "role": "administrator"}
    with browsing.opened(service.url) as page:
        page.goto(service.admin.post("/api/invitations", json=invitation).json()["path"])
        page.get_by_label("password").press_sequentially("a long enough password\n")
        page.wait_for_url("**/queue")
        yield page


@pytest.fixture
def expect():
    from playwright import sync_api

    return sync_api.expect


def test_every_page_fits_and_says_that_it_is_no_medical_device(service, page):
    service.sign(service.visit("<b>1</b>" + "long" * 12, 2), 3).raise_for_status()
    service.visit("P2", 4)
    for width in 1280, 768:
        page.set_viewport_size({"width": width, "height": 800})
        for path in *PAGES, "/administration", "/absent", "/sign-in":
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            assert page.evaluate("[...document.images].every(x => x.hidden || x.naturalWidth)")
            assert "not a medical device" in page.inner_text("body")


def test_the_photographer_is_told_what_to_do(page, expect):
    def choose(eye, **how):
        file = {"name": "a.png", "mimeType": "image/png", "buffer": stand_ins.picture(eye, **how)}
        page.set_input_files(f".drop[data-eye={eye}] input", file)

    page.goto("/chair")
    page.get_by_label("Patient's id").fill("anonymous")
    page.get_by_label("Camera").fill("one")
    choose("left")
    expect(page.get_by_role("alert").first).to_contain_text("names nobody")
    page.get_by_label("Patient's id").fill("P1")
    choose("left", dark=True)
    expect(page.locator(".eye.again")).to_contain_text("raise the flash")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".eye")).to_have_count(0)
    choose("left"), choose("right")
    expect(page.locator(".eye.done")).to_have_count(2)


def test_a_reader_can_ring_the_dust_on_the_original(service, page, expect):
    for seed in range(31):
        if seed == 30:
            dust_maps.refresh(service.clinic)
        fields = {"patient": f"P{seed}", "eye": "left", "visit": "2026-03-01", "camera": "one"}
        service.send(dusty.as_file(dusty.eye(seed)), **fields).raise_for_status()
    page.goto("/visits/31")
    picture, rings = page.locator("#picture"), page.locator("#rings circle")
    expect(picture).to_be_visible()
    expect(rings).to_have_count(0)
    page.keyboard.type("zc")
    expect(rings).to_have_count(len(dusty.SPECKS))
    frame, boxes = picture.bounding_box(), [ring.bounding_box() for ring in rings.all()]
    centres = [
        [
            box[at] + box[side] / 2 - frame[at] - 0.5
            for at, side in (("x", "width"), ("y", "height"))
        ]
        for box in boxes
    ]
    np.testing.assert_allclose(sorted(centres), sorted(dusty.SPECKS), atol=1)
    page.goto("/cameras")
    expect(page.get_by_text("Clean this camera")).to_be_visible()


def test_the_reader_looks_grades_and_is_warned_of_a_colleague(service, page, expect):
    service.visit("P1", visit="2025-03-01", seed=0)
    visit = service.visit("P1", 2, seed=1)
    page.goto("/visits/2")
    picture, caption = page.locator("#picture"), page.locator("#caption")
    expect(caption).to_have_text("Right eye")
    page.keyboard.type("z")
    assert picture.bounding_box()["width"] == 192
    page.keyboard.type("rm")
    expect(picture).to_have_css("filter", re.compile("red-free"))
    expect(page.locator("#marks")).to_be_visible()
    assert page.locator("#marks").bounding_box() == picture.bounding_box()
    page.keyboard.type("m")
    expect(page.locator("#marks")).to_be_hidden()
    page.keyboard.type("jj")
    expect(page.locator("#earlier")).to_have_text("Another visit: 2025-03-01")

    service.sign(visit, by=service.client("reader", "Sam")).raise_for_status()
    page.keyboard.type("u\n2o\n")
    expect(page.get_by_role("alert")).to_contain_text("Sam signed")
    page.reload()
    page.get_by_role("button", name="Amend").click()
    page.keyboard.type("u\n2ot12 blots")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    page.wait_for_url("**/visits/1")
    signed = service.get(2)
    assert (signed["reader"], signed["note"]) == ("Ada", "12 blots")
    assert signed["reason"] == (
        "left eye: moderate retinopathy with signs of macular oedema; right eye: ungradable"
    )


def test_the_reader_is_led_past_every_photograph_before_she_signs(service, page, expect):
    service.visit("P1")
    for _ in range(2):
        service.photograph("P1", "left")
    page.goto("/visits/1")
    shown = page.locator(".strip [aria-pressed=true]")
    page.keyboard.type("0\n0\n")
    expect(shown).to_have_attribute("data-id", "3")
    page.get_by_role("button", name="Sign Enter").click()
    expect(page.get_by_role("alert")).to_contain_text("not seen this photograph")
    expect(shown).to_have_attribute("data-id", "4")
    assert service.get(1)["state"] == "unsigned"
    page.keyboard.type("2\n")
    page.wait_for_url("**/queue")
    assert service.get(1)["left_grade"] == 2


def test_the_administrator_invites_and_erases(service, page, expect):
    service.visit("12/3")
    page.goto("/administration")
    page.get_by_label("Name").fill("Rita")
    page.get_by_role("button", name="Invite").click()
    expect(page.locator("#secret")).to_contain_text(f"{service.url}/welcome/")
    page.get_by_label("Patient's id").fill("12/3")
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#erased")).to_contain_text("photographs: 2")
    assert service.files() == []
