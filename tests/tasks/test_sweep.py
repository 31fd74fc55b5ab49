import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest

import drjax
from drjax.config import loading
from drjax.data import phantom, protocols
from drjax.evaluation import bootstrap
from drjax.tasks.sweep import grid
from drjax.training import loop
from tests import manual

BROKEN = """
import drjax.config

def make(setup):
    raise RuntimeError("out of <luck>")

def get_config():
    config = drjax.config.defaults()
    config.method.name = f"{__file__}:make"
    return config
"""
BLIND = """
import jax.numpy as jnp

def make(setup):
    def step(state, images, valid, key):
        return state, (jnp.eye(5)[jnp.zeros(len(images), int)], {})

    return lambda key: {}, step
"""


def results(folder):
    return pd.read_csv(folder / "results.csv", keep_default_na=False, na_values=[""])


def stamps(folder):
    finished = [path.parent for path in folder.glob("runs/**/metrics.json")]
    return {path: path.stat().st_mtime_ns for run in finished for path in run.rglob("*")}


@pytest.fixture(scope="module")
def values(odd_sweep, tmp_path_factory):
    """DG-ADR, the manual's own method, and one that fails."""
    folder = tmp_path_factory.mktemp("methods")
    manual.save("vrex.py", folder)
    (folder / "broken.py").write_text(BROKEN)
    return odd_sweep | {"methods": f"dgadr,{folder}/vrex.py,{folder}/broken.py", "seeds": "0,1"}


@pytest.fixture(scope="module")
def sweep(values, tmp_path_factory):
    """A sweep done by two shards, and its results after the first."""
    folder, tables = tmp_path_factory.mktemp("sweep"), []
    for shard in range(2):
        with pytest.raises(
            drjax.DrjaxError, match=r"2 of 12 runs failed.*RuntimeError: out of <luck>"
        ):
            drjax.run("sweep", workdir=folder, overrides=values | {"shard": shard, "num_shards": 2})
        tables.append(results(folder))
    return folder, tables[0]


@pytest.mark.slow
def test_shards_share_the_work_and_a_failure_shows_as_missing(sweep):
    folder, halfway = sweep
    failed = "failed: RuntimeError: out of <luck>"
    assert halfway["status"].value_counts().to_dict() == {"not run": 6, "ok": 4, failed: 2}
    assert results(folder)["status"].value_counts().to_dict() == {"ok": 8, failed: 4}
    assert (results(folder)["penalty"].dropna() > 0).sum() == 8
    assert "| broken | missing | missing | missing |" in (folder / "table.md").read_text()
    assert "4 of the scores are missing" in (folder / "report.html").read_text()


@pytest.mark.slow
def test_the_table_has_the_means_deviations_and_differences_of_the_runs(sweep):
    folder, table = sweep[0], results(sweep[0]).dropna(subset="auc")
    for run in table.itertuples():
        (scores,) = json.loads((folder / run.folder / "metrics.json").read_text())[
            "targets"
        ].values()
        for key in "auc", "sensitivity", "specificity":
            assert getattr(run, key) == pytest.approx(scores[key])
    by_seed = table.groupby(["row", "seed"])["auc"].mean()
    rows = json.loads((folder / "metrics.json").read_text())["sweep"]["rows"]
    average = rows["vrex"][-1]["auc"]
    expected = by_seed["vrex"].mean(), by_seed["vrex"].std()
    assert (average["mean"], average["deviation"]) == pytest.approx(expected, abs=1e-6)
    value, low, high = average["difference"].values()
    assert value == pytest.approx((by_seed["vrex"] - by_seed["dgadr"]).mean(), abs=1e-6)
    assert low < value < high and rows["dgadr"][-1]["auc"]["difference"] is None
    markdown = (folder / "table.md").read_text()
    assert "{:.1f} ± {:.1f} |\n".format(*100 * np.array(expected)) in markdown.replace("**", "")
    assert "| Commonest grade | 20.0 | 20.0 | 20.0 |" in markdown and "published" not in markdown


@pytest.mark.slow
def test_names_stay_text(sweep, odd_name):
    folder = sweep[0]
    assert set(results(folder)["target"]) == {f"'{odd_name}", "rose"}
    markdown, latex, html = (
        (folder / name).read_text() for name in ("table.md", "table.tex", "report.html")
    )
    assert r"| =\<b\>a\_b\&\$x\$%\[1\]\|\\e#é | rose | Average |" in markdown
    assert (
        r"=\textless{}b\textgreater{}a\_b\&\$x\$\%{[}1{]}\textbar{}\textbackslash{}e\#é &" in latex
    )
    assert "=&lt;b&gt;a_b&amp;" in html and "=<b>" not in html and "<luck>" not in html


