"""Calibration, on a simulated grader that ranks eyes well but has the wrong grade thresholds."""

import dataclasses
import hashlib
import json
import shutil
import types

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import optimize, special
from sklearn import metrics

import drjax
from drjax import main
from drjax.calibration import assessment, fitting, pooling, regrading, samples
from drjax.data import phantom, provenance
from drjax.engines import calibrated
from drjax.evaluation import truth as label_join
from drjax.graders import storage
from drjax.screening import drift, engine
from drjax.screening.decision import Decision
from tests import programmes

PROBABILITIES = ["p0", "p1", "p2", "p3", "p4"]
PRESENT = Decision("median", 0.5)
SHARES = [0.45, 0.15, 0.22, 0.1, 0.08]


def simulate(count, seed, shift=0.8, num_features=0):
    """Without a shift, the probabilities are the true ones."""
    random = np.random.default_rng(seed)
    truth = random.choice(5, count, p=SHARES)
    seen = truth + shift + random.normal(0, 0.6, count)
    logits = np.log(SHARES) - (seen[:, None] - np.arange(5)) ** 2 / (2 * 0.6**2)
    probabilities = special.softmax(logits, 1)
    embeddings = truth[:, None] + random.normal(0, 0.8, (count, num_features))
    patients = np.array([f"p{number // 2}" for number in range(count)], object)
    return fitting.Sample(
        truth=truth,
        patients=patients,
        visits=np.arange(count).astype(str),  # Each photograph is a visit of its own.
        eyes=np.full(count, ""),
        weights=np.ones(count),
        logits=logits,
        grades=PRESENT.grades(probabilities),
        refers=PRESENT.refers(probabilities),
        has_findings=np.zeros(count, bool),
        has_defect=np.zeros(count, bool),
        retakes=np.zeros(count, bool),
        embeddings=embeddings,
    )


def fitted(sample, sensitivity=0.9, present=PRESENT):
    return fitting.fit(sample, fitting.candidates(sample, present), sensitivity)


def qwk(truth, grades):
    return metrics.cohen_kappa_score(truth, grades, weights="quadratic")


@pytest.mark.parametrize("wanted", [0.8, 0.9])
def test_a_hundred_labels_mend_the_grades_and_give_the_sensitivity(wanted):
    others = simulate(4000, 99)
    fits = [fitted(simulate(100, seed), wanted) for seed in range(15)]
    gains = [
        qwk(others.truth, others.under(fit).grades) - qwk(others.truth, others.grades)
        for fit in fits
    ]
    assert min(gains) > 0.03
    reached = np.mean([others.under(fit).refers[others.truth >= 2].mean() for fit in fits])
    by_grade = np.mean([(others.under(fit).grades >= 2)[others.truth >= 2].mean() for fit in fits])
    # A referable grade always refers, and more is taken where it costs no specificity.
    assert wanted - 0.02 < reached < max(wanted, by_grade) + 0.06


def test_the_scores_before_count_the_retakes_before():
    """Removing dust can change whether a photograph counts as poor."""
    sample = simulate(200, 0, shift=0)
    healthy = np.flatnonzero(~sample.refers & (sample.truth == 0))
    sample.has_defect[healthy[:5]], sample.retakes[healthy[5:7]] = True, True
    _, scores = assessment.calibrate(sample, fitting.candidates(sample, PRESENT), 0.9)
    num_healthy = np.sum(sample.truth < 2)
    assert scores["before"]["specificity"]["total"] == num_healthy - 2
    assert scores["after"]["specificity"]["total"] == num_healthy - 5


def reviewed_site(folder, seed, **review):
    rows = programmes.reviewed(programmes.year(seed), seed, **review)
    rows.drop(columns="truth").to_csv(folder / "year.csv", index=False)
    labels = rows[rows["truth"] >= 0][["image", "truth"]].rename(columns={"truth": "grade"})
    labels.to_csv(folder / "review.csv", index=False)
    source = label_join.of_flags(folder / "review.csv", "", is_unweighted=False)
    return samples.of_table(regrading.read(folder / "year.csv"), folder / "year.csv", source)


