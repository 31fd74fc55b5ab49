"""DG-ADR's demo, and what its grader has learned."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from drjax.data import phantom
from drjax.graders import inspection, storage

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def demo(run_here):
    """The folder of DG-ADR's demo, and what it printed."""
    runs, printed = run_here("dgadr")
    return runs / "dgadr", printed


def test_the_demo_learns_offline_and_says_that_it_is_a_demo(demo):
    folder, printed = demo
    assert "Demo:" in printed and "Demo:" in (folder / "report.html").read_text()
    results = json.loads((folder / "metrics.json").read_text())
    assert results["demo"] and results["targets"]["rose"]["qwk"] >= 0.6


def test_grad_cam_lands_on_the_lesions(demo, monkeypatch):
    grader = storage.load(demo[0])

    def draw():
        randoms, side = map(np.random.default_rng, range(96)), grader.spec.crop_size
        eyes = (
            phantom.draw(random, 2 + n % 3, phantom.CAMERAS["dusk"], False)
            for n, random in enumerate(randoms)
        )
        return np.stack([Image.fromarray(eye).resize((side, side)) for eye in eyes])

    sick, real = draw(), phantom._draw_lesion
    # The same eyes, with their lesions drawn on a copy
    monkeypatch.setattr(phantom, "_draw_lesion", lambda eye, *rest: real(eye.copy(), *rest))
    healthy, side = draw(), sick.shape[1]
    # The maps are coarse, so each eye keeps the lesions of one half only.
    half = np.indices((side, side, 1))[0] < side / 2
    crops = np.where(np.stack([np.rot90(half, n) for n in range(96)]), sick, healthy)
    lesions = np.abs(np.int16(crops) - healthy).max(-1) > 15
    heat = inspection.heat_maps(grader, crops)
    assert heat.min() >= 0 and heat.max() == pytest.approx(1)
    # Chance is the heat on the other eyes' lesions, so that a bright middle earns nothing.
    overlap = np.einsum("ayx,byx->ab", heat, lesions / lesions.sum((1, 2), keepdims=True))
    own, chance = overlap.diagonal(), (overlap.sum(1) - overlap.diagonal()) / 95
    print(f"Heat on lesions {own.mean():.2f}, by chance {chance.mean():.2f}, all {heat.mean():.2f}")
    assert stats.wilcoxon(own, chance, alternative="greater").pvalue < 0.01
    assert own.mean() > 1.5 * heat.mean()
