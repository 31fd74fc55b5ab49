import numpy as np
import pytest
from scipy import stats

from drjax.evaluation import rates


def cases(count, per_patient=1):
    size = count * per_patient
    return rates.Cases(np.arange(count).repeat(per_patient), np.ones(size))


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 25), (25, 25), (1, 7), (320, 400)])
@pytest.mark.parametrize("per_patient", [1, 4])
def test_the_interval_is_clopper_and_pearsons_over_patients(hits, total, per_patient):
    found = cases(total, per_patient).share((np.arange(total) < hits).repeat(per_patient))
    exact = stats.binomtest(hits, total).proportion_ci()
    assert found[:3] == pytest.approx((hits / total, exact.low, exact.high))


@pytest.mark.parametrize(("gained", "lost"), [(0.0, 0.02), (0.05, 0.0), (0.2, 0.2), (0.9, 0.05)])
def test_a_paired_differences_interval_holds_also_when_no_result_differs(gained, lost):
    held = []
    for draws in np.random.default_rng(0).random((300, 30)):
        found = cases(30).difference(draws < gained, draws > 1 - lost, np.ones(30, bool))
        assert -1 <= found["low"] < found["high"] <= 1
        held.append(found["low"] <= gained - lost <= found["high"])
    assert np.mean(held) >= 0.95
