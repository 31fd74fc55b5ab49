import numpy as np
import pandas as pd
import pytest

from drjax.data import audit, domains, splits

NO_TARGET = np.array([-1])


def table(*rows):
    frame = pd.DataFrame(rows, columns=["domain", "patient", "grade", "copies", "published"])
    return frame.assign(image=frame.index.astype(str), status="ok", id_in_name="")


def outcome(result):
    return list(result["split"].where(result["status"] == "ok", result["status"]))


LEAKY = table(
    ("a", "1", 0, -1, "train"),
    ("a", "1", 0, -1, "validation"),  # The other eye
    ("a", "2", 1, 0, "validation"),
    ("a", "3", 1, 0, "train"),  # A copy under another patient
    ("a", "4", 2, 1, "train"),
    ("a", "5", 3, 1, "train"),  # A copy with another grade
    ("a", "6", 4, 2, "train"),  # Also in the target
    ("a", "7", 4, -1, "test"),
    ("b", "1", 1, 0, ""),  # A copy in another source
    ("b", "", 0, 2, ""),
)


def test_the_findings():
    assert audit.examine(LEAKY) == ({"a": 2}, {("a", "b"): 2}, 2, {"a": 1}, {"a": 1}, {"b": 1})


def test_photographs_without_a_patient_are_counted_where_their_domain_is_split():
    rows = table(*[("a", "", 0, -1, "")] * 10, ("a", "1", 0, -1, ""), ("b", "", 0, -1, ""))
    assert audit.without_patient(audit.apply(rows, NO_TARGET, 0.2, 0, keep=False)[0]) == {"a": 10}


def test_an_eye_whose_patient_was_left_blank_follows_its_fellow():
    rows = table(*[("a", f"{mark}{n}", 0, -1, "") for n in range(20) for mark in ("", "MRN")])
    rows["image"] = [f"{n}_{eye}.jpg" for n in range(20) for eye in ("left", "right")]
    rows = domains.describe(rows.assign(eye="", source=None))
    sides = audit.apply(rows, NO_TARGET, 0.5, 0, keep=False)[0]["split"].to_numpy()
    assert list(sides[::2]) == list(sides[1::2]) and len(set(sides)) == 2


def test_training_mends_every_leak():
    result, moved = audit.apply(LEAKY, np.array([2, -1]), 0.2, 0, keep=False)
    assert outcome(result) == [
        *("train", "train", "validation", "validation", audit.CONFLICT, audit.CONFLICT),
        *(audit.IN_TARGET, "train", "validation", audit.IN_TARGET),
    ]
    assert moved == 3


def test_published_splits_can_stay_untouched():
    result, _ = audit.apply(LEAKY, np.array([2]), 0.2, 0, keep=True)
    assert outcome(result) == [
        *LEAKY["published"][:7],
        audit.PUBLISHED_TEST,
        "validation",
        audit.IN_TARGET,
    ]


def test_no_validation_is_none_even_if_published():
    assert "validation" not in outcome(audit.apply(LEAKY, NO_TARGET, 0, 0, keep=False)[0])


@pytest.mark.parametrize("seed", range(10))
def test_nothing_lies_on_both_sides(seed):
    random = np.random.default_rng(seed)
    rows = table(
        *(
            (
                domain,
                str(random.integers(150)),
                random.integers(2),
                max(-1, random.integers(-400, 60)),
                published,
            )
            for domain, published in [("a", ""), ("b", "train"), ("b", "validation")] * 150
        )
    )
    result, moved = audit.apply(rows, np.arange(10), 0.3, seed, keep=False)
    used = result[result["split"] != ""]
    assert moved and 0.2 < np.mean(used["split"] == "validation") < 0.6
    assert not used["copies"].between(0, 9).any()
    assert used.groupby(["domain", "patient"])["split"].nunique().max() == 1
    assert (
        used[used["copies"] >= 0].groupby("copies")[["split", "grade"]].nunique().max().max() == 1
    )
    clean = rows[rows["domain"] == "a"].assign(copies=-1)
    held = audit.apply(clean, NO_TARGET, 0.3, seed, keep=False)[0]["split"] == "validation"
    assert list(held) == list(splits.validation_mask(clean, 0.3, seed))
