"""The pages in a real browser."""

import re

import numpy as np
import pytest

from drjax.service import dust_maps
from tests import dusty
from tests.service import stand_ins

pytestmark = pytest.mark.browser
PAGES = (
    *("/chair", "/queue", "/visits", "/follow-ups/referral", "/follow-ups/retake"),
    *("/visits/1", "/visits/1/report", "/audit", "/cameras"),
)


@pytest.fixture
def page(service):
    from tests.service import browsing

    invitation = {"name": "Ada", "role": "administrator"}
    with browsing.opened(service.url) as page:
        page.goto(service.admin.post("/api/invitations", json=invitation).json()["path"])
        page.get_by_label("password").press_sequentially("a long enough password\n")
        page.wait_for_url("**/queue")
        yield page


def press(page, keys):
    from tests.service import browsing

    browsing.press(page, keys)


def choose(page, eye, **how):
    file = {"name": "a.png", "mimeType": "image/png", "buffer": stand_ins.picture(eye, **how)}
    page.set_input_files(f".drop[data-eye={eye}] input", file)


@pytest.fixture
def expect():
    from playwright import sync_api

    return sync_api.expect


def test_every_page_fits_and_says_that_it_is_no_medical_device(service, page):
    service.sign(service.visit("<b>1</b>" + "long" * 12, 2), 3).raise_for_status()
    service.visit("P2", 4, camera="longcamera" * 6), service.photograph("P3", "left")
    for width in 1280, 768:
        page.set_viewport_size({"width": width, "height": 800})
        for path in *PAGES, "/administration", "/absent", "/sign-in":
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            for table in page.locator(".scroll").all():
                assert table.evaluate("x => x.scrollWidth <= x.clientWidth"), path
            assert page.evaluate("[...document.images].every(x => x.hidden || x.naturalWidth)")
            assert "not a medical device" in page.inner_text("body")


def test_the_photographer_is_told_what_to_do(page, expect):
    page.goto("/chair")
    page.get_by_label("Patient's id").fill("anonymous")
    page.get_by_label("Camera").fill("one")
    choose(page, "left")
    expect(page.get_by_role("alert").first).to_contain_text("names nobody")
    page.get_by_label("Patient's id").fill("P1")
    choose(page, "left", dark=True)
    expect(page.locator(".eye.again")).to_contain_text("raise the flash")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".eye")).to_have_count(0)
    choose(page, "left"), choose(page, "right")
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
    expect(page.locator("#earlier")).to_contain_text("Another visit: 2025-03-01")
    page.keyboard.type("y")

    service.sign(visit, by=service.client("reader", "Sam")).raise_for_status()
    press(page, "ue2ot12 blots")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").first).to_contain_text("Sam signed")
    page.reload()
    page.get_by_role("button", name="Amend").click()
    expect(page.locator("#restored")).to_be_visible()
    press(page, "\n\n")
    page.wait_for_url("**/visits/1?signed=2")
    expect(page.get_by_role("status")).to_contain_text("You signed the visit of P1")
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
    press(page, "0\n0\n")
    expect(shown).to_have_attribute("data-id", "3")
    page.get_by_role("button", name="Sign Enter").click()
    expect(page.get_by_role("alert").first).to_contain_text("not seen this photograph")
    expect(shown).to_have_attribute("data-id", "4")
    assert service.get(1)["state"] == "unsigned"
    press(page, "2\n")
    page.wait_for_url("**/queue?signed=1")
    assert service.get(1)["left_grade"] == 2


def test_the_administrator_invites_and_erases(service, page, expect):
    service.visit("12/3")
    page.goto("/administration")
    page.get_by_label("Name", exact=True).fill("Rita")
    page.get_by_role("button", name="Invite").click()
    expect(page.locator("#secret")).to_contain_text(f"{service.url}/welcome/")
    page.get_by_label("Role of Rita").select_option("reader")
    expect(page.locator("#log")).to_contain_text("gave Rita the role reader")
    page.get_by_role("row", name="Rita", exact=False).get_by_role("button", name="Reset").click()
    expect(page.locator("#secret")).to_contain_text("Give this link to Rita")
    expect(page.get_by_label("Role of Rita")).to_have_value("reader")
    page.get_by_role("button", name="Invite").click()
    expect(page.get_by_text("There is an account named Rita")).to_be_visible()
    expect(page.locator("#secret")).to_be_empty()
    page.get_by_label("Patient's id").fill("12/3")
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#erased")).to_contain_text("Erased 12/3. Visits: 1; photographs: 2")
    assert service.files() == []


