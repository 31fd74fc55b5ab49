import numpy as np
import pytest

from drjax.evaluation import bootstrap, metrics


def graded(seed, count=60):
    random = np.random.default_rng(seed)
    truth = random.choice(5, count, p=[0.5, 0.02, 0.28, 0.1, 0.1])
    probabilities = (random.dirichlet(np.ones(5), count) + np.eye(5)[truth] / 4).round(1)  # Ties
    grades = np.where(random.random(count) < 0.1, -1, probabilities.argmax(1))
    return bootstrap.Graded(
        truth, np.char.add("p", (np.arange(count) // 2).astype(str)), grades, probabilities
    )


@pytest.mark.parametrize("seed", range(4))
def test_each_resample_has_the_scores_of_its_patients_photographs(seed):
    own = graded(seed)
    found = bootstrap.scores(own, seed)
    draws = np.random.default_rng(seed).integers(30, size=(4, 30))
    for number, patients in enumerate([np.arange(30), *draws]):
        rows = np.concatenate([2 * patients, 2 * patients + 1])
        rows = rows[own.grades[rows] >= 0]
        expected = metrics.score(own.truth[rows], own.grades[rows], own.probabilities[rows])
        for name, values in found.items():
            assert values[number] == pytest.approx(expected[name]), name


def test_the_interval_of_accuracy_is_the_binomial_one():
    truth = np.arange(1000) % 5
    own = bootstrap.Graded(
        truth, np.full(1000, ""), np.where(np.arange(1000) < 700, truth, (truth + 1) % 5)
    )
    half = 1.96 * np.sqrt(0.7 * 0.3 / 1000)
    found = bootstrap.interval(bootstrap.scores(own)["accuracy"])
    assert list(found.values()) == pytest.approx([0.7, 0.7 - half, 0.7 + half], abs=0.003)


def test_too_few_patients_give_no_interval():
    found = bootstrap.interval(bootstrap.scores(graded(0, 38))["qwk"])
    assert found["value"] > 0 and found["low"] is found["high"] is None


def test_resamples_that_do_not_vary_give_no_interval():
    truth = np.arange(50) % 5
    found = bootstrap.interval(
        bootstrap.scores(bootstrap.Graded(truth, np.full(50, ""), truth))["qwk"]
    )
    assert found == {"value": 1, "low": None, "high": None}


@pytest.mark.parametrize("num_seeds", [2, 3])
def test_an_interval_over_few_seeds_holds_the_truth_and_stays_possible(num_seeds):
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        by_seed = random.normal(0.017, 0.1, (num_seeds, 1))
        resamples = by_seed + np.r_[0, random.normal(0, 0.02, 400)]
        found = bootstrap.interval(bootstrap.over_seeds(resamples))
        assert -1 < found["low"] < found["value"] < found["high"] < 1
        held.append(found["low"] <= 0.017 <= found["high"])
    assert np.mean(held) >= 0.92  # Two standard errors under 0.95
