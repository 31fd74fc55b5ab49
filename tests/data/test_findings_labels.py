"""Tables of macular oedema, and folders of lesion masks."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import drjax
from drjax.data import lesion_masks
from drjax.data.labels import ratings

IMAGES = ["site/a.jpg", "site/b.jpg", "site/c.jpg", "site/d.jpg"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("image,oedema\na,0\nb,1\nc,2\n", [0, 0, 1]),
        ("Clinic list\n\nImage name;Risk of macular edema \nA.JPG;0\nb;1,0\nc;2\n", [0, 0, 1]),
        ("image\tDME\na\t0\nb\t1\nc\t1\nd\t\n", [0, 1, 1]),
        ("image,edema\na,No\nb,YES\nc,no\n", [0, 1, 0]),
    ],
)
def test_oedema_is_the_top_of_its_scale(tmp_path, text, expected):
    (tmp_path / "o.csv").write_text(text)
    found, _ = ratings.has_oedema([tmp_path / "o.csv"], IMAGES)
    np.testing.assert_array_equal(found, [*expected, np.nan])


@pytest.fixture
def folder(tmp_path):
    """A field of view off centre, with a bright spot that its mask covers."""
    for name in "images/test", "masks":
        (tmp_path / name).mkdir(parents=True)
    photo, mask = Image.new("RGB", (400, 200)), Image.new("L", (400, 200))
    ImageDraw.Draw(photo).ellipse((130, -20, 370, 220), (150, 70, 30))
    for picture, colour in (photo, "yellow"), (mask, 1):
        ImageDraw.Draw(picture).rectangle((200, 40, 230, 60), colour)
    photo.save(tmp_path / "images/one.png")
    photo.save(tmp_path / "images/test/two.png")
    mask.save(tmp_path / "masks/One_ex.tif")
    mask.rotate(180).save(tmp_path / "masks/two_MA.png")
    return tmp_path


def test_masks_are_cropped_with_their_photographs(folder):
    masked = lesion_masks.read(folder, 96)
    assert masked.lesions == ("MA", "EX") and list(masked.is_test) == [False, True]
    is_yellow, bits = masked.pixels[0, ..., 1] > 160, masked.pixels[0, ..., 3]
    assert set(bits.ravel()) == {0, 2} and set(masked.pixels[1, ..., 3].ravel()) == {0, 1}
    assert (bits[is_yellow] == 2).all() and np.sum(bits == 2) < 1.4 * is_yellow.sum()
    (folder / "photographs.csv").write_text("Image;Part\none;Test\ntwo.png;train\n")
    assert list(lesion_masks.read(folder, 96).is_test) == [True, False]


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("three_EX", (400, 200), "not named for a photograph"), ("two_HE", (9, 9), "another size")],
)
def test_a_mask_that_fits_no_photograph_is_refused(folder, name, size, message):
    Image.new("L", size).save(folder / f"masks/{name}.png")
    with pytest.raises(drjax.DrjaxError, match=message):
        lesion_masks.read(folder, 96)
