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
from drjax.config import keys
from drjax.data import splits
from drjax.data.labels import ratings
from drjax.evaluation import metrics
from drjax.graders import calibration, eight_bits, model
from drjax.models import vit
from drjax.report import text
from drjax.runtime import console, mesh
from drjax.screening import drift, engine, examination, results
from drjax.screening.decision import Decision, risk
from drjax.tasks import inputs
from drjax.tasks.grade import finding_labels, healthy_eyes

MIN_EXAMPLES = 10  # Of each kind that a fit tells apart
# The fundus check where none is stated. It lets other cameras pass, at the cost of a few strays.
_USUAL_MARGIN, _USUAL_DIRECTIONS, _USUAL_PHOTOGRAPHS = 1.3, 4, 1000


def plan(settings: ConfigDict, prepared: inputs.Inputs) -> pd.DataFrame:
    """The sources' photographs in use, with their `poor` ratings, if they will do for every fit."""
    rows = prepared.sources[prepared.sources["split"].isin([splits.TRAIN, splits.VALIDATION])]
    errors.require(
        not settings.calibrate or len(prepared.validation.rows) >= MIN_EXAMPLES,
        f"screening.calibrate needs {MIN_EXAMPLES} validation photographs; raise "
        "data.validation_fraction",
    )
    paths = [Path(name) for name in keys.between_commas(settings.quality_labels)]
    rows = rows.assign(poor=ratings.is_poor(paths, list(rows["domain"] + "/" + rows["image"])))
    poor, good = ((rows["poor"][rows["split"] == splits.TRAIN] == x).sum() for x in (1, 0))
    errors.require(
        not paths or min(poor, good) >= MIN_EXAMPLES,
        f"screening.quality_labels rate {good} training photographs good and {poor} poor; at least "
        f"{MIN_EXAMPLES} of each are needed",
    )
    if settings.unusual_share:
        healthy_eyes.cameras(rows)  # It refuses too few.
    return rows


def require_fit(settings: ConfigDict, spec: model.Spec) -> None:
    errors.require(
        not settings.eight_bits or isinstance(spec.architecture, vit.Architecture),
        "screening.eight_bits is for a transformer, and this backbone is none; unset it",
    )


def has_checks(settings: ConfigDict) -> bool:
    """Stated checks are fitted to all training photographs, which must then be graded too."""
    return bool(settings.fundus_margin or settings.quality_labels)


def finish(
    grader: model.Grader,
    settings: ConfigDict,
    rows: pd.DataFrame,
    pixels: np.ndarray,
    labels: finding_labels.Labels,
) -> model.Grader:
    """Adds the temperature, the referral threshold and the checks, and records how they did."""
    if settings.eight_bits:
        grader = eight_bits.of(grader)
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
            facts["temperature"] = divisor = calibration.temperature(logits, grades)
            head = {name: x / divisor for name, x in variables["params"]["head"].items()}
            variables["params"]["head"], logits = head, logits / divisor
        domains, logits = rows["domain"].to_numpy()[held], logits + offsets
        anchor = healthy_eyes.anchor(special.softmax(logits, 1), domains, decision)
        decision = decision._replace(anchor=anchor)
        decision, facts["referral"] = _referral(decision, logits, grades, settings.sensitivity)
        if held.any():
            facts["validation"] = _scores(decision, logits, grades)
        if labels.oedema is not None:
            truth = labels.oedema[rows.index].to_numpy()
            facts["oedema"] = finding_labels.score_oedema(oedema[held], truth[held])
        if lesions is not None:
            level = finding_labels.lesion_level(lesions[held], grades)
            decision = decision._replace(lesion_level=level)
        checks = dict(variables.get(model.CHECKS, {}))  # Any that a fine-tuned model has kept
        if settings.fundus_check:
            checks[engine.FUNDUS] = _fundus(features[~held], settings)
        if settings.quality_labels:
            checks[engine.QUALITY], facts["quality"] = _quality(features, rows["poor"], held)
        variables[model.CHECKS] = checks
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
        bank = healthy_eyes.unusual_check(grader, all_rows, pixels, settings.unusual_share)
        variables[model.CHECKS] = {**variables.get(model.CHECKS, {}), engine.UNUSUAL: bank}
        facts["unusual_share"] = settings.unusual_share
    if labels.test_masks is not None:
        facts["lesions"] = finding_labels.score_lesions(grader, labels.test_masks)
    origin = {**grader.origin, "screening": facts}
    console.say(" ".join([*text.screening(origin), *text.findings(origin)]))
    return dataclasses.replace(
        grader, variables=variables, origin=origin, decision=decision, summaries=summaries
    )


def _scores(decision: Decision, logits: np.ndarray, grades: np.ndarray) -> dict[str, Any]:
    probabilities = special.softmax(logits, 1)
    scores = metrics.score(grades, decision.grades(probabilities), probabilities)
    return {name: scores[name] for name in (*metrics.TITLES, "count")}


def _summaries(
    metadata: engine.ModelMetadata, outputs: model.Outputs, domains: list[str]
) -> list[drift.Summary]:
    """Of each source's validation photographs, if they are enough."""
    by_domain = collections.defaultdict(list)
    for domain, answer in zip(domains, engine.answers_in(outputs, metadata), strict=True):
        by_domain[domain].append(results.decide(metadata, examination.Examined(records.OK), answer))
    summaries = (results.summarize(by_domain[name]) for name in sorted(by_domain))
    return [summary for summary in summaries if summary]


def _referral(
    decision: Decision, logits: np.ndarray, grades: np.ndarray, sensitivity: float
) -> tuple[Decision, dict[str, float] | None]:
    is_referable = grades >= records.REFERABLE_GRADE
    if min(is_referable.sum(), (~is_referable).sum()) < MIN_EXAMPLES:
        return decision, None
    probabilities = special.softmax(logits, 1)
    risks = risk(probabilities)[is_referable]
    decision = decision._replace(threshold=calibration.threshold(risks, sensitivity))
    refers = decision.refers(probabilities)
    return decision, {
        "wanted_sensitivity": sensitivity,
        "sensitivity": float(refers[is_referable].mean()),
        "specificity": float(1 - refers[~is_referable].mean()),
        "count": len(grades),
    }


def _fundus(features: np.ndarray, settings: ConfigDict) -> calibration.Check:
    margin, num_directions = settings.fundus_margin, settings.fundus_directions
    if not margin:
        margin, num_directions = _USUAL_MARGIN, num_directions or _USUAL_DIRECTIONS
    if num_directions:
        return calibration.fundus_subspace_check(features, margin, num_directions)
    return calibration.fundus_check(features, margin)


def _quality(
    features: np.ndarray, is_poor: pd.Series, held: np.ndarray
) -> tuple[calibration.Check, dict[str, Any]]:
    poor, rated = is_poor.to_numpy() == 1, is_poor.notna().to_numpy()
    check = calibration.quality_check(features[rated & ~held], poor[rated & ~held])
    truth, scores = poor[rated & held], features[rated & held] @ check["kernel"]
    auc = float(roc_auc_score(truth, scores)) if len(set(truth)) == 2 else None
    return check, {"auc": auc, "count": len(truth)}
