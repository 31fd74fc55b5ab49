"""A sweep's rows and tables. No test here trains: the sweep's shard gets none of the runs."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import drjax
from drjax.config import loading
from drjax.data import phantom, protocols
from drjax.tasks.sweep import design, grid, search
from tests import manual

IDLE = {"shard": 9999, "num_shards": 10000}
ADAPTERS = """
import drjax.config

def make(setup, *, rate=0.1): ...
def other(setup): ...

def get_config(preset=""):
    config = drjax.config.defaults(preset, task="adapt")
    config.adapter = f"{__file__}:make"
    config.options.rate = 0.7
    return config
"""


def expand(values, preset="", domains="ab"):
    config = loading.load(f"sweep{preset}", {"data.root": "data", "seeds": 0} | values).config
    cases = protocols.cases("leave_one_out", domains)[:1]
    return config, grid.expand(config, cases, Path("/sweep"))


def table_after(caption, markdown):
    lines = markdown.split(caption)[1].split("\n\n")[1].splitlines()
    return [line[2:-2].split(" | ") for line in lines if "---" not in line]


@pytest.fixture(scope="module")
def outside(odd_sweep, odd_name, tmp_path_factory):
    """A sweep with three rows from other code bases, and their predictions for rose."""
    folder, random = tmp_path_factory.mktemp("outside"), np.random.default_rng(0)
    for target in odd_name, "rose":
        labels = pd.read_csv(odd_sweep["data.root"] / target / "labels.csv")[["image", "grade"]]
        for seed in 0, 1:
            shares = random.dirichlet(np.ones(5), len(labels)) + 0.3 * np.eye(5)[labels["grade"]]
            good = labels.assign(grade=shares.argmax(1), truth=labels["grade"])
            good[[f"p{n}" for n in range(5)]] = shares / 1.3
            good.drop(columns="truth")[::-1].to_csv(folder / f"{target}-{seed}.csv", index=False)
        labels.assign(grade=np.arange(40) % 3).to_csv(folder / f"{target}-poor.csv", index=False)
        labels[:30].to_csv(folder / f"{target}-part.csv", index=False)
    listed = {"Good & co": "{seed}", "Poor": "poor", "Part": "part"}
    values = {
        "predictions": [f"{name}={folder}/{{target}}-{end}.csv" for name, end in listed.items()],
        "methods": f"erm,pipeline,{manual.save('self_training.py', folder)}",
        "run.draug.enabled": False,
        "run.data.unlabelled": "target",
        "titles": "self_training=Self-training",
        "baseline": "Poor",
        "seeds": "0,1",
    }
    board = drjax.run("sweep", workdir=folder / "sweep", overrides=odd_sweep | IDLE | values)
    return folder / "sweep", board["sweep"], good


def test_another_code_bases_predictions_are_scored_as_a_row(outside):
    folder, board, _ = outside
    truth, found = outside[2]["truth"], {"accuracy": [], "auc": [], "sensitivity": []}
    for seed in 0, 1:
        table = pd.read_csv(folder.parent / f"rose-{seed}.csv")[::-1]
        found["accuracy"].append(metrics.accuracy_score(truth, table["grade"]))
        found["auc"].append(metrics.roc_auc_score(truth, table.iloc[:, 2:], multi_class="ovo"))
        found["sensitivity"].append(metrics.recall_score(truth >= 2, table["grade"] >= 2))
    good, poor = (board["rows"][name][1] for name in ("Good & co", "Poor"))
    for key, values in found.items():
        assert good[key]["mean"] == pytest.approx(np.mean(values))
        assert good[key]["deviation"] == pytest.approx(np.std(values, ddof=1))
    specificity = metrics.recall_score(truth < 2, np.arange(40) % 3 < 2)
    assert poor["specificity"]["mean"] == pytest.approx(specificity)
    assert poor["accuracy"]["deviation"] is None and poor["auc"]["mean"] is None
    gain = good["accuracy"]["mean"] - poor["accuracy"]["mean"]
    assert good["accuracy"]["difference"]["value"] == pytest.approx(gain)


def test_the_main_table_has_display_names_the_best_in_bold_and_says_what_is_unequal(outside):
    markdown = (outside[0] / "table.md").read_text()
    header, *rows = table_after("Accuracy, AUC and macro F1", markdown)
    assert header[2:5] == ["ERM", "DG-ADR without DR-Aug", "Self-training (adaptation)"]
    assert [row[:2] for row in rows[3:6]] == [["rose", "Accuracy"], ["", "AUC"], ["", "Macro F1"]]
    bold = [[header[n] for n, cell in enumerate(row) if "**" in cell] for row in rows]
    assert bold == [["Part"], [], ["Part"]] * 3, "only one row has an AUC to compare"
    assert "Part grades only 30 of the 40 photographs of rose" in markdown
    assert "Poor is one run" in markdown and "with the target's photographs" in markdown
    rates = table_after("Referral of grade 2 or worse", markdown)
    assert [row[1] for row in rates[1:3]] == ["Sensitivity", "Specificity"]


def test_a_cell_takes_the_labels_weights(data_root, tmp_path):
    root, answers = shutil.copytree(data_root, tmp_path / "data"), np.arange(30) % 4
    labels = pd.read_csv(root / "rose/labels.csv")
    labels[["image"]].assign(grade=answers).to_csv(tmp_path / "theirs.csv", index=False)
    values = IDLE | {"data.root": root, "data.target": "rose", "methods": "erm", "seeds": 0}
    values["predictions"] = f"Theirs={tmp_path}/theirs.csv"
    for weights in np.ones(30), 1 + 4 * (answers < 2):
        labels.assign(sample_weight=weights).to_csv(root / "rose/labels.csv", index=False)
        rows = drjax.run("sweep", workdir=tmp_path / "sweep", overrides=values)["sweep"]["rows"]
        truth, (found,) = labels["grade"], rows["Theirs"]
        sensitivity = metrics.recall_score(truth >= 2, answers >= 2, sample_weight=weights)
        accuracy = metrics.accuracy_score(truth, answers, sample_weight=weights)
        assert found["sensitivity"]["mean"] == pytest.approx(sensitivity)
        assert found["accuracy"]["mean"] == pytest.approx(accuracy)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_compile_and_fit_the_page(outside, tmp_path):
    shutil.copy(outside[0] / "table.tex", tmp_path)
    packages = re.search(r"\\usepackage\{.*\}", (tmp_path / "table.tex").read_text())[0]
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}\input{{table}}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, input=b"").stdout.decode()
    assert "Output written" in log and "too large" not in log, log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("predictions=x.csv", "use NAME=FILE"),
        ("predictions=X=x.csv", "needs {target}"),
        ("predictions=X={target}.csv protocol=single_source", "needs {source}"),
        ("predictions=X={target}.csv", "there is no file"),
        ("predictions=erm={target}.csv", "two rows named erm"),
        ("titles=ermm=Plain", "did you mean 'erm'"),
        ("adapters=tent adapt.options.rate=1", "no adapter's config has options.rate"),
        ("adapters=configs/erm.py", "no adapter's config"),
    ],
)
def test_a_mistake_gets_one_line(refusal, data_root, tmp_path, flags, message):
    given = [
        f"--config.{flag}" for flag in (f"data.root={data_root}", "methods=erm", *flags.split())
    ]
    assert message in refusal("--config=sweep", f"--workdir={tmp_path}", *given)


def test_an_adapter_runs_with_the_options_in_its_file(tmp_path):
    (file := tmp_path / "own.py").write_text(ADAPTERS)
    listed = [f"{file}:make", file, f"gues+{file}", f"gues+{file}:make", f"{file}:other", "tent"]

    def configs(**changes):
        _, cells = expand({"methods": "erm", "adapters": listed} | changes, ":cpu")
        return [cell.run.experiment.config for cell in cells[1:]]

    assert [config.options.get("rate") for config in configs()] == [0.7] * 4 + [None] * 2
    assert configs()[2].adapter == f"gues+{file}:make"
    assert {config.stream.batch_size for config in configs()} == {16}, "all have the sweep's preset"
    changed = configs(**{"adapt.options.rate": 0.2})
    assert [config.options.get("rate") for config in changed] == [0.2] * 4 + [None] * 2


def test_the_short_sweep_has_the_penalties_that_were_chosen_for_it():
    def weights(preset):
        _, cells = expand({"methods": "fishr,drgen,selfreg,gdrnet"}, preset, "abc")
        names = "penalty_weight", "penalty_weight", "logit_weight", "contrastive_weight"
        return [
            cell.run.experiment.config.method[name] for cell, name in zip(cells, names, strict=True)
        ]

    assert weights("") == [1000, 1000, 1, 0.25] and weights(":cpu") == [10, 10, 0.01, 0.025]


def test_a_sweep_chooses_among_its_methods_by_sources_that_they_have_not_seen(monkeypatch):
    values = {"methods": "erm,sd", "search.sd.method.penalty_weight": "1,2", "adapters": "none"}
    values |= {"choose_on": "left_out_source", "choose_among": "methods"}
    config, cells = expand(values, domains="abc")
    scores = {"erm": {"b": 0.9, "c": 0.5}, 1: {"b": 0.7, "c": 0.8}, 2: {"b": 0.6, "c": 0.8}}

    def scorer(cell):
        run = cell.run.experiment.config
        assert {run.data.sources, run.data.target} == {"b", "c"} and run.data.target == cell.target
        score = scores[run.method.get("penalty_weight", "erm")][cell.target]
        return SimpleNamespace(samples={"auc": [score]})

    monkeypatch.setattr(design.Run, "is_finished", True)
    choice = search.choose(cells, config, scorer)
    assert list(choice.trials["score"]) == pytest.approx([0.7, 0.75, 0.7])
    assert choice.trials["by_source"][0] == "b 0.9000, c 0.5000"
    assert [(cell.row.name, cell.target, cell.values) for cell in choice.cells] == [
        ("chosen", "a", "sd, method.penalty_weight=1"),
        ("chosen + none", "a", "sd, method.penalty_weight=1"),
    ]


def test_the_gues_study_uses_deit_and_shows_the_papers_rows(tmp_path):
    phantom.write(tmp_path / "drawn", num_patients=1)
    for name in "aptos", "ddr", "deepdr", "messidor":
        shutil.copytree(tmp_path / "drawn/rose", tmp_path / "data" / name)

    def table(**changes):
        values = {"data.root": tmp_path / "data", "adapters": "gues+tent", "batch_sizes": "4"}
        drjax.run("sweep:gues_paper", workdir=tmp_path / "sweep", overrides=IDLE | values | changes)
        return (tmp_path / "sweep/table.md").read_text()

    rows = {row[0]: row[1:] for row in table_after("QWK: percent", table())}
    assert rows["Source (published)"] == [""] * 12 + ["60.1"]
    assert rows["Source + TENT + GUES, batch 4 (published)"][-1] == "62.3"
    assert "published" not in table(preset="cpu") + table(preset="") + table(methods="erm")
    _, cells = expand({"batch_sizes": 2}, ":gues_paper")
    assert cells[1].run.experiment.config.gues.optimizer == "sgd"
    for preset in "", "cpu":
        _, cells = expand({"preset": preset, "batch_sizes": 2}, ":gues")
        assert "deit" in cells[0].run.experiment.config.network.backbone
