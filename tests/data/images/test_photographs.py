import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from drjax.data.images import photographs

SIZE = 64
# A mean error in intensity. A rim of intensity 100 that is one pixel off all round gives about 5.
WITHIN_A_PIXEL = 4


def scene(background=0, gain=1.0, height=400, width=640):
    """A disc of radius 180, brighter to the right, off the middle of its frame."""
    y, x = np.mgrid[:height, :width] - np.array([height / 2, 300])[:, None, None] + 0.5
    retina = gain * np.stack([160 + x / 4, 90 + y / 6, 40 + 0 * x], -1)
    return Image.fromarray(np.uint8(np.where(np.hypot(x, y)[..., None] < 180, retina, background)))


def expected_crop(gain=1.0):
    return np.float32(scene(gain=gain).crop((120, 20, 480, 380)).resize((SIZE, SIZE)))


def read(tmp_path, image, name="a.png", **options):
    image.save(tmp_path / name, **options)
    photograph = photographs.read(tmp_path / name, SIZE)
    assert photograph.status == "ok"
    return np.float32(photograph.pixels)


@pytest.mark.parametrize(("background", "gain"), [(0, 1), (8, 1), (255, 1), (0, 0.08)])
def test_the_field_of_view_fills_the_square(tmp_path, background, gain):
    image = scene(background, gain)
    ImageDraw.Draw(image).text((4, 4), "OD 2024", fill=(200, 0, 200), font_size=24)
    assert np.abs(read(tmp_path, image) - expected_crop(gain)).mean() < 2.5 * gain + 0.2


def test_a_cut_circle_is_padded_not_stretched(tmp_path):
    expected = expected_crop()
    expected[:8] = expected[-8:] = 0
    assert np.abs(read(tmp_path, scene(height=270)) - expected).mean() < WITHIN_A_PIXEL


def test_a_photograph_without_a_rim_is_kept_whole(tmp_path):
    image = scene().crop((200, 100, 400, 300))
    assert np.abs(read(tmp_path, image) - np.float32(image.resize((SIZE, SIZE)))).max() <= 1


@pytest.mark.parametrize("name", ["a.JPG", "a.tif", "a.ppm", "a.bmp", "é a.webp"])
def test_formats_agree(tmp_path, name):
    assert np.abs(read(tmp_path, scene(), name) - expected_crop()).mean() < WITHIN_A_PIXEL


def test_rotation_transparency_and_depth(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = read(tmp_path, scene().transpose(Image.Transpose.ROTATE_90), "a.jpg", exif=exif)
    assert np.abs(turned - expected_crop()).mean() < WITHIN_A_PIXEL
    transparent = scene(background=120)
    transparent.putalpha(scene().getchannel(2).point(lambda x: 255 * (x > 0)))
    assert np.abs(read(tmp_path, transparent) - expected_crop()).mean() < WITHIN_A_PIXEL
    deep = Image.fromarray(np.uint16(scene().getchannel(0)) * 257)
    assert np.abs(read(tmp_path, deep) - expected_crop()[..., :1]).mean() < WITHIN_A_PIXEL


def test_bad_files_get_a_reason(tmp_path):
    scene().save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:3000])
    (tmp_path / "empty.jpg").touch()
    Image.new("RGB", (90, 90)).save(tmp_path / "black.jpg")
    Image.new("RGB", (1, 1), "red").save(tmp_path / "dot.png")
    names = ["cut.jpg", "empty.jpg", "black.jpg", "dot.png", "absent.jpg"]
    assert [photographs.read(tmp_path / name, SIZE).status for name in names] == [
        "damaged file",
        "not an image",
        "blank image",
        "blank image",
        "file not found",
    ]


def test_a_broken_rim_and_burnt_in_text_on_black_alone(tmp_path):
    x = np.arange(640)[:, None]
    shadow = np.clip((x - 150) / 100, 0, 1)  # The left edge of the disc fades to nothing.
    image = Image.fromarray(np.uint8(np.asarray(scene()) * shadow))
    expected = np.float32(image.crop((120, 20, 480, 380)).resize((SIZE, SIZE)))
    assert np.abs(read(tmp_path, image) - expected).mean() < WITHIN_A_PIXEL
    black = Image.fromarray(np.random.default_rng(0).integers(0, 6, (400, 640, 3), np.uint8))
    ImageDraw.Draw(black).text((4, 4), "OD 2024", fill="white", font_size=24)
    black.save(tmp_path / "b.png")
    assert photographs.read(tmp_path / "b.png", SIZE).status == "blank image"


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 11000 11000 255 ")
    (tmp_path / "b.ppm").write_bytes(b"P6 90000 90000 255 ")
    (tmp_path / "c.ppm").write_bytes(b"P6 900 900 255 ")
    statuses = [photographs.read(tmp_path / f"{name}.ppm", SIZE).status for name in "abc"]
    assert statuses == ["too many pixels", "too many pixels", "damaged file"]


def test_no_corruption_raises(tmp_path):
    random, seen = np.random.default_rng(0), set()
    for kind in ("JPEG", "PNG", "TIFF", "BMP", "WEBP"):
        scene().reduce(8).save(tmp_path / "a", kind)
        for _ in range(30):
            content = np.fromfile(tmp_path / "a", np.uint8)
            content[random.integers(0, 200, 3)] = random.integers(0, 256, 3)
            seen.add(photographs.read(content.tobytes, SIZE).status)
    assert {"ok", "damaged file", "not an image"} <= seen


def test_an_encoded_crop_comes_back_unchanged(tmp_path):
    pixels = np.uint8(read(tmp_path, scene(height=270)))
    np.testing.assert_array_equal(
        photographs.read(lambda: photographs.encode(pixels), SIZE)[1], pixels
    )


def test_parallel_map_keeps_order_and_reads_little_ahead():
    numbers = iter(range(10**5))
    results = photographs.in_parallel(lambda x: x * x, numbers)
    assert [next(results) for _ in range(20)] == [number**2 for number in range(20)]
    assert next(numbers) < 30 + 4 * os.cpu_count()


@pytest.mark.fundus
@pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="DRJAX_TEST_FUNDUS is not set")
def test_real_photographs_are_cropped_to_a_centred_disc():
    paths = sorted(Path(os.environ["DRJAX_TEST_FUNDUS"]).glob("*/images/*"))[::10]
    assert paths
    radius = np.hypot(*(np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2)) / (SIZE / 2)
    for path in paths:
        brightness = photographs.read(path, SIZE).pixels.max(-1)
        assert brightness[radius > 1.2].max() == 0, path
        assert max((brightness > 5).any(axis).mean() for axis in (0, 1)) > 0.85, path


@pytest.mark.fundus
@pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="DRJAX_TEST_FUNDUS is not set")
@pytest.mark.parametrize("name", ["96_l1", "329_r1"])
def test_real_photographs_on_white_are_cropped_as_on_black(name):
    path = Path(os.environ["DRJAX_TEST_FUNDUS"], f"deepdrid/images/{name}.jpg")
    brightness = photographs.read(path, SIZE).pixels.max(-1)
    radius = np.hypot(*(np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2)) / (SIZE / 2)
    assert brightness[radius > 1.08].max() == 0 and brightness[radius < 0.6].min() > 10
