"""A run's labels of macular oedema and of lesions, and how its outputs for them do."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy import special
from sklearn import metrics

from drjax import errors, records
from drjax.config import keys
from drjax.data import lesion_masks, loader, provenance, splits
from drjax.data.images import duplicates
from drjax.data.labels import ratings
from drjax.graders import frozen_maps, model
from drjax.methods import findings
from drjax.models import classifier
from drjax.runtime import console, files, mesh
from drjax.tasks import inputs

IN_MASK_TEST = "copy of a photograph that tests the lesions"
MIN_EXAMPLES = 10
_GRADED_PER_MASKED = 8  # In a step
_FLAGGED_HEALTHY_SHARE, _LOWEST_THRESHOLD = 0.05, 0.1


class Labels(NamedTuple):
    outputs: classifier.Findings = classifier.GRADE_ONLY
    oedema: pd.Series | None = None  # 1, 0 or NaN, for each row of the sources
    train_masks: np.ndarray | None = None  # As `Batch.masked`
    test_masks: np.ndarray | None = None
    seen: provenance.Seen = provenance.Seen()  # The photographs of `train_masks`


NONE = Labels()


def read(settings: ConfigDict, prepared: inputs.Inputs, size: int) -> tuple[Labels, inputs.Inputs]:
    """Returns the labels, and the inputs as these change them."""
    labels = NONE
    if settings.lesions:
        masked = lesion_masks.read(files.local(settings.lesions), size)
        is_trained, prepared = _keep_apart(masked, prepared)
        labels = Labels(
            classifier.Findings(lesions=masked.lesions),
            train_masks=masked.pixels[is_trained],
            test_masks=masked.pixels[masked.is_test],
            seen=provenance.of_fingerprints(masked.fingerprints[is_trained]),
        )
    if settings.oedema:
        oedema = _oedema(settings.oedema, prepared.sources)
        labels = labels._replace(outputs=labels.outputs._replace(oedema=True), oedema=oedema)
    return labels, prepared


def with_oedema(labels: Labels, prepared: inputs.Inputs) -> loader.Examples:
    """Returns the training examples. One of grade 0 that has no label has no oedema."""
    train = prepared.train
    if labels.oedema is None:
        return train
    known = labels.oedema.groupby(prepared.sources["row"]).max().reindex(train.rows).to_numpy()
    return train._replace(oedema=np.where(np.isnan(known), -1 * (train.grades > 0), known))


def with_masks(
    batches: loader.Batches,
    labels: Labels,
    batch_size: int,
    seed: int,
    maps: frozen_maps.FrozenMaps | None = None,
) -> loader.Batches:
    """Adds a few photographs with masks to each batch."""
    if labels.train_masks is None:
        return batches
    count = mesh.round_up(max(1, batch_size // _GRADED_PER_MASKED))
    rows = np.arange(len(labels.train_masks))
    examples = loader.Examples(labels.train_masks, rows, 0 * rows, 0 * rows)

    def joined(start: int, stop: int) -> Iterator[records.Batch]:
        of_crops = (lambda masked, *_: maps(masked[..., :3])) if maps else None
        masked = loader.batches([examples], count, seed, start, stop, of_crops)
        for batch, other in zip(batches(start, stop), masked, strict=True):
            yield batch._replace(masked=other.image, masked_maps=other.maps)

    return joined


def lesion_threshold(lesions: np.ndarray, grades: np.ndarray) -> float:
    """Returns the probability from which a lesion is drawn: what few healthy eyes reach."""
    peaks = special.expit(lesions[grades == 0].max((1, 2, 3)))
    if len(peaks) < MIN_EXAMPLES:
        return 0.5
    return max(_LOWEST_THRESHOLD, float(np.quantile(peaks, 1 - _FLAGGED_HEALTHY_SHARE)))


def score_oedema(logits: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Scores the validation photographs. Those without a label have NaN as their `truth`."""
    logits, truth = logits[~np.isnan(truth)], truth[~np.isnan(truth)]
    auc = float(metrics.roc_auc_score(truth, logits)) if len(set(truth)) == 2 else None
    return {"auc": auc, "count": len(truth)}


