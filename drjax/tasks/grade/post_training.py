"""Makes a trained network ready for screening, from the sources alone."""

import collections
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy import special
from sklearn.metrics import roc_auc_score

from drjax import errors, records
from drjax.calibration import checks
from drjax.config import keys
from drjax.data import splits
from drjax.data.labels import ratings
from drjax.evaluation import metrics
from drjax.graders import int8, model, unusual
from drjax.models import vit
from drjax.report import text
from drjax.runtime import console, mesh
from drjax.screening import anchoring, drift, engine, examination, results
from drjax.screening.decision import Decision, risk
from drjax.tasks import inputs
from drjax.tasks.grade import finding_labels

MIN_EXAMPLES = 10  # Of each kind that a fit tells apart
# The fundus check where none is stated. It lets other cameras pass, and a few other pictures too.
_USUAL_MARGIN, _USUAL_DIRECTIONS, _USUAL_PHOTOGRAPHS = 1.3, 4, 1000
_MIN_HEALTHY, _MAX_HEALTHY = 10, 100  # Photographs of a camera, for the bank of `unusual`


def plan(settings: ConfigDict, prepared: inputs.Inputs) -> pd.DataFrame:
    """Returns the sources' photographs in use, with their `poor` ratings, if every fit can run."""
    rows = prepared.sources[prepared.sources["split"].isin([splits.TRAIN, splits.VALIDATION])]
    errors.require(
        not settings.calibrate or len(prepared.validation.rows) >= MIN_EXAMPLES,
        f"screening.calibrate needs {MIN_EXAMPLES} validation photographs; raise "
        "data.validation_fraction",
    )
    paths = [Path(name) for name in keys.between_commas(settings.quality_labels)]
    rows = rows.assign(poor=ratings.is_poor(paths, list(rows["domain"] + "/" + rows["image"])))
    poor, good = (
        (rows["poor"][rows["split"] == splits.TRAIN] == rating).sum() for rating in (1, 0)
    )
    errors.require(
        not paths or min(poor, good) >= MIN_EXAMPLES,
        f"screening.quality_labels rate {good} training photographs good and {poor} poor; at least "
        f"{MIN_EXAMPLES} of each are needed",
    )
    if settings.unusual_share:
        _healthy_by_camera(rows)  # It refuses too few.
    return rows


def require_fit(settings: ConfigDict, spec: model.Spec) -> None:
    errors.require(
        not settings.eight_bits or isinstance(spec.architecture, vit.Architecture),
        "screening.eight_bits is for a transformer, and this backbone is none; unset it",
    )
    errors.require(
        not (settings.eight_bits and settings.openvino),
        "screening.eight_bits and screening.openvino name two engines; unset one of them",
    )


def has_checks(settings: ConfigDict) -> bool:
    """Stated checks are fitted to all training photographs, which must then be graded too."""
    return bool(settings.fundus_margin or settings.quality_labels)


def calibrate(
    grader: model.Grader,
    settings: ConfigDict,
    rows: pd.DataFrame,
    pixels: np.ndarray,
    labels: finding_labels.Labels,
) -> model.Grader:
    """Adds the temperature, the referral threshold and the checks, and records how they did."""
    if settings.eight_bits:
        grader = int8.of(grader)
    kinds = examination.kinds_among(pixels, list(rows["row"]))
    all_rows = rows
    if not has_checks(settings):
        trained = rows.index[rows["split"] == splits.TRAIN].to_series()
        count = _USUAL_PHOTOGRAPHS if settings.fundus_check else 0
        rows = rows.drop(trained.sample(frac=1, random_state=0).iloc[count:])
    facts: dict[str, Any] = {"temperature": None, "referral": None, "quality": None, "kinds": kinds}
    variables, decision = mesh.get(grader.variables), Decision(settings.rule)
    offsets = np.array(keys.between_commas(settings.grade_offsets), np.float32)
    summaries = []
    if len(rows):
        crops = [pixels[row] for row in rows["row"]]
        logits, features, _, oedema, lesions, _ = grader.measure(
            console.progress(crops, "Checking", len(crops), "photograph")
        )
        held = (rows["split"] == splits.VALIDATION).to_numpy()
        logits, grades = logits[held], rows["grade"].to_numpy(int)[held]
        if settings.calibrate:
            facts["temperature"] = divisor = checks.temperature(logits, grades)
            head = {name: values / divisor for name, values in variables["params"]["head"].items()}
            variables["params"]["head"], logits = head, logits / divisor
        domains, logits = rows["domain"].to_numpy()[held], logits + offsets
        probabilities, wanted = special.softmax(logits, 1), settings.sensitivity
        decision = decision._replace(anchor=_anchor(probabilities, domains, decision))
        decision, facts["referral"] = _referral(decision, probabilities, grades, wanted)
        if held.any():
            scores = metrics.score(grades, decision.grades(probabilities), probabilities)
            facts["validation"] = {name: scores[name] for name in (*metrics.TITLES, "count")}
        if labels.oedema is not None:
            truth = labels.oedema[rows.index].to_numpy()
            facts["oedema"] = finding_labels.score_oedema(oedema[held], truth[held])
        if lesions is not None:
            threshold = finding_labels.lesion_threshold(lesions[held], grades)
            decision = decision._replace(lesion_level=threshold)
        fitted = variables.setdefault(model.CHECKS, {})  # A fine-tuned model may have kept some.
        if settings.fundus_check:
            margin = settings.fundus_margin or _USUAL_MARGIN
            num_directions = settings.fundus_directions or _USUAL_DIRECTIONS
            fitted[engine.FUNDUS] = checks.fundus_check(features[~held], margin, num_directions)
        if settings.quality_labels:
            fitted[engine.QUALITY], facts["quality"] = _quality(features, rows["poor"], held)
        found = None if oedema is None else oedema[held]
        measures = model.Measures(logits, features[held], None, found, None)
        outputs = mesh.get(model.outputs_from(variables, measures))
        metadata = dataclasses.replace(grader, variables=variables, decision=decision).metadata
        summaries = _summaries(metadata, outputs, list(domains))
    if offsets.any():
        head = variables["params"]["head"]
        variables["params"]["head"] = {**head, "bias": head["bias"] + offsets}
        facts["grade_offsets"] = offsets.tolist()
    if settings.unusual_share:
        bank = _unusual_check(grader, all_rows, pixels, settings.unusual_share)
        variables.setdefault(model.CHECKS, {})[engine.UNUSUAL] = bank
        facts["unusual_share"] = settings.unusual_share
    if settings.openvino:
        facts["openvino"] = True
    if labels.test_masks is not None:
        facts["lesions"] = finding_labels.score_lesions(grader, labels.test_masks)
    origin = {**grader.origin, "screening": facts}
    console.say(" ".join([*text.screening(origin), *text.findings(origin)]))
    return dataclasses.replace(
        grader, variables=variables, origin=origin, decision=decision, summaries=summaries
    )


