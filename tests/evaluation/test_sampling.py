"""Labels of every referral, and of a share of the rest."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from drjax import main
from drjax.evaluation import referral, sampling, scorecard
from tests import programmes


@pytest.mark.parametrize(
    ("shift", "by_visit"),
    [
        (0.3, False),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [(0, True), (-0.6, False)]),
    ],
)
def test_the_intervals_hold_the_truth_in_200_programmes(shift, by_visit):
    truth = programmes.true_rates(programmes.year(999, 200_000, shift=shift))
    found = []
    for seed in range(200):
        rows = programmes.reviewed(programmes.year(seed, shift=shift), seed, by_visit=by_visit)
        scores = referral.score(sampling.weigh(rows).rows)
        found += [
            {"rate": name, "value": scores[name], **scores["intervals"][name]} for name in truth
        ]
    for name, own in pd.DataFrame(found).groupby("rate"):
        holds = (own["low"] <= truth[name]) & (truth[name] <= own["high"])
        assert holds.mean() >= 0.9
        assert own["value"].mean() == pytest.approx(truth[name], abs=3 * own["value"].sem())
        # Gamma intervals are cautious, but should stay within twice what the spread would give.
        assert (own["high"] - own["low"]).mean() < 2 * 3.92 * own["value"].std()
        if name == "sensitivity" and shift > 0:
            saw_no_miss = own["value"] == 1
            assert saw_no_miss.sum() >= 20 and holds[saw_no_miss].mean() >= 0.9


def test_weighted_scores_are_scikit_learns():
    sample = sampling.weigh(programmes.reviewed(programmes.year(0), 0))
    scores, rows = scorecard.score(sample), sample.rows.query("truth >= 0")
    truth, given, weighted = rows["truth"], rows["grade"], {"sample_weight": rows["weight"]}
    assert rows["weight"].sum() == pytest.approx(2000)
    assert [scores[name] for name in ("accuracy", "f1", "qwk", "referable_auc")] == pytest.approx(
        [
            metrics.accuracy_score(truth, given, **weighted),
            metrics.f1_score(truth, given, average="macro", **weighted),
            metrics.cohen_kappa_score(truth, given, weights="quadratic", **weighted),
            metrics.roc_auc_score(truth >= 2, rows["p2"] + rows["p3"] + rows["p4"], **weighted),
        ]
    )


@pytest.mark.parametrize("by_visit", [True, False])
def test_the_fellow_of_a_referred_eye_stands_for_itself_where_whole_visits_are_read(by_visit):
    rows = programmes.reviewed(programmes.year(0), 0, by_visit=by_visit)
    is_referred, is_read = rows["outcome"] == "refer", rows["truth"] >= 0
    is_fellow = is_referred.groupby(rows["patient"]).transform("any") & ~is_referred
    weights = sampling.weigh(rows).rows["weight"][is_fellow & is_read]
    assert (weights == 1).all() if by_visit else (weights > 5).all()
    unnamed = sampling.weigh(rows.assign(patient=rows["patient"].where(is_read, "")))
    weights = unnamed.rows["weight"][is_fellow & is_read]
    assert (weights == 1).all() if by_visit else (weights > 5).all()


def test_labels_drawn_at_random_seldom_get_weights():
    rows = programmes.year(0)
    draws = np.random.default_rng(0).random((40, len(rows))) < 0.15
    samples = (
        sampling.weigh(rows.assign(truth=rows["truth"].where(is_drawn, -1))) for is_drawn in draws
    )
    assert (
        sum(sample.is_weighted for sample in samples) <= 5
    )  # One in twenty differs so much by chance.


def test_a_clinic_that_reads_more_counts_no_more():
    rows = programmes.year(0, 4000)
    clinics = pd.Series(np.where(rows.index < 2000, "north", "south"))
    north, south = (programmes.reviewed(rows, 0, share) for share in (0.5, 0.05))
    sample = sampling.weigh(north.where(clinics == "north", south), {"clinic": clinics})
    assert sample.rows["weight"].groupby(clinics).sum().tolist() == pytest.approx([2000] * 2, 0.01)


@pytest.fixture
def evaluate(tmp_path):
    def run(rows, labelled, *flags):
        rows.drop(columns=["truth", "outcome"]).to_csv(tmp_path / "year.csv", index=False)
        labels = labelled.filter(["image", "truth", "weight", "sample_weight"]).rename(
            columns={"truth": "grade"}
        )
        labels.to_csv(tmp_path / "review.csv", index=False)
        files = f"{tmp_path}/year.csv", f"--labels={tmp_path}/review.csv", f"--out={tmp_path}/out"
        if main.main(["evaluate", *files, *flags]):
            return None
        return json.loads((tmp_path / "out/metrics.json").read_text())["targets"]["review"]

    return run


def test_the_command_weights_by_outcome_or_by_a_column_and_says_so(evaluate, capsys):
    rows = programmes.year(1)
    read = programmes.reviewed(rows, 1).query("truth >= 0")
    is_clear, is_sick = read["outcome"] == "clear", read["truth"] >= 2
    found, missed = (is_sick & ~is_clear).sum(), (is_sick & is_clear).sum()
    weight = (rows["outcome"] == "clear").sum() / is_clear.sum()
    assert evaluate(rows, read)["sensitivity"] == pytest.approx(found / (found + weight * missed))
    assert (
        f"{is_clear.sum()} of {(rows['outcome'] == 'clear').sum()} cleared"
        in capsys.readouterr().out
    )
    assert evaluate(rows, read, "--unweighted")["sensitivity"] == found / (found + missed) < 1
    with_weights = rows.loc[read.index], read.assign(weight=1 + 19 * is_clear)
    stated = evaluate(*with_weights)
    doubled = rows.loc[read.index], read.assign(weight=2 + 38 * is_clear)
    assert evaluate(*doubled) is None and "--columns weight=weight" in capsys.readouterr().err
    assert evaluate(*doubled, "--columns=weight=weight")["sensitivity"] == pytest.approx(
        stated["sensitivity"]
    )
    assert stated["weighted"] and stated["sensitivity"] == found / (found + 20 * missed)
    for cells, message in (
        (np.where(is_clear, "", "1"), "the weight of"),
        (np.where(is_clear, "1,250", "1"), "in two ways"),
    ):
        assert evaluate(rows, read.assign(sample_weight=cells)) is None
        assert message in capsys.readouterr().err


def test_labels_of_referrals_alone_give_no_sensitivity(evaluate):
    rows = programmes.year(0)
    scores = evaluate(rows, rows[rows["outcome"] == "refer"])
    assert scores["sensitivity"] is scores["specificity"] is scores["accuracy"] is None
    assert scores["positive_predictive_value"] > 0.5 and "cannot show" in scores["notes"][0]