def score_lesions(grader: model.Grader, masked: np.ndarray) -> dict[str, Any]:
    """Returns each lesion's average precision over the cells of the test photographs."""
    kinds, precisions = grader.spec.findings.lesions, {}
    if len(masked):
        logits = grader.measure(masked[..., :3]).lesions
        masks = findings.unpack(masked, len(kinds)) / 255
        truth = np.asarray(findings.in_cells(masks, logits.shape[1])).reshape(-1, len(kinds))
        for kind, has, scores in zip(kinds, truth.T, logits.reshape(truth.shape).T, strict=True):
            if has.any():
                precisions[kind] = float(metrics.average_precision_score(has, scores))
    return {"aupr": precisions, "count": len(masked)}


def _oedema(listed: str, sources: pd.DataFrame) -> pd.Series:
    paths = [Path(name) for name in keys.between_commas(listed)]
    values, notes = ratings.has_oedema(paths, list(sources["domain"] + "/" + sources["image"]))
    trained = values[sources["split"] == splits.TRAIN]
    without, having = (int(np.sum(trained == label)) for label in (0, 1))
    errors.require(
        min(without, having) >= MIN_EXAMPLES,
        f"findings.oedema gives {having} training photographs oedema and {without} none; at least "
        f"{MIN_EXAMPLES} of each are needed",
    )
    console.say(" ".join([*notes, f"{having} training photographs have it, and {without} do not."]))
    return pd.Series(values, sources.index)


def _keep_apart(
    masked: lesion_masks.Masked, prepared: inputs.Inputs
) -> tuple[np.ndarray, inputs.Inputs]:
    """Returns which masks to train on, and the inputs without copies of the test photographs.

    A mask's photograph is not trained on if a copy of it is held out, for whatever purpose.
    """
    sources, count = prepared.sources, len(masked.pixels)
    known = pd.concat([sources, prepared.targets], keys=["source", "target"])
    known = known[known["row"] >= 0]
    theirs = np.frombuffer(b"".join(known["fingerprint"]), np.uint8).reshape(len(known), -1)
    fingerprints = np.concatenate([masked.fingerprints, theirs])
    groups = duplicates.groups(fingerprints, np.arange(len(fingerprints)))
    own, others = groups[:count], pd.Series(groups[count:], known.index)
    tested = own[masked.is_test & (own >= 0)]
    is_held = (known["split"] == splits.VALIDATION) | known.index.isin(["target"], level=0)
    is_trained = ~masked.is_test & ~np.isin(own, [*others[is_held & (others >= 0)], *tested])
    errors.require(
        is_trained.any(),
        "every photograph of findings.lesions is in its test part, or a copy of a validation or "
        "target photograph; add others, or unset it",
    )
    is_test_copy = others["source"].isin(tested).reindex(sources.index, fill_value=False)
    leaves = is_test_copy & (sources["split"] == splits.TRAIN)
    sources = sources.assign(
        status=sources["status"].mask(leaves, IN_MASK_TEST), split=sources["split"].mask(leaves, "")
    )
    stays = ~np.isin(prepared.train.rows, sources["row"][leaves])
    pixels, rows, grades, domains, *_ = prepared.train
    note = (
        f"Lesions: {is_trained.sum()} photographs with masks to train on and "
        f"{masked.is_test.sum()} to test on. Left out: {(~masked.is_test & ~is_trained).sum()} "
        f"with masks that are held out elsewhere, and {leaves.sum()} graded copies of test ones."
    )
    console.say(note)
    train = loader.Examples(pixels, rows[stays], grades[stays], domains[stays])
    return is_trained, prepared._replace(
        sources=sources, train=train, notes=[*prepared.notes, note]
    )
