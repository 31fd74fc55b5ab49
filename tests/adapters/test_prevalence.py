import numpy as np
from scipy import special

from drjax.adapters import black_box

TRAINED = np.array([0.6, 0.1, 0.2, 0.06, 0.04])


def calibrated(shares, count, seed=0):
    """Grades at these shares, and the exact posteriors of a grader that expects `TRAINED`."""
    random = np.random.default_rng(seed)
    grades = random.choice(5, count, p=shares)
    evidence = 1.5 * np.eye(5)[grades] + random.normal(size=(count, 5))
    return grades, np.float32(special.softmax(1.5 * evidence + np.log(TRAINED), 1))


def correct(probabilities, size, padding=0, memory=2000):
    inner = black_box.unadapted(lambda answers, valid: answers)
    adapter = black_box.prevalence(inner, source=list(TRAINED), prior_count=20, memory=memory)
    state, found = adapter.init(None), []
    for batch in probabilities.reshape(-1, size, 5):
        padded = np.concatenate([batch, np.tile(np.float32([0, 0, 0, 0, 1]), (padding, 1))])
        state, result = adapter.step(state, padded, np.arange(len(padded)) < size, None)
        found.append(result.probabilities[:size])
    return np.concatenate(found), state["prevalence"]["estimate"]


def test_it_finds_a_new_prevalence_and_grades_better():
    shares = [0.15, 0.1, 0.3, 0.25, 0.2]
    grades, probabilities = calibrated(shares, 4000)
    corrected, estimate = correct(probabilities, 200)
    # The start's weight keeps the estimate a little on the side of the source.
    assert np.abs(estimate - np.array(shares)).sum() < 0.15 * np.abs(TRAINED - shares).sum()
    before, after = (np.mean(found.argmax(1) == grades) for found in (probabilities, corrected))
    assert after > before + 0.08


def test_it_leaves_an_unchanged_population_nearly_alone():
    _, probabilities = calibrated(TRAINED, 4000)
    corrected, _ = correct(probabilities, 200)
    assert np.mean(corrected.argmax(1) == probabilities.argmax(1)) > 0.95


def test_a_grade_that_was_long_absent_comes_back():
    stream = [calibrated(shares, 2000)[1] for shares in ([1, 0, 0, 0, 0], [0.5, 0, 0, 0, 0.5])]
    assert correct(np.concatenate(stream), 200, memory=300)[1][4] > 0.35


def test_batch_size_and_padding_change_nothing():
    _, probabilities = calibrated([0.2] * 5, 200)
    whole, _ = correct(probabilities, 200)
    np.testing.assert_allclose(whole[0], probabilities[0], atol=1e-6)
    np.testing.assert_allclose(correct(probabilities, 1, padding=2)[0], whole, atol=1e-6)
