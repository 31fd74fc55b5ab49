"""RLDR's photographs are all in EyePACS too, many with another grade."""

import shutil

import pandas as pd
import pytest

import drjax
from drjax.config import loading
from drjax.data import protocols, provenance
from drjax.tasks import inputs
from drjax.tasks.draug import finetune
from drjax.tasks.sweep import grid

KEEP = {"data.keep_published_overlap": True}
STATEMENT = "EyePACS and RLDR share 20 photographs, which stay in both, as published."


@pytest.fixture(scope="module")
def root(tmp_path_factory, data_root):
    root = tmp_path_factory.mktemp("overlap")
    for name, camera in {"EyePACS": "amber", "RLDR": "amber", "IDRiD": "rose"}.items():
        shutil.copytree(data_root / camera, root / name)
    labels = pd.read_csv(root / "RLDR/labels.csv")[:20]
    labels.loc[:7, "grade"] += 1
    labels.to_csv(root / "RLDR/labels.csv", index=False)
    return root


def prepared(root, sources, target, changes):
    values = {"data.root": root, "data.sources": sources, "data.target": target, **changes}
    data = loading.load("erm", values).config.data
    return inputs.prepare(inputs.survey(data), 37, data), data


def in_use(found):
    return found.sources["domain"][found.sources["status"] == "ok"].value_counts().to_dict()


def test_rldr_trains_alone_only_if_the_overlap_is_kept(root):
    with pytest.raises(
        drjax.DrjaxError, match=r"no usable photograph.*keep_published_overlap=true"
    ):
        prepared(root, "RLDR", "EyePACS", {})
    found, _ = prepared(root, "RLDR", "EyePACS", KEEP)
    assert in_use(found) == {"RLDR": 20} and found.overlaps == [STATEMENT]


def test_both_keep_their_own_grades_as_sources(root):
    assert in_use(prepared(root, "RLDR,EyePACS", "IDRiD", {})[0]) == {"EyePACS": 22, "RLDR": 12}
    assert in_use(prepared(root, "RLDR,EyePACS", "IDRiD", KEEP)[0]) == {"EyePACS": 30, "RLDR": 20}


def test_no_other_overlap_is_kept(root, tmp_path):
    other = shutil.copytree(root, tmp_path / "data")
    (other / "RLDR").rename(other / "clinic")
    found, _ = prepared(other, "EyePACS", "clinic", KEEP)
    assert in_use(found) == {"EyePACS": 10} and not found.overlaps


def test_weights_from_eyepacs_serve_rldr_with_a_statement_or_not_at_all(root):
    sources = prepared(root, "EyePACS", "IDRiD", {})[0].sources
    seen = provenance.of(sources[sources["status"] == "ok"], ["IDRiD"])
    found, data = prepared(root, "IDRiD", "RLDR", KEEP)
    (statement,) = inputs.require_unseen(found, seen, "the model", data).overlaps
    assert "trained on EyePACS have seen 20 photographs of the target RLDR" in statement
    found, data = prepared(root, "IDRiD", "RLDR", {})
    with pytest.raises(drjax.DrjaxError, match=r"copies of 20 .*keep_published_overlap=true"):
        inputs.require_unseen(found, seen, "the model", data)


def test_a_diffusion_model_is_tuned_on_nothing_that_a_later_target_has(root, tmp_path, monkeypatch):
    pools = []

    def stop(config, pool):
        pools.append(pool)
        raise KeyboardInterrupt

    monkeypatch.setattr(finetune, "tuning_sets", stop)
    values = {"data.root": root, "diffusion.domains": "EyePACS", "generate.domains": "IDRiD"}
    values |= {"diffusion.resolution": 32, "data.validation_fraction": 0}
    for changes in {}, KEEP:
        with pytest.raises(KeyboardInterrupt):
            drjax.run("draug", workdir=tmp_path, overrides=values | changes)
    assert [len(pool) for pool in pools] == [10, 30]


def test_the_papers_protocols_keep_it_and_give_no_target_variants(tmp_path):
    values = {"data.root": "data", "seeds": 0, "methods": "pipeline"}
    values["run.draug.generate.domains"] = "aptos,idrid"
    for protocol, is_kept in {"dgadr": True, "leave_one_out": False}.items():
        config = loading.load("sweep", values | {"protocol": protocol}).config
        cells = grid.expand(config, protocols.cases(protocol, protocols.DGADR), tmp_path)
        (run,) = (cell.run for cell in cells if cell.target == "IDRiD")
        for part in run, *run.needs:
            assert part.experiment.config.data.keep_published_overlap == is_kept
        assert run.needs[0].experiment.config.generate.domains == "aptos"


@pytest.mark.slow
def test_a_sweeps_tables_state_it(root, small, tmp_path):
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    values |= {"run.train.num_steps": 1, "run.data.keep_published_overlap": True}
    values |= {"data.root": root, "data.target": "EyePACS", "methods": "dgadr", "seeds": 0}
    drjax.run("sweep", workdir=tmp_path, overrides=values)
    (run,) = tmp_path.glob("runs/*/*/*")
    for path in tmp_path / "table.md", tmp_path / "table.tex", tmp_path / "report.html":
        assert STATEMENT in path.read_text()
    assert STATEMENT in (run / "report.html").read_text()