@pytest.mark.parametrize(
    ("count", "by_visit"),
    [
        (8, False),
        *(pytest.param(200, by_visit, marks=pytest.mark.full) for by_visit in (False, True)),
    ],
)
def test_labels_of_every_referral_and_a_tenth_of_the_rest_give_the_sensitivity(
    tmp_path, count, by_visit
):
    """The grader itself finds 87%, and these labels without weights would lower that."""
    others = programmes.year(999, 40_000)
    logits = np.log(np.maximum(others[PROBABILITIES].to_numpy(), 1e-4))
    new = simulate(len(others), 0)._replace(logits=logits)
    reached = []
    for seed in range(count):
        site = reviewed_site(tmp_path, seed, by_visit=by_visit)
        assert "weighted by the inverse" in site.notes[0]
        fit = fitted(site.sample, 0.95, Decision())
        graded = others.assign(refers=new.under(fit).refers)
        if by_visit:  # The wanted sensitivity is then that of visits.
            graded = graded.groupby("patient")[["truth", "refers"]].max()
        reached.append(programmes.true_rates(graded, graded["refers"])["sensitivity"])
    standard_error = np.std(reached) / count**0.5
    assert 0.95 - 2 * standard_error < np.mean(reached) < 0.995


def test_a_grader_that_is_right_is_mostly_left_alone():
    methods = [fitted(simulate(300, seed, shift=0)).method for seed in range(10)]
    assert methods.count(fitting.UNCHANGED) >= 7


def test_features_raise_the_accuracy_from_few_labels_and_more_from_many():
    others, accuracies = simulate(2000, 0, num_features=16), []
    for count, num_features in (100, 0), (100, 16), (1000, 16):
        fit = fitted(simulate(count, count, num_features=num_features))
        assert fit.method == (fitting.HEAD if num_features else fitting.PROBABILITIES)
        accuracies.append(np.mean(others.under(fit).grades == others.truth))
    assert np.diff(accuracies).min() > 0.03 and accuracies[-1] > 0.78


def test_the_refit_is_the_optimum_of_its_penalized_loss():
    sample = simulate(200, 0, num_features=3)
    fit, deviation = fitted(sample), (sample.embeddings.std(0) + 1e-3) * 3**0.5
    ordinal = np.arange(-2, 3) / 10**0.5

    def penalty(terms, along, across):
        of_grades = np.sum((terms @ ordinal) ** 2)
        return along * of_grades + across * (np.sum(terms**2) - of_grades)

    def loss(values):
        log_scale, biases, kernel = values[0], values[1:6], values[6:].reshape(3, 5)
        centred = (sample.embeddings - sample.embeddings.mean(0)) / deviation
        logs = special.log_softmax(np.exp(log_scale) * sample.logits + biases + centred @ kernel, 1)
        penalties = 4 * log_scale**2 + penalty(biases, 0.5, 3) + penalty(kernel, 0.1, 0.7)
        return penalties / 2 - logs[np.arange(200), sample.truth].sum()

    best = optimize.minimize(loss, np.zeros(21)).x
    np.testing.assert_allclose(fit.kernel * deviation[:, None], best[6:].reshape(3, 5), atol=0.05)
    assert fit.scale == pytest.approx(np.exp(best[0]), abs=0.01)


def test_a_method_that_costs_accuracy_is_not_taken_for_its_qwk():
    sample = simulate(200, 0)
    mostly_right = np.where(np.arange(200) % 5, sample.truth, 4 - sample.truth)
    always_near = np.where(np.arange(200) % 2, sample.truth, np.abs(sample.truth - 1))
    assert qwk(sample.truth, always_near) > qwk(sample.truth, mostly_right) + 0.2
    tried = [
        fitting.Candidate(calibrated.Calibration(PRESENT), np.eye(5)[grades])
        for grades in (mostly_right, always_near, sample.truth)
    ]
    assert (fitting.choose(sample, tried[:2]), fitting.choose(sample, tried)) == (0, 2)


