"""The files of a figure, and what they hold."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from drjax.report import domain_figures, figures, leaderboard, perturbations, sweep_figures

RANDOM = np.random.default_rng(0)


def test_a_photograph_keeps_its_resolution_and_odd_names_stay_text(tmp_path):
    photograph, name = RANDOM.integers(256, size=(512, 512, 3), dtype=np.uint8), r"=../$\x{$"
    with figures.style():
        drawing = figures.photographs([[(photograph, name)] * 6])
    figures.save([figures.Figure(name, "", drawing, pd.DataFrame({"domain": [name]}))], tmp_path)
    table, pdf, png = sorted((tmp_path / "figures").iterdir())
    assert Image.open(png).width > 6 * 512 and table.read_text().splitlines() == [
        "domain",
        f"'{name}",
    ]
    assert re.findall(rb"/Width (\d+)", pdf.read_bytes())[0] == b"512"


def test_the_page_shows_the_file_and_the_numbers_are_those_drawn(tmp_path):
    figure = domain_figures.divergences(np.array([[0, 2.0], [30, 0]]), ["a", "b"])
    (shown,) = figures.save([figure], tmp_path)
    in_the_page = base64.b64decode(shown.url.partition(",")[2])
    assert in_the_page == (tmp_path / "figures/divergence.png").read_bytes()
    assert Image.open(io.BytesIO(in_the_page)).width == 200 * figures.COLUMN
    numbers = pd.read_csv(tmp_path / "figures/divergence.csv").set_index(["row", "column"])["nats"]
    assert (numbers["a", "b"], numbers["b", "a"]) == (2, 30)


def test_colours_are_counted_by_grade_and_inside_the_field():
    crops = np.zeros((2, 8, 8, 3), np.uint8)
    crops[0, :4], crops[1, :4] = (200, 100, 20), (100, 50, 20)
    sample = pd.DataFrame({"domain": "a", "grade": [0, 4]})
    numbers = domain_figures.colours_by_grade(sample, crops).numbers
    red = numbers[numbers["Red"] > 0].set_index(["grade", "intensity"])["Red"].to_dict()
    assert red == {
        ("0 No DR", 203.5): 100,
        ("4 Proliferative", 99.5): 100,
        ("All grades", 99.5): 50,
        ("All grades", 203.5): 50,
    }


def test_each_perturbation_has_its_own_colours():
    images = RANDOM.integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    overlays = np.stack([np.zeros((32, 32, 3), np.float32), np.ones((32, 32, 3), np.float32)])
    numbers = perturbations.of_stream([], images, overlays)[0].numbers.query("share > 0")
    assert numbers.groupby("photograph")["intensity"].mean().to_dict() == {1: 1.5, 2: 253.5}


def test_the_curve_over_synthetic_images_is_in_their_order():
    def line(name, auc):
        return leaderboard.Line(name, name, [{"auc": leaderboard.Entry(auc, 0.01, 3)}])

    lines = [line("synthetic_1000", 0.7), line("erm", 0.5), line("synthetic_250", 0.8)]
    board = leaderboard.Board(["Average"], lines, "erm", 3, False)
    drawing = sweep_figures.over_synthetic_images(board).drawing
    assert drawing.axes[1].lines[0].get_xydata() == pytest.approx(np.array([[250, 80], [1000, 70]]))
    assert not sweep_figures.over_synthetic_images(board._replace(lines=lines[:2]))
