import numpy as np
import pytest
from scipy import special

from drjax.adapters import black_box
from drjax.screening import anchoring
from drjax.screening.decision import Decision


def graded(log_odds, referable=0.01):
    """Probabilities with these log-odds of any retinopathy, of which a share is referable."""
    sick = special.expit(np.asarray(log_odds, float))
    zeros = np.zeros_like(sick)
    return np.stack([1 - sick, sick * (1 - referable), sick * referable, zeros, zeros], 1)


def stream(probabilities, decision, memory=1000, batch_size=10):
    adapter = black_box.anchor(
        black_box.unadapted(lambda images, valid: images), decision, memory=memory
    )
    state, adapted = adapter.init(None), []
    for batch in probabilities.reshape(-1, batch_size, 5):
        state, result = adapter.step(state, batch, np.ones(batch_size, bool), None)
        adapted.append(result.probabilities)
    return np.concatenate(adapted)


def test_the_baseline_is_the_lower_quartile_of_the_mild_eyes_whatever_the_sick_ones_are():
    mild, sick = graded(np.linspace(-4, 4, 41)), graded(np.full(200, 5), referable=0.9)
    assert anchoring.baseline(np.r_[sick, mild], Decision("median")) == pytest.approx(-2)
    assert anchoring.baseline(np.r_[sick, mild[:9]], Decision("median")) is None


def test_a_stream_forgets_the_camera_before_and_undoes_the_present_one():
    home = np.tile(np.linspace(-5, 1, 10), 4)
    decision = Decision("median", anchor=anchoring.baseline(graded(home), Decision("median")))
    adapted = stream(graded(np.r_[home + 1, home + 3]), decision, memory=20)
    np.testing.assert_allclose(adapted[:40], graded(home), atol=1e-5)
    np.testing.assert_allclose(adapted[50:], graded(home)[10:], atol=1e-5)


@pytest.mark.parametrize(("site", "wanted"), [(-0.5, -2), (-2.8, -2.8), (-4.5, -3)])
def test_a_site_is_brought_to_the_anchor_or_to_within_one_under_it(site, wanted):
    adapted = stream(graded(np.full(20, site)), Decision("median", anchor=-2))
    np.testing.assert_allclose(adapted, graded(np.full(20, wanted)), atol=1e-5)


def test_a_grader_without_an_anchor_is_only_ever_made_milder():
    confident = graded(np.linspace(-9, -5, 20))
    np.testing.assert_allclose(stream(confident, Decision()), confident)
    adapted = stream(graded(np.full(20, 0.5)), Decision())
    np.testing.assert_allclose(adapted, graded(np.full(20, -1.4)), atol=1e-5)