def at_the_chair(page, patient):
    page.goto("/chair")
    page.get_by_label("Patient's id").fill(patient)
    page.get_by_label("Camera").fill("one")


def test_the_photographer_moves_flags_and_restores(service, page, expect):
    at_the_chair(page, "P1")
    choose(page, "right")
    expect(page.locator(".eye.done")).to_have_count(1)
    for name, then in ("Flag", "Unflag"), ("Withdraw", "Restore"):
        page.get_by_role("button", name=name).click()
        page.get_by_role("button", name=then).click()
    page.get_by_role("button", name="Move", exact=True).click()
    page.get_by_label("To the patient").fill("P2")
    page.get_by_label("To the eye").select_option("left")
    page.get_by_role("button", name="Move it").click()
    expect(page.locator(".eye")).to_have_count(0)
    (row,) = service.get(2)["photographs"]
    assert (row["patient"], row["eye"], row["flag"]) == ("P2", "left", "")


def test_only_this_eye_takes_effect_whenever_it_is_ticked(service, page, expect):
    at_the_chair(page, "P1")
    page.get_by_label("only this eye").check()
    choose(page, "left")
    for is_ticked in True, False, True:
        page.get_by_label("only this eye").set_checked(is_ticked)
        expect(page.locator(".eye.done")).to_have_count(1 + is_ticked)
        assert (service.get(1)["outcome"] == "clear") == is_ticked


def test_nothing_carries_over_to_the_next_patient(page, expect):
    at_the_chair(page, "anonymous")
    today = page.get_by_label("Day", exact=True).input_value()
    page.get_by_label("Day", exact=True).fill("2026-03-01")
    choose(page, "left")
    expect(page.get_by_text("names nobody")).to_be_visible()
    held = []
    page.route("**/api/photographs", lambda route: held.append(route))
    page.get_by_role("button", name="Next patient").click()
    expect(page.get_by_text("names nobody")).to_have_count(0)
    expect(page.get_by_label("Day", exact=True)).to_have_value(today)

    page.get_by_label("Patient's id").fill("P1")
    choose(page, "left")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Next patient").click()
    held[0].abort()
    expect(page.get_by_text("The left eye of P1 was not stored")).to_be_visible()


def test_last_year_stands_beside_this_year_and_is_never_graded(service, page, expect):
    service.visit("P1", visit="2025-03-01"), service.visit("P1", 4, 4)
    page.goto("/visits/2")
    press(page, "4\n4y")
    this, last = (page.locator(name) for name in ("#picture", "#other-picture"))
    expect(last).to_be_visible()
    assert [image.get_attribute("src").split("/")[3] for image in (this, last)] == ["3", "1"]
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= this.bounding_box()["x"]
    press(page, "0o\n")
    expect(last).to_be_hidden()
    assert service.get(2)["state"] == "unsigned"
    press(page, "\n")
    page.wait_for_url("**signed=2")
    assert (
        service.get(2)["eyes"]["left"] | {"grade": 4, "oedema": False}
        == (service.get(2)["eyes"]["left"])
    )


def test_a_finding_in_one_picture_is_not_lost_on_the_next(service, page, expect):
    service.photograph("P1", "right"), service.photograph("P1", "right")
    page.goto("/visits/1")
    expect(page.locator("[name=left_oedema]")).to_be_disabled()
    for keys in "2o\n0", "o":
        press(page, keys)
        expect(page.get_by_role("alert").first).to_contain_text("another of its photographs")
    expect(page.locator("[name=right]:checked")).to_have_value("2")
    expect(page.locator("[name=right_oedema]")).to_be_checked()
    press(page, "11")
    expect(page.locator("[name=right]:checked")).to_have_value("1")


