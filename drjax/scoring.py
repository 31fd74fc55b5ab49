"""Joins saved predictions to held-out grades. No other module reads a target's grades."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drjax import bootstrap, comparison, errors, metrics, records, screening
from drjax.data import columns, domains, grades, labels, manifest, names, tables

FORMAT_VERSION = 1  # Of metrics.json
UNADAPTED = "unadapted_"  # The prefix of the grader's own columns in a stream's predictions
_FLAGS = dict.fromkeys(["1", "yes", "true"], True) | dict.fromkeys(["0", "no", "false"], False)


def hold_out(domain: manifest.Domain, named: columns.Named) -> manifest.Listing:
    """A target's photographs without their grades. A faulty label file is refused here."""
    listing = domains.read(domain, named)
    return listing._replace(rows=listing.rows.assign(grade=grades.BLANK))


def check_columns(domain: manifest.Domain, named: columns.Named) -> None:
    """Refuses a heading that the user named and the labels lack."""
    if named and domain.folder.is_dir():
        columns.check_used(named, domains.read(domain, named).headings)
    elif named:
        columns.check_used(named, labels.require(domain.folder, named).headings)


def score(
    predictions: Path, domain: manifest.Domain, named: columns.Named, unadapted: Path | None = None
) -> dict[str, Any]:
    """Scores a table of grades against one domain's labels, counting what could not be scored.

    In place of its folder, the domain may have a label file alone. Unadapted grades, from their
    own table or the same one, are compared on the photographs that have both.
    """
    predicted, before = _read_pair(predictions, unadapted, domain.name)
    truth, warnings = _read_truth(domain, named)
    partners = _match(list(truth["image"]), list(predicted["image"]))
    errors.require(
        partners,
        f"no image in {predictions} is listed in {domain.folder} (compare "
        f"{predicted['image'].iloc[0]} with {truth['image'].iloc[0]}); give the labels of the same "
        "photographs",
    )
    true_grades = truth["grade"].to_numpy()[list(partners)]
    joined = predicted.iloc[list(partners.values())]
    labelled = true_grades >= 0
    graded = joined["grade"].to_numpy() >= 0
    used = labelled & graded
    one_sided = {}
    if before is not None:
        before = before.iloc[list(partners.values())]
        had_grade = before["grade"].to_numpy() >= 0
        one_sided = {
            "graded only without adaptation": int(np.sum(labelled & ~graded & had_grade)),
            "graded only with adaptation": int(np.sum(used & ~had_grade)),
        }
        graded, used = graded | had_grade, used & had_grade
    scores = _score(true_grades[used], joined[used], predictions)
    scores |= screening.score(_screened(truth.iloc[list(partners)], joined, predictions)[labelled])
    if before is not None:
        scores["unadapted"] = _score(true_grades[used], before[used], unadapted or predictions)
        pair = (table["grade"].to_numpy()[used] for table in (joined, before))
        patients = truth["patient"].to_numpy()[list(partners)][used]
        scores["difference"] = comparison.paired(
            true_grades[used], next(pair), next(pair), patients
        )
    left_out = {
        **one_sided,
        "not graded": int(np.sum(labelled & ~graded)),
        "without a label": len(predicted) - int(labelled.sum()),
        "labelled but absent from the predictions": int(
            np.sum(truth["grade"] >= 0) - labelled.sum()
        ),
    }
    scores["left_out"] = {reason: count for reason, count in left_out.items() if count}
    scores["notes"] += [f"Left out: {n} {reason}." for reason, n in scores["left_out"].items()]
    scores["notes"] += [f"Labels: {warning}." for warning in warnings]
    return scores


def join(
    predictions: Path, domain: manifest.Domain, named: columns.Named
) -> tuple[np.ndarray, bootstrap.Graded]:
    """The grades of a run that has been scored, beside the labels and in their order.

    The first result names each photograph as the predictions do.
    """
    predicted = _read_predictions(predictions, domain.name)
    truth, _ = _read_truth(domain, named)
    truth = truth[truth["grade"] >= 0]
    partners = _match(list(truth["image"]), list(predicted["image"]))
    rows = predicted.reset_index(drop=True).reindex([partners.get(n) for n in range(len(truth))])
    found = rows["grade"].fillna(grades.BLANK).to_numpy(int)
    probabilities = np.zeros((len(rows), records.NUM_GRADES))
    probabilities[found >= 0] = _probabilities(rows[found >= 0], predictions)
    labels = truth["grade"].to_numpy(int), truth["patient"].to_numpy()
    return rows["image"].to_numpy(), bootstrap.Graded(*labels, found, probabilities)


def changes(predictions: Path, unadapted: Path | None, domain: str) -> dict[str, Any] | None:
    """How adaptation moved the grades, if there are unadapted ones. It needs no labels."""
    predicted, before = _read_pair(predictions, unadapted, domain)
    if before is None:
        return None
    new, old = predicted["grade"].to_numpy(), before["grade"].to_numpy()
    found = comparison.changes(new[(new >= 0) & (old >= 0)], old[(new >= 0) & (old >= 0)])
    if lost := np.sum((new < 0) & (old >= 0)):
        found["warnings"].append(f"{lost} photographs have a grade only without adaptation.")
    return found


def _score(truth: np.ndarray, table: pd.DataFrame, path: Path) -> dict[str, Any]:
    return metrics.score(truth, table["grade"].to_numpy(), _probabilities(table, path))


