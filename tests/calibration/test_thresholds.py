"""The one threshold, against populations whose true sensitivity is known at every threshold."""

import numpy as np
import pytest
from scipy import special

from drjax.calibration import checks

SEPARATION, PREVALENCE = 2.0, 0.2  # Eyes score N(0, 1), and referable ones N(SEPARATION, 1).
NUM_DRAWS = 2000


def risks_of(scores, temperature):
    """At a temperature of 1, these are the true probabilities of referable disease."""
    log_odds = SEPARATION * scores - SEPARATION**2 / 2 + special.logit(PREVALENCE)
    return special.expit(log_odds / temperature)


def true_sensitivity(threshold, temperature):
    log_odds = temperature * special.logit(threshold) - special.logit(PREVALENCE)
    return special.ndtr(SEPARATION / 2 - log_odds / SEPARATION)


def reached(wanted, num_referable, temperature=1.0, share_of_cleared=1.0):
    """The mean true sensitivity over many draws of labels, and three standard errors of it."""
    random, found = np.random.default_rng(0), []
    is_referable = np.arange(round(num_referable / PREVALENCE)) < num_referable
    for _ in range(NUM_DRAWS):
        scores = random.normal(SEPARATION * is_referable)
        chances = np.where(scores > 1, 1.0, share_of_cleared)
        is_read = random.random(len(scores)) < chances
        risks, weights = risks_of(scores[is_read], temperature), 1 / chances[is_read]
        threshold = checks.referral_threshold(risks, is_referable[is_read], weights, wanted)
        found.append(true_sensitivity(threshold, temperature))
    return np.mean(found), 3 * np.std(found) / NUM_DRAWS**0.5


@pytest.mark.parametrize("temperature", [0.4, 1, 2.5])
@pytest.mark.parametrize(("wanted", "num_referable"), [(0.8, 10), (0.9, 10), (0.9, 39), (0.95, 39)])
def test_the_sensitivity_is_reached_on_average(wanted, num_referable, temperature):
    mean, error = reached(wanted, num_referable, temperature)
    assert wanted - error < mean < wanted + 0.04


def test_ten_labels_reach_more_than_the_lowest_of_them_would():
    mean, error = reached(0.95, 10)
    assert 0.95 - error < mean < 0.97  # A threshold at the lowest gives 10 / 11.


@pytest.mark.parametrize(
    ("wanted", "num_referable", "most"), [(0.9, 12, 0.98), (0.9, 100, 0.92), (0.95, 100, 0.97)]
)
@pytest.mark.parametrize("temperature", [0.6, 1])
def test_labels_of_every_referral_and_a_fifth_of_the_rest_reach_it(
    wanted, num_referable, most, temperature
):
    """One cleared label stands for five eyes, so a dozen labels must leave a wide margin."""
    mean, error = reached(wanted, num_referable, temperature, share_of_cleared=0.2)
    assert wanted - error < mean < most


def test_one_referable_eye_that_looks_healthy_does_not_refer_everyone():
    random, specificities = np.random.default_rng(0), []
    is_referable = np.arange(60) < 12
    for _ in range(100):
        scores = np.r_[-2.5, random.normal(SEPARATION * is_referable[1:])]
        threshold = checks.referral_threshold(risks_of(scores, 1), is_referable, np.ones(60), 0.9)
        specificities.append(np.mean(risks_of(random.normal(size=1000), 1) < threshold))
    assert np.mean(specificities) > 0.4  # A threshold at that eye gives 0.01.


def test_eyes_that_are_referred_anyway_let_the_threshold_rise():
    is_referable = np.arange(1000) < 200
    risks = risks_of(np.random.default_rng(0).normal(SEPARATION * is_referable), 1)
    has_oedema = is_referable & (risks < 0.1)
    plain, raised = (
        checks.referral_threshold(risks, is_referable, np.ones(1000), 0.9, referred)
        for referred in (False, has_oedema)
    )
    assert raised > plain and np.mean(((risks >= raised) | has_oedema)[is_referable]) >= 0.9


def test_no_referable_eye_is_given_up_for_nothing():
    risks = np.arange(1, 41) / 50
    assert checks.referral_threshold(risks, risks > 0.21, np.ones(40), 0.8) == pytest.approx(
        0.22, rel=1e-4
    )
    is_referable = (risks > 0.21) & (risks != 0.26)
    assert checks.referral_threshold(risks, is_referable, np.ones(40), 0.8) == pytest.approx(
        0.28, rel=1e-4
    )
