"""Simulated screening programmes, whose readers see every referral and a share of the rest."""

import numpy as np
import pandas as pd
from scipy import special

from drjax import records

SHARES = [0.74, 0.16, 0.06, 0.025, 0.015]


def year(seed, count=2000, noise=0.65, shift=0.0):
    """Both eyes of `count` / 2 patients, who are alike in their disease and their pictures."""
    random = np.random.default_rng(seed)

    def of_both_eyes():
        return (0.8**0.5 * random.normal(size=count // 2)).repeat(2) + random.normal(
            0, 0.2**0.5, count
        )

    truth = np.searchsorted(np.cumsum(SHARES)[:-1], special.ndtr(of_both_eyes()))
    seen = truth + shift + noise * (of_both_eyes() + random.normal(size=count)) / 2**0.5
    # It takes all grades for equally common, as a grader that was trained on balanced ones does.
    probabilities = special.softmax(-((seen[:, None] - np.arange(5)) ** 2) / (2 * noise**2), 1)
    grades, numbers = probabilities.argmax(1), np.arange(count)
    return pd.DataFrame(probabilities, columns=records.PROBABILITY_COLUMNS).assign(
        image=np.char.add(numbers.astype(str), ".jpg"),
        patient=np.char.add("p", (numbers // 2).astype(str)),
        eye=np.array(["left", "right"])[numbers % 2],
        visit="",
        grade=grades,
        outcome=np.where(grades >= 2, records.REFER, records.CLEAR),
        truth=truth,
    )


def reviewed(rows, seed, share=0.1, by_visit=False):
    """The same rows, with -1 for the truth of those that no reader saw."""
    random, is_referred = np.random.default_rng([seed, 1]), rows["outcome"] == records.REFER
    if by_visit:
        is_drawn = (random.random(len(rows) // 2) < share).repeat(2)
        is_read = is_drawn | is_referred.groupby(rows["patient"]).transform("any")
    else:
        is_read = is_referred | (random.random(len(rows)) < share)
    return rows.assign(truth=rows["truth"].where(is_read, -1))


def true_rates(rows, refers=None):
    refers = np.asarray(rows["outcome"] == records.REFER if refers is None else refers)
    sick = rows["truth"].to_numpy() >= 2
    return {"sensitivity": refers[sick].mean(), "specificity": 1 - refers[~sick].mean()}
