"""Drawn eyes that carry their own grade, and a grader that reads it off them in no time."""

import functools
import io

import numpy as np
import pydicom
from PIL import Image
from pydicom import encaps, uid

from drjax.data import phantom
from drjax.screening import drift
from drjax.screening.engine import Answer, ModelMetadata

SIDE, _NUM_RETINAS = 256, 8
CAMERA = phantom.CAMERAS["amber"]._replace(frame=(192, 192), vignette=0)
_STEP = 30  # Of the blue in a small patch at the centre, for each grade


@functools.cache
def _drawn(eye, retina):
    return phantom.draw(np.random.default_rng([eye == "right", retina]), 0, CAMERA, eye == "right")


def pixels(eye, grade=0, seed=0, dark=False):
    """No two seeds give one picture."""
    random = np.random.default_rng([seed, eye == "right"])
    levels = _drawn(eye, seed % _NUM_RETINAS) * (0.05 if dark else 1)
    levels = (
        levels
        * np.asarray(Image.fromarray(random.normal(1, 0.04, (12, 12))).resize((192, 192)))[
            ..., None
        ]
    )
    levels[92:100, 92:100, 2] = _STEP * (grade + 1)
    return np.uint8(levels.clip(0, 255))


def picture(eye, grade=0, seed=0, dark=False, kind="PNG"):
    Image.fromarray(pixels(eye, grade, seed, dark)).save(file := io.BytesIO(), kind, quality=95)
    return file.getvalue()


def dataset(patient, eye, grade=0, seed=0, is_jpeg=False, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(pixels(eye, grade, seed), "RGB", 8)
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if is_jpeg:
        data.PixelData = encaps.encapsulate([picture(eye, grade, seed, kind="JPEG")])
        data["PixelData"].VR, data.PhotometricInterpretation = "OB", "YBR_FULL_422"
        data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    study, series = (
        uid.generate_uid(entropy_srcs=[patient, level]) for level in ("study", "series")
    )
    data.update({"PatientID": patient, "ImageLaterality": eye[0].upper(), "Modality": "OP"})
    data.update({"StudyInstanceUID": study, "SeriesInstanceUID": series, "StudyDate": "20260301"})
    data.update({"SpecificCharacterSet": "ISO_IR 100", **tags})
    return data


def as_file(data):
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def grade(crops):
    """A function for `--model`. A grade between two whole ones makes it unsure."""
    centre = crops.shape[1] // 2
    level = crops[:, centre - 2 : centre + 2, centre - 2 : centre + 2, 2].mean((1, 2)) / _STEP - 1
    odds = np.exp(-3 * np.abs(level[:, None] - np.arange(5)))
    return odds / odds.sum(1, keepdims=True)


class Engine:
    """It also marks a patch, and gives a projection."""

    runtime = "stand-in"

    def __init__(self, digest="a" * 64, function=grade, scores=None):
        self.function, self.scores = function, scores or {}
        self.metadata = ModelMetadata(digest, SIDE, scores=list(self.scores), lesions=["MA", "HE"])

    def prepare(self):
        pass

    def answer(self, photographs):
        for crops in photographs:
            crop, marks = crops[0], np.zeros((8, 8), np.uint8)
            marks[2, 5] = 1
            projection = crop[SIDE // 3, 64 : 64 + 4 * drift.PROJECTION_SIZE : 4, 0].astype(
                np.float32
            )
            probabilities = np.float32(self.function(crop[None])[0])
            yield Answer(probabilities, self.scores, projection, None, marks)