def test_signing_waits_for_the_pictures(service, page, expect):
    service.visit("P1", 4)
    held = []
    page.route("**/1/picture", lambda route: held.append(route))
    page.goto("/visits/1", wait_until="domcontentloaded")
    press(page, "0\n")
    for words in "Loading", "did not load":
        expect(page.locator("#stage")).to_contain_text(words)
        page.keyboard.type("0")
        expect(page.get_by_role("alert").first).to_contain_text("has not loaded")
        if words == "Loading":
            held[0].abort()
    page.locator("[name=left][value='0']").check()
    page.get_by_role("button", name="Sign Enter").click()
    expect(page.get_by_role("alert").first).to_contain_text("not seen this photograph")
    assert service.get(1)["state"] == "unsigned"
    held[1].continue_()
    press(page, "4\n")
    page.wait_for_url("**signed=1")


def test_an_amendment_starts_from_the_signed_reading(service, page, expect):
    service.sign(service.visit("P1"), {"grade": 2, "oedema": True}, 0, note="a ring")
    page.goto("/visits/1")
    page.get_by_role("button", name="Amend").click()
    page.get_by_text("History").click()
    press(page, "1\n\n")
    page.wait_for_url("**signed=1")
    visit = service.get(1)
    assert [visit[key] for key in ("right_grade", "left_grade", "note")] == [1, 2, "a ring"]
    assert visit["eyes"]["left"]["oedema"] and visit["reader"] == "Ada"

    service.photograph("P1", "left")
    page.goto("/visits/1")
    expect(page.locator("#caption")).to_contain_text("new since the signature")
    expect(page.locator("[name=left]:checked")).to_have_count(0)
    expect(page.locator("[name=left_oedema]")).to_be_checked()


def test_a_second_reader_asks_for_the_grader_and_a_visit_is_free_once_she_leaves(
    service, page, expect, eventually
):
    service.sign(service.visit("P1", 3), 4, second_reading=True).raise_for_status()
    page.goto("/visits/1")
    assert "(grade" not in page.content() and "With Ada" in service.reader.get("/queue").text
    press(page, "1g")
    expect(page.locator("#grader")).to_contain_text("(grade 3)")
    expect(page.locator("[name=right]:checked")).to_have_value("1")
    assert "(grade 4)" not in page.content()
    page.goto("/audit")
    eventually(lambda: "With Ada" not in service.reader.get("/queue").text, 30)


def test_a_reader_corrects_a_name_and_an_administrator_moves_a_signed_visit(service, page, expect):
    for eye, name in ("left", "Smith^Jon"), ("right", "Smith^John"):
        service.store_dicom("P1", eye, PatientName=name)
    page.goto("/visits/1")
    page.get_by_label("Name, as").fill("Smith^John")
    page.get_by_role("button", name="Correct these").click()
    expect(page.get_by_text("has two people")).to_have_count(0)
    service.sign(service.get(1)).raise_for_status()
    page.get_by_text("Files and corrections").click()
    expect(page.get_by_text("It was sent as: P1, 2026-03-01, left, smith jon")).to_be_visible()
    page.get_by_role("button", name="Move the visit").click()
    page.get_by_label("To the patient").fill("P2")
    page.get_by_role("button", name="Move it").click()
    expect(page.get_by_role("heading", name="P2")).to_be_visible()
    assert (service.get(2)["state"], service.get(1)["is_withdrawn"]) == ("signed", True)


def test_a_referral_is_found_exported_and_ticked_off(service, page, expect):
    service.visit("P10", 3), service.visit("P20", 2)
    page.goto("/follow-ups/referral")
    page.get_by_label("Search").press_sequentially("p1\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert len(download.value.path().read_text().splitlines()) == 2
    page.get_by_role("button", name="Tick off").click()
    expect(page.get_by_text("No such referral is open")).to_be_visible()
    (done,) = service.reader.get("/api/follow-ups/referral?status=done").json()
    assert (done["patient"], done["done_by"]) == ("P10", "Ada")