def _screened(truth: pd.DataFrame, table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Without a `refer` column, a referable grade is a referral."""
    given = table["grade"].to_numpy(int)
    graded, refer, confidence = (
        given >= 0,
        given >= records.REFERABLE_GRADE,
        np.full(len(given), np.nan),
    )
    if "refer" in table:
        flags = (
            table["refer"][graded].str.lower().str.replace(r"[.,]0*$", "", regex=True).map(_FLAGS)
        )
        for place in flags.index[flags.isna()]:
            raise errors.DrjaxError(f"{path}, {place}: refer must be 1 or 0, or yes or no")
        refer[graded] = flags.to_numpy(bool)
    if (probabilities := _probabilities(table[graded], path)) is not None:
        confidence[graded] = probabilities[np.arange(graded.sum()), given[graded]]
    rows = truth[["patient", "eye"]].assign(truth=truth["grade"])
    return rows.assign(grade=given, refer=refer, confidence=confidence).reset_index(drop=True)


def _read_pair(
    predictions: Path, unadapted: Path | None, domain: str
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The grades and any unadapted ones, row by row. What one table lacks is not graded there."""
    table = _read_predictions(predictions, domain)
    if unadapted is None:
        prefix = tables.heading(UNADAPTED)
        own = table.filter(regex=f"^{prefix}").rename(columns=lambda x: x.removeprefix(prefix))
        if "grade" not in own:
            return table, None
        return table, own.assign(grade=grades.parse_column(own["grade"], predictions))
    other = _read_predictions(unadapted, domain)
    partners = _match(list(other["image"]), list(table["image"]))
    errors.require(
        partners,
        f"no image in {predictions} is in {unadapted} (compare {table['image'].iloc[0]} with "
        f"{other['image'].iloc[0]}); give the grades of the same photographs",
    )
    absent = other[~np.isin(np.arange(len(other)), list(partners))]
    places = [*(table.index[row] for row in partners.values()), *(f"{x} " for x in absent.index)]
    before = pd.concat([other.iloc[list(partners)], absent]).set_axis(places)
    table = pd.concat([table, before[["image"]].iloc[len(partners) :]])
    after, before = (
        x.fillna({"grade": grades.BLANK}).fillna("").astype({"grade": int})
        for x in (table, before.reindex(table.index))
    )
    return after, before


def _read_truth(
    domain: manifest.Domain, named: columns.Named
) -> tuple[pd.DataFrame, Sequence[str]]:
    if domain.folder.is_dir():
        listing = domains.read(domain, named)
        errors.require(listing.is_labelled, f"{domain.folder} has no labels; name a label file")
        return listing.rows, listing.notes
    rows, notes = labels.merge(labels.require(domain.folder, named).rows)
    return domains.describe(rows.assign(source=None, published="")), [
        *notes,
        *grades.doubts(rows["grade"]),
    ]


def _read_predictions(path: Path, domain: str) -> pd.DataFrame:
    def is_header(header: list[str]) -> bool:
        return all(columns.matches(header, role, {}) for role in ("image", "grade"))

    sheets = tables.read(path, is_header)
    errors.require(sheets, f"{path} has no header row with image and grade; name the columns so")
    errors.require(len(sheets) == 1, f"{path} has {len(sheets)} sheets of grades; keep one")
    (sheet,) = sheets
    found = columns.find(list(sheet), {}, path)
    own = [tables.heading(UNADAPTED + name) for name in ("grade", *records.PROBABILITY_COLUMNS)]
    extra = [
        name for name in ("domain", "refer", *records.PROBABILITY_COLUMNS, *own) if name in sheet
    ]
    errors.require(sheet[extra].shape[1] == len(extra), f"{path} repeats a heading; remove one")
    table = sheet[extra].assign(
        image=labels.image_names(sheet[found["image"]], path),
        grade=grades.parse_column(sheet[found["grade"]], path),
    )
    errors.require(len(table), f"{path} has no rows; run drjax predict first")
    if "domain" in table and len(covered := sorted(set(table["domain"]))) > 1:
        errors.require(
            domain in covered,
            f"{path} covers {', '.join(covered)}; give labels in a folder named for one of them",
        )
        table = table[table["domain"] == domain]
    table = table.drop_duplicates(["image", "grade"])
    for place, image in table["image"][table["image"].duplicated()].items():
        raise errors.DrjaxError(f"{path}, {place}: {image} has two grades; keep one")
    return table


def _probabilities(table: pd.DataFrame, path: Path) -> np.ndarray | None:
    cells = table.reindex(columns=records.PROBABILITY_COLUMNS, fill_value="")
    if (cells == "").all(axis=None):
        return None
    numbers = cells.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(float)
    sound = (values >= 0).all(1) & (np.abs(values.sum(1) - 1) < 0.03)
    for place in table.index[~sound]:
        raise errors.DrjaxError(f"{path}, {place}: p0 to p4 must be fractions that sum to 1")
    return values


def _match(labelled: Sequence[str], predicted: Sequence[str]) -> dict[int, int]:
    """Maps label rows to prediction rows, one to one."""
    equal = set(labelled) & set(predicted)
    partners = {}
    remedy = "give paths with the folders that tell them apart, or the domain's folder as --labels"
    for row, fits in enumerate(names.candidates(labelled, predicted)):
        if labelled[row] not in equal:
            fits = [other for other in fits if predicted[other] not in equal]
        errors.require(
            len(fits) < 2, f"{labelled[row]} matches {len(fits)} images in the grades; {remedy}"
        )
        if fits:
            partners[row] = fits[0]
    for row, count in collections.Counter(partners.values()).most_common(1):
        errors.require(
            count == 1, f"{predicted[row]} matches {count} images in the labels; {remedy}"
        )
    return partners