def test_where_patients_are_known_the_sensitivity_is_that_of_visits():
    def two_eyes(count, seed):
        """Both eyes have one grade, and the grader is so unsure that it needs its threshold."""
        sample = simulate(4 * count, seed)
        healthy, sick = (np.flatnonzero(sample.truth == grade) for grade in (1, 2))
        rows = np.r_[healthy[: count // 4 * 2], sick[: count // 16 * 2]]
        patients = (np.arange(len(rows)) // 2).astype(str)
        return sample.take(rows)._replace(patients=patients, visits=np.full(len(rows), ""))

    others, reached = two_eyes(30_000, 9), []
    for seed in range(5):
        labelled = two_eyes(3000, seed)
        for sample, per_unit in (labelled, 2), (labelled._replace(patients=labelled.visits), 1):
            refers = others.under(fitted(sample, 0.95)).refers[others.is_referable]
            reached.append(refers.reshape(-1, per_unit).any(1).mean())
    np.testing.assert_allclose(np.reshape(reached, (-1, 2)).mean(0), 0.95, atol=0.02)
    _, scores = assessment.calibrate(labelled, fitting.candidates(labelled, PRESENT), 0.95)
    of_visits, of_eyes = (scores["after"][key] for key in ("visit_sensitivity", "sensitivity"))
    assert of_eyes["total"] == 2 * of_visits["total"] and of_eyes["value"] < 0.9
    assert of_visits["value"] == pytest.approx(0.95, abs=0.025)


def test_a_grade_that_the_labels_lack_can_still_be_given():
    sample, others = simulate(150, 0), simulate(1000, 1)
    fit = fitted(sample.take(np.flatnonzero(sample.truth < 4)))
    assert fit.method != fitting.UNCHANGED and (others.under(fit).grades == 4).any()


def test_no_patient_is_on_both_sides_of_a_fold():
    sample = simulate(100, 0)
    parts = list(fitting.folds(sample))
    assert sorted(np.concatenate([held for _, held in parts])) == list(range(100))
    assert not any(set(sample.patients[a]) & set(sample.patients[b]) for a, b in parts)


def test_shuffled_labels_are_refused():
    sample = simulate(100, 0)
    for seed in range(20):
        shuffled = sample._replace(truth=np.random.default_rng(seed).permutation(sample.truth))
        with pytest.raises(drjax.DrjaxError, match="no better than chance"):
            assessment.require_enough(shuffled, 0.9)


def test_a_threshold_adds_referrals_and_takes_none_away():
    moderate, doubtful = np.array([[0.4, 0, 0.6, 0, 0]]), np.array([[0.7, 0, 0.3, 0, 0]])
    stored = {"rule": "median", "threshold": 0.8, "threshold_decides": True}
    assert Decision.from_json(stored).refers(moderate)
    assert Decision("median", 0.2).refers(doubtful) and not Decision("median", 0.4).refers(doubtful)


def test_a_calibrated_grader_keeps_the_digest_by_which_a_service_knows_it():
    inner = types.SimpleNamespace(metadata=engine.ModelMetadata("a", 8), runtime="")
    calibration = calibrated.Calibration(PRESENT, 2.0, [0.5] * 5, image_size=8, digest="b")
    as_released = (
        "['a', Calibration(scale=2.0, biases=[0.5, 0.5, 0.5, 0.5, 0.5], decision=Decision(rule="
        "'median', threshold=0.5, lesion_level=0.5, cuts=(), anchor=None, shift=0.0), origin={}, "
        "image_size=8, digest='b')]"
    )
    digest = calibrated.CalibratedEngine(inner, calibration).metadata.digest
    assert digest == hashlib.sha256(as_released.encode()).hexdigest()


def write_tables(folder, sample):
    names = [
        f"{number // 2}_{('left', 'right')[number % 2]}.jpg" for number in range(len(sample.truth))
    ]
    table = pd.DataFrame(special.softmax(sample.logits, 1).round(4), columns=PROBABILITIES)
    table.assign(image=names, grade=sample.grades).to_csv(folder / "vendor.csv", index=False)
    pd.DataFrame({"image": names, "grade": sample.truth}).to_csv(folder / "labels.csv", index=False)
    return [
        "calibrate",
        f"{folder}/vendor.csv",
        f"--labels={folder}/labels.csv",
        f"--out={folder}/site",
    ]


def test_a_table_of_probabilities_is_calibrated_and_regraded(tmp_path, capsys, refusal):
    sample, others = simulate(120, 0), simulate(1000, 1)
    command = write_tables(tmp_path, sample)
    assert main.main(command) == 0
    said = capsys.readouterr().out
    assert "shows a gain" in said and "more visits would give" in said and "60 patients" in said
    scores = json.loads((tmp_path / "site/metrics.json").read_text())["calibration"]
    assert scores["before"]["qwk"]["value"] == pytest.approx(qwk(sample.truth, sample.grades))
    assert "exists" in refusal(*command)
    write_tables(tmp_path, others)
    again = [
        "predict",
        f"{tmp_path}/vendor.csv",
        f"--model={tmp_path}/site",
        f"--out={tmp_path}/g.csv",
    ]
    assert main.main(again) == 0
    table = pd.read_csv(tmp_path / "g.csv")
    assert qwk(others.truth, table["grade"]) > qwk(others.truth, others.grades) + 0.05
    assert "outcome" not in table and table["refer"][others.truth >= 2].mean() > 0.8


@pytest.mark.parametrize(
    ("kept", "flags", "message"),
    [
        (lambda truth: np.arange(len(truth)) < 24, [], "needs 30"),
        (lambda truth: (truth < 2) | (np.cumsum(truth >= 2) < 6), [], "5 labels are referable"),
        (lambda truth: truth >= 2, [], "are grade 0 or 1"),
        (lambda truth: truth >= 0, ["--sensitivity=0.99"], "needs 99"),
        (lambda truth: truth >= 0, ["--sensitivity=90"], "such as 0.9"),
    ],
)
def test_too_few_labels_give_a_message_and_no_model(tmp_path, refusal, kept, flags, message):
    sample = simulate(120, 0)
    command = write_tables(tmp_path, sample.take(np.flatnonzero(kept(sample.truth))))
    assert message in refusal(*command, *flags) and not (tmp_path / "site").exists()


@pytest.fixture(scope="module")
def too_mild(tmp_path_factory, small):
    """A model that has learnt to read phantoms, and then sees too little disease in them."""
    folder = tmp_path_factory.mktemp("too_mild")
    longer = {"train.num_steps": 300, "train.validate_every_epochs": 40}
    longer |= {"train.log_every_steps": 100, "train.checkpoint_every_steps": 300}
    drjax.run("configs/dgadr.py", workdir=folder / "run", overrides=small | longer)
    grader = storage.load(folder / "run")
    head = grader.variables["params"]["head"]
    head.update(kernel=head["kernel"] / 2, bias=head["bias"] / 2 - np.arange(5, dtype="float32"))
    storage.save(dataclasses.replace(grader, decision=Decision("median")), folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """New phantoms with the grades that they were drawn with: `labelled` ones, and `later` ones."""
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(7)
    labels = pd.DataFrame({"grade": np.arange(100) % 5})
    labels["image"] = [f"{number}.jpg" for number in labels.index]
    for name in "labelled", "later":
        (folder / name).mkdir()
        for grade, image in labels.to_numpy():
            pixels = phantom.draw(random, grade, phantom.CAMERAS["amber"], right=False)
            Image.fromarray(pixels).save(folder / name / image, quality=92)
    labels.to_csv(folder / "labels.csv", index=False)
    return folder


def calibrate(site, model, out, *flags):
    given = f"{site}/labelled", f"--labels={site}/labels.csv", f"--model={model}"
    assert main.main(["calibrate", *given, f"--out={out}", *flags]) == 0


def true_scores(table):
    truth = table["image"].str.extract(r"(\d+)\.jpg$")[0].astype(int) % 5
    is_referred = table["outcome"] == "refer"
    kappa = qwk(truth, table["grade"].astype(int))
    return kappa, is_referred[truth >= 2].mean(), 1 - is_referred[truth < 2].mean()


def require_mended(before, after):
    old_qwk, old_sensitivity, _ = true_scores(before)
    new_qwk, sensitivity, specificity = true_scores(after)
    assert old_sensitivity < 0.7 and new_qwk > old_qwk + 0.2
    assert sensitivity >= 0.9 and specificity > 0.5


@pytest.mark.slow
def test_a_calibrated_model_is_an_ordinary_one(site, too_mild, tmp_path, capsys):
    calibrate(site, too_mild, calibrated_model := tmp_path / "site")
    before = drjax.load(too_mild).predict(site / "later").dropna(subset="grade")
    capsys.readouterr()
    after = drjax.load(calibrated_model).predict(site / "later").dropna(subset="grade")
    assert "Drift" not in capsys.readouterr().out
    require_mended(before, after)
    seen = [len(provenance.of_model(model, {}).digests) for model in (too_mild, calibrated_model)]
    assert seen[1] > seen[0]
    assert storage.load(calibrated_model).origin["domains"] == ["amber", "dusk", "pale"]
    for number in range(35):
        shutil.copy(site / "later/4.jpg", tmp_path / f"{number}.jpg")
    drjax.load(calibrated_model).predict(tmp_path)
    assert "drjax calibrate PHOTOS --out" in capsys.readouterr().out


@pytest.mark.slow
def test_an_exported_file_gets_the_last_layer_that_its_model_gets(site, too_mild, tmp_path):
    assert main.main(["export", str(too_mild), f"--out={tmp_path}/m.onnx"]) == 0
    calibrate(site, too_mild, tmp_path / "a")
    calibrate(site, tmp_path / "m.onnx", tmp_path / "b")
    ours, theirs = (drjax.load(tmp_path / name).predict(site / "later") for name in "ab")
    assert calibrated.load(tmp_path / "b").kernel
    assert np.nanmean(np.abs(ours[PROBABILITIES] - theirs[PROBABILITIES])) < 0.01


@pytest.mark.slow
def test_many_labels_retrain_the_pooling(site, small, tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "MIN_LABELS", 90)
    monkeypatch.setattr(pooling, "_NUM_EPOCHS", 100)
    monkeypatch.setattr(fitting, "choose", lambda sample, tried: len(tried) - 1)
    longer = {
        "train.num_steps": 300,
        "train.validate_every_epochs": 40,
        "train.log_every_steps": 100,
    }
    changes = {"network.pooling": "attention", "train.checkpoint_every_steps": 300}
    drjax.run("configs/dgadr.py", workdir=tmp_path / "run", overrides=small | longer | changes)
    grader = storage.load(tmp_path / "run")
    head = grader.variables["params"]["head"]
    head.update(kernel=head["kernel"] / 2, bias=head["bias"] / 2 - np.arange(5, dtype="float32"))
    storage.save(dataclasses.replace(grader, decision=Decision("median")), tmp_path / "model")
    calibrate(site, tmp_path / "model", tmp_path / "site")
    before, after = (
        drjax.load(tmp_path / name).predict(site / "later").dropna(subset="grade")
        for name in ("model", "site")
    )
    require_mended(before, after)
    old, new = (storage.load(tmp_path / name).variables["params"] for name in ("model", "site"))
    is_same = {
        name: jax.tree.all(jax.tree.map(np.array_equal, old[name], new[name])) for name in old
    }
    assert is_same == {"backbone": True, "attention": False, "head": False}


@pytest.mark.slow
def test_a_function_is_calibrated_and_must_stay_the_same(site, too_mild, tmp_path, refusal):
    code = tmp_path / "vendor.py"
    code.write_text(
        "from pathlib import Path\nfrom drjax.graders import storage\n"
        f"grade = storage.load(Path({str(too_mild)!r})).grade_all\n"
    )
    calibrate(site, f"{code}:grade", tmp_path / "site", "--image-size=37")
    command = ["predict", f"{site}/later", f"--model={tmp_path}/site", f"--out={tmp_path}/g.csv"]
    assert "--grader" in refusal(*command)
    assert main.main([*command, f"--grader={code}:grade"]) == 0
    before = drjax.load(too_mild).predict(site / "later").dropna(subset="grade")
    require_mended(before, pd.read_csv(tmp_path / "g.csv").dropna(subset="grade"))
    code.write_text(code.read_text() + "# Edited\n")
    assert "calibrate again" in refusal(*command, f"--grader={code}:grade")


def test_drift_is_told_for_each_sign_and_not_for_sampling():
    random = np.random.default_rng(0)

    def batch(count, shift=0.0, referred=0.3):
        projections = random.normal(shift, 1, (count, drift.PROJECTION_SIZE))
        return drift.summarize(projections, referred)

    known = [batch(100, shift=3), batch(100)]
    assert not any(drift.warning(known, batch(count)) for count in [30, 200] * 10)
    assert "look different" in drift.warning(known, batch(200, shift=0.7))
    assert "60% are referred" in drift.warning(known, batch(200, referred=0.6))
    assert not drift.warning([], batch(200, shift=9))