@pytest.mark.slow
def test_a_sweep_grows_by_adapters_and_repeats_nothing(sweep, values, tmp_path, monkeypatch):
    folder = shutil.copytree(sweep[0], tmp_path / "sweep")
    before = stamps(folder)
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("nothing may be trained"))
    resampled, resample = [], bootstrap.scores
    monkeypatch.setattr(
        bootstrap,
        "scores",
        lambda *arguments: resampled.append(arguments[1:]) or resample(*arguments),
    )
    compared, over_seeds = [], bootstrap.over_seeds
    monkeypatch.setattr(
        bootstrap, "over_seeds", lambda seeds: compared.append(seeds) or over_seeds(seeds)
    )
    more = {
        "methods": "dgadr",
        "seeds": 1,
        "adapters": "none",
        "batch_sizes": "16",
        "data.target": "rose",
    }
    rows = drjax.run("sweep", workdir=folder, overrides=values | more)["sweep"]["rows"]
    assert before.items() < stamps(folder).items()
    assert sum(map(bool, resampled)) == 1, "only the new cell is resampled with a target's seed"
    # The stream has another order, and its rows must still be paired with the grader's.
    difference = rows["dgadr + none, batch 16"][0]["qwk"]["difference"]
    assert difference == {"value": 0, "low": None, "high": None}  # Its resamples do not vary.
    assert (
        any((differences == 0).all() for differences in compared)
        and not np.nan_to_num(compared).any()
    )
    with pytest.raises(drjax.DrjaxError, match="num_steps is 4 there and 13 here"):
        drjax.run("sweep", workdir=folder, overrides=values | {"run.train.num_steps": 13})


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("methods=erm,fisher", "did you mean 'configs/fishr.py'"),
        ("methods=erm,gues", "gues trains no grader"),
        ("methods=erm,configs/erm.py", "two rows named erm"),
        ("train.num_steps=3", "use run.train.num_steps"),
        ("run.train.num_step=3", "did you mean 'run.train.num_steps'"),
        ("run.train.batch_size=x", "use a whole number"),
        ("run.seed=3", "use seeds"),
        ("seeds=0-2", "whole numbers between commas"),
        ("adapters=tnet", "did you mean 'tent'"),
        ("batch_sizes=2,4", "need adapters"),
        ("shard=1", "raise num_shards"),
        ("data.target=roze", "did you mean 'rose'"),
        ("protocol=dgadr", "no domain's name starts with DeepDR"),
    ],
)
def test_a_mistake_gets_one_line_before_any_run(refusal, data_root, tmp_path, flag, message):
    flags = f"--config.data.root={data_root}", f"--config.{flag}", f"--workdir={tmp_path}"
    assert message in refusal("--config=configs/sweep.py", *flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("preset", "rows", "stages"), [("ablation", 6, 3), ("synthetic", 4, 5), ("losses", 6, 2)]
)
def test_the_studies_rows_differ_and_share_their_stages(preset, rows, stages, tmp_path):
    config = loading.load(f"sweep:{preset}", {"data.root": "data", "seeds": "0,1"}).config
    cells = grid.expand(config, protocols.cases("leave_one_out", "ab")[:1], tmp_path)
    assert len({cell.run.experiment.config.to_json() for cell in cells}) == len(cells) == 2 * rows
    needs = [need for cell in cells for need in cell.run.needs]
    assert len({run.folder for need in needs for run in (need, *need.needs)}) == stages


def test_published_figures_stand_only_beside_the_papers_protocol(tmp_path):
    phantom.write(tmp_path / "drawn", num_patients=1)
    for name in protocols.DGADR:
        shutil.copytree(tmp_path / "drawn/rose", tmp_path / "data" / name)

    def table(**changes):
        idle = {
            "data.root": tmp_path / "data",
            "methods": "erm,dgadr",
            "shard": 99,
            "num_shards": 100,
        }
        drjax.run("sweep:paper", workdir=tmp_path / "sweep", overrides=idle | changes)
        return (tmp_path / "sweep/table.md").read_text()

    published = table()
    assert "| ERM (published) | 39.9 ± 0.4 | 52.8 ± 1.3 |" in published
    assert "DG-ADR (published)" not in published, "the loss alone is not the paper's DG-ADR"
    others = (
        {"preset": "cpu"},
        {"preset": ""},
        {"protocol": "gdrbench"},
        {"run.train.num_epochs": 2},
    )
    for changes in others:
        assert "published" not in table(**changes)


@pytest.mark.full
def test_the_demo_is_killed_and_goes_on_offline(spawn, run_offline, tmp_path):
    flags = "--config=configs/sweep.py", "--config.methods=erm", f"--workdir={tmp_path}"
    with spawn(flags) as process:
        while len(list(tmp_path.glob("runs/*/*/*/config.json"))) < 3:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        process.kill()
    before = stamps(tmp_path)
    assert "4 runs, and 2 are left" in run_offline(*flags)
    assert before.items() < stamps(tmp_path).items()
    assert (results(tmp_path)["auc"] > 0.7).all() and "Demo:" in (tmp_path / "table.md").read_text()


@pytest.mark.slow
def test_an_adapter_has_its_own_sensitivity_and_the_interval_of_its_report(odd_sweep, tmp_path):
    (tmp_path / "blind.py").write_text(BLIND)
    values = {"methods": "erm", "seeds": 0, "data.target": "rose", "run.train.num_steps": 40}
    values |= {"adapters": f"{tmp_path}/blind.py:make,mirror", "batch_sizes": 8}
    found = drjax.run("sweep", workdir=tmp_path / "sweep", overrides=odd_sweep | values)["sweep"]
    grader, blind, mirror = results(tmp_path / "sweep").itertuples()
    assert grader.sensitivity > 0.5 and (blind.sensitivity, blind.specificity) == (0, 1)
    stream = pd.read_csv(tmp_path / "sweep" / blind.folder / "predictions.csv")
    assert stream["refer"].sum() == stream["unadapted_refer"].sum() > 0
    for run in blind, mirror:
        stored = json.loads((tmp_path / "sweep" / run.folder / "metrics.json").read_text())
        for key in "accuracy", "qwk", "sensitivity", "specificity":
            reported = stored["targets"]["rose"]["difference"][key]
            assert found["rows"][run.row][0][key]["difference"].items() <= reported.items()
    assert set(found["milliseconds"]) == {blind.row, mirror.row}
    assert r"\label{tab:times}" in (tmp_path / "sweep/tables/times.tex").read_text()
    as_released = stream.drop(columns="adapted_refer")
    as_released.to_csv(tmp_path / "sweep" / blind.folder / "predictions.csv", index=False)
    drjax.run("sweep", workdir=tmp_path / "sweep", overrides=odd_sweep | values)
    assert results(tmp_path / "sweep")["sensitivity"][1] == 0
