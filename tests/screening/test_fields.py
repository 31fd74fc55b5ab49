"""Fields, shadows, tints, widefield pictures and copies, made from phantoms."""

import io

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image

from benchmarks import degradations
from drjax.data import phantom
from drjax.data.images import duplicates
from drjax.screening import examination
from tests.screening.test_examination import as_dicom

ROUND = phantom.CAMERAS["amber"]._replace(frame=(192, 192), vignette=0)
Y, X = np.mgrid[-1:1:192j, -1:1:192j]


def eye(seed=0, right=False):
    return phantom.draw(np.random.default_rng(seed), 0, ROUND, right)


def examine(pixels, kind="PNG"):
    Image.fromarray(np.uint8(np.clip(pixels, 0, 255))).save(file := io.BytesIO(), kind)
    return examination.examine(file.getvalue, 256, ["colour"])[0]


def moved(pixels, right, down, scale=1):
    """Returns the eye as seen from elsewhere, with plain retina beyond what was drawn."""
    plain = np.median(pixels[48:144, 48:144], (0, 1))
    whole = np.where((np.hypot(X, Y) < 0.97)[..., None], pixels, plain)
    shift = np.float32([[scale, 0, 96 * (1 - scale + right)], [0, scale, 96 * (1 - scale + down)]])
    seen = cv2.warpAffine(whole, shift, (192, 192), borderValue=plain.tolist())
    return seen * (np.hypot(X, Y) < 1)[..., None]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("right", "down", "field"),
    [
        (0, 0, "macula"),
        (-0.25, 0.2, "macula"),
        (0.5, 0, "disc"),
        (0.4, 0.7, "other"),
        (0, -0.6, "other"),
    ],
)
def test_the_field_follows_the_disc(seed, right, down, field):
    seen = moved(eye(seed), right, down)
    assert examine(seen).field == examine(seen[:, ::-1]).field == field


def test_a_disc_with_its_macula_beyond_the_edge_is_another_field():
    nasal = np.float32(np.broadcast_to([190, 95, 35], (192, 192, 3))).copy()
    cv2.circle(nasal, (40, 96), 13, (245, 180, 80), cv2.FILLED)
    for angle in np.radians([-100, -65, -40, -20, 20, 40, 65, 100]):
        end = round(40 + 200 * np.cos(angle)), round(96 + 200 * np.sin(angle))
        cv2.line(nasal, (40, 96), end, (140, 45, 20), 2)
    assert examine(nasal * (np.hypot(X, Y) < 1)[..., None]).field == "other"


@pytest.mark.parametrize(
    ("light", "status", "defect"),
    [
        (0.8, "ok", ""),
        (0.3, "ok", "the macula is in shadow"),
        (0.03, "the macula is in shadow", "the macula is in shadow"),
    ],
)
def test_a_shadow_on_the_macula(light, status, defect):
    shade = cv2.GaussianBlur(np.where(np.hypot(X - 0.1, Y) < 0.3, light, 1), (0, 0), 4)
    assert examine(eye() * shade[..., None])[:2] == (status, defect)


@pytest.mark.parametrize("radius", [0.25, 0.4])
@pytest.mark.parametrize("colour", [(80, 80, 80), (85, 90, 70), (60, 75, 60), (100, 105, 115)])
def test_a_grey_shadow_on_the_macula(colour, radius):
    share = cv2.GaussianBlur(0.9 * (np.hypot(X - 0.1, Y) < radius), (0, 0), 4)[..., None]
    assert examine((1 - share) * eye() + share * colour)[:2] == ("ok", "the macula is in shadow")


def test_a_macula_with_much_pigment_is_no_shadow():
    share = np.exp(-((X - 0.1) ** 2 + Y**2) / 0.03)[..., None]
    assert examine(eye() * (1 - share * [0.15, 0.3, 0.4]))[:2] == ("ok", "")


@pytest.mark.parametrize("right", [False, True])
def test_the_side_of_the_disc_is_given_in_a_macular_field_alone(right):
    assert examine(eye(right=right)).disc_side == (1 if right else -1)
    assert examine(moved(eye(right=right), -0.5 if right else 0.5, 0)).disc_side == 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("right", [0, 0.25])
def test_a_round_picture_with_a_disc_of_half_the_size_is_widefield(seed, right):
    wide = moved(eye(seed), right, 0, scale=0.5)
    assert examine(cv2.resize(wide, (512, 512))).status == "widefield picture"


def test_an_olive_fundus_has_no_defect():
    assert examine(degradations.olive(eye(), np.random.default_rng(0)))[:3] == ("ok", "", "macula")


@pytest.mark.parametrize(
    "discolour",
    [
        lambda pixels: pixels[..., [2, 1, 0]],
        lambda pixels: pixels[..., [1, 1, 2]],
        lambda pixels: pixels[..., [1, 1, 1]] * [1, 0.98, 0.65],
        lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]],
    ],
)
def test_wrong_colours_are_not_taken_for_olive(discolour):
    assert examine(discolour(eye())).defect == "wrong colours"


def test_widefield_by_its_colours_and_by_its_small_disc():
    assert examine(eye() * [0.5, 0.95, 0.3]).status == "widefield picture"
    wide = moved(eye(), 0, 0, scale=0.35)
    assert examine(cv2.resize(wide, (512, 512))).status == "widefield picture"


def code(value):
    item = pydicom.Dataset()
    item.CodeValue = value
    return [item]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.77.1.5.5"}, ("widefield picture", "")),
        ({"HorizontalFieldOfView": 133}, ("widefield picture", "")),
        ({"AcquisitionDeviceTypeCodeSequence": code("392001008")}, ("widefield picture", "")),
        ({"HorizontalFieldOfView": 45}, ("ok", "macula")),
        ({"RelativeImagePositionCodeSequence": code("111901")}, ("ok", "disc")),
    ],
)
def test_what_a_header_says(tmp_path, tags, expected):
    examined, _ = examination.examine(as_dicom(tmp_path / "a.dcm", eye(), **tags), 64, None)
    assert (examined.status, examined.field) == expected


@pytest.mark.parametrize(
    ("other", "is_copy"),
    [
        (eye(1, right=True), False),
        (eye(), True),
        (cv2.resize(0.85 * eye()[:, ::-1], (300, 300)), True),
    ],
)
def test_the_fingerprint_finds_a_copy_that_is_encoded_again_or_mirrored(other, is_copy):
    pair = examine(eye()), examine(other, "JPEG")
    fingerprints = np.uint8([list(bytes.fromhex(examined.fingerprint)) for examined in pair])
    same_retina, _ = duplicates.compare(fingerprints, fingerprints)
    assert same_retina[0, 1] == is_copy
