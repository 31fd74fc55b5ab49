import re
import shutil

import numpy as np
import pandas as pd
import pytest

import drjax
from drjax.data import protocols
from drjax.evaluation import bootstrap
from drjax.tasks.sweep import search, standings

SETTINGS = {"a": {"rate": 0.1, "size": 8}, "b": {"rate": 0.1, "size": 8, "weight": 1.0}}


def test_a_grid_is_whole_and_a_methods_own_values_come_first():
    tried = search.trials_by_method({"b.rate": "3,4", "rate": "1, 2", "size": [5, 6]}, SETTINGS, 0)
    assert [tuple(trial.values()) for trial in tried["a"]] == [
        ("1", "5"),
        ("1", "6"),
        ("2", "5"),
        ("2", "6"),
    ]
    assert {trial["rate"] for trial in tried["b"]} == {"3", "4"}
    assert search.trials_by_method({"weight": "1,2"}, SETTINGS, 0)["a"] == [{}]


def test_draws_are_shared_and_spread_over_their_ranges():
    space = {"rate": "log(1e-4, 1)", "size": "uniform(2,9)", "weight": "1,2"}
    tried = search.trials_by_method(space, SETTINGS, 400)
    a, b = (pd.DataFrame(tried[name]) for name in "ab")
    assert a.equals(b[["rate", "size"]])
    assert np.log10(a["rate"].astype(float)).quantile([0, 0.5, 1]).tolist() == pytest.approx(
        [-4, -2, 0], abs=0.25
    )
    assert set(a["size"]) == set("23456789")
    assert search.trials_by_method(space, SETTINGS, 3)["b"] == tried["b"][:3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("search.optimizer.learning_rat=1,2", "did you mean 'search.optimizer.learning_rate'"),
        ("search.optimizer.learning_rate=1,x", "use a number"),
        ("search.optimizer.learning_rate=log(1,2)", "num_trials"),
        ("search.optimizer.learning_rate=log(0,2) num_trials=2", "above 0"),
        ("search.augment.jitter=0,0.1 search.method.margin=1,2", "unequal numbers of trials"),
        ("search.augment.jitter=1,2 run.augment.jitter=1", "keep one"),
        ("search.data.split_seed=1,2", "change the photographs"),
        ("baseline=ermm", "did you mean 'erm'"),
    ],
)
def test_a_mistake_gets_one_line(refusal, data_root, tmp_path, flags, message):
    given = [
        f"--config.{flag}"
        for flag in (f"data.root={data_root}", "methods=erm,dgadr", *flags.split())
    ]
    assert message in refusal("--config=sweep", f"--workdir={tmp_path}", *given)


@pytest.mark.parametrize(
    "choose_on",
    [
        pytest.param("validation", marks=pytest.mark.slow),
        pytest.param("left_out_source", marks=pytest.mark.full),
    ],
)
def test_the_targets_grades_choose_nothing(small, data_root, tmp_path, choose_on):
    root = shutil.copytree(data_root, tmp_path / "data")
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    values |= {"data.root": root, "data.target": "rose", "methods": "dgadr", "seeds": "0"}
    values |= {"search.train.num_steps": "1,18", "choose_on": choose_on}
    del values["run.train.num_steps"]
    found = []
    for folder in tmp_path / "true", tmp_path / "shuffled":
        board = drjax.run("sweep", workdir=folder, overrides=values)["sweep"]
        tried, results = (pd.read_csv(folder / name) for name in ("search.csv", "results.csv"))
        best = tried["values"][tried["score"].idxmax()]
        assert list(results["chosen"]) == list(tried["values"][tried["chosen"] == 1]) == [best]
        assert board["chosen"] == {"dgadr": [best]}
        for name in "table.md", "table.tex", "report.html":
            assert re.sub(r"\\", "", (folder / name).read_text()).count(best)
        found.append((tried, results["auc"][0]))
        labels = pd.read_csv(root / "rose/labels.csv")
        labels["grade"] = np.random.default_rng(0).permutation(labels["grade"])
        labels.to_csv(root / "rose/labels.csv", index=False)
    (tried, auc), (tried_again, other_auc) = found
    assert tried.equals(tried_again)
    assert tried["score"].nunique() == 2
    assert auc != other_auc


@pytest.mark.parametrize("num_seeds", [2, 3, 5])
@pytest.mark.parametrize(("of_seeds", "of_patients"), [(12, 1), (2, 2), (0.1, 3)])
def test_equal_methods_seldom_differ(num_seeds, of_seeds, of_patients):
    """The spreads and gains are in thousandths of a score."""
    random = np.random.default_rng(num_seeds)

    def claims(gain):
        observed = gain + random.normal(0, of_patients) + random.normal(0, of_seeds, (num_seeds, 1))
        resamples = np.append(0, random.normal(0, of_patients, 400))
        ends = standings._difference(list((observed + resamples) / 1000), num_seeds)
        return not ends["low"] < 0 < ends["high"]

    assert np.mean([claims(0) for _ in range(400)]) <= 0.07
    assert np.mean([claims(25 * (of_seeds + of_patients)) for _ in range(20)]) > 0.9


def test_without_noise_of_patients_the_interval_is_students():
    """Near 0 only, as the ends bend to stay within what a score can be."""
    thousandths = np.repeat([[1.0], [2], [6]], 2001, 1)
    ends = bootstrap.interval(bootstrap.over_seeds(thousandths / 1000))
    reach = 4.303 * np.sqrt(7 / 3)
    assert [1000 * end for end in ends.values()] == pytest.approx(
        [3, 3 - reach, 3 + reach], abs=0.1
    )
    assert standings._difference([np.arange(9.0)], 3)["low"] is None


def test_single_source_takes_any_domains():
    cases = protocols.cases("single_source", list("abcdefg"))
    assert [case.split.sources for case in cases] == [(name,) for name in "abcdefg"]
    assert cases[1].targets == tuple("acdefg")