def _anchor(probabilities: np.ndarray, domains: np.ndarray, decision: Decision) -> float | None:
    """Returns the mean of the sources' baselines, from their validation photographs."""
    by_domain = [probabilities[domains == name] for name in np.unique(domains)]
    baselines = [anchoring.baseline(own, decision) for own in by_domain]
    known = [baseline for baseline in baselines if baseline is not None]
    return float(np.mean(known)) if known else None


def _summaries(
    metadata: engine.ModelMetadata, outputs: model.Outputs, domains: list[str]
) -> list[drift.Summary]:
    """Summarizes each source's validation photographs, if they are enough."""
    by_domain = collections.defaultdict(list)
    for domain, answer in zip(domains, engine.answers_in(outputs, metadata), strict=True):
        by_domain[domain].append(results.decide(metadata, examination.Examined(records.OK), answer))
    summaries = (results.summarize(by_domain[name]) for name in sorted(by_domain))
    return [summary for summary in summaries if summary]


def _referral(
    decision: Decision, probabilities: np.ndarray, grades: np.ndarray, sensitivity: float
) -> tuple[Decision, dict[str, float] | None]:
    is_referable = grades >= records.REFERABLE_GRADE
    if min(is_referable.sum(), (~is_referable).sum()) < MIN_EXAMPLES:
        return decision, None
    risks, weights = risk(probabilities), np.ones(len(grades))
    threshold = checks.referral_threshold(risks, is_referable, weights, sensitivity)
    decision = decision._replace(threshold=threshold)
    refers = decision.refers(probabilities)
    return decision, {
        "wanted_sensitivity": sensitivity,
        "sensitivity": float(refers[is_referable].mean()),
        "specificity": float(1 - refers[~is_referable].mean()),
        "count": len(grades),
    }


def _quality(
    features: np.ndarray, is_poor: pd.Series, held: np.ndarray
) -> tuple[checks.Check, dict[str, Any]]:
    poor, rated = is_poor.to_numpy() == 1, is_poor.notna().to_numpy()
    check = checks.quality_check(features[rated & ~held], poor[rated & ~held])
    truth, scores = poor[rated & held], features[rated & held] @ check["kernel"]
    auc = float(roc_auc_score(truth, scores)) if len(set(truth)) == 2 else None
    return check, {"auc": auc, "count": len(truth)}


def _healthy_by_camera(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Samples each source's gradable, healthy photographs. A single source is cut in two."""
    healthy = rows[(rows["grade"] == 0) & (rows["poor"] != 1)]
    groups = [group for _, group in healthy.groupby("domain") if len(group) >= _MIN_HEALTHY]
    if len(groups) == 1:
        by_patient = groups[0].sort_values("patient", kind="stable")
        groups = [by_patient[: len(by_patient) // 2], by_patient[len(by_patient) // 2 :]]
    errors.require(
        groups and min(map(len, groups)) >= _MIN_HEALTHY,
        f"the output for unusual retinas needs {_MIN_HEALTHY} photographs of grade 0 from each "
        f"of two sources, or {2 * _MIN_HEALTHY} from one; add some",
    )
    return [group.sample(min(len(group), _MAX_HEALTHY), random_state=0) for group in groups]


def _unusual_check(
    grader: model.Grader, rows: pd.DataFrame, pixels: np.ndarray, share: float
) -> checks.Check:
    by_camera = []
    for sample in _healthy_by_camera(rows):
        crops = [pixels[row] for row in sample["row"]]
        shown = console.progress(crops, "Healthy patches", len(crops), "photograph")
        by_camera.append(np.concatenate([batch.cells for batch in grader.measure_by_batch(shown)]))
    return unusual.fit(by_camera, share)
