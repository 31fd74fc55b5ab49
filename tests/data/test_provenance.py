import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image, ImageOps

import drjax
from drjax import builtin
from drjax.data import domains, inventory, manifest, provenance


def resaved(paths, folder):
    """A domain of mirrored and re-encoded copies, under other names."""
    folder.mkdir(parents=True)
    for number, path in enumerate(paths):
        ImageOps.mirror(Image.open(path)).save(folder / f"{number}.jpg", quality=85)
    listing = domains.read(manifest.Domain(folder.name, folder), {})
    return inventory.take({folder.name: listing}, 256).table


def test_a_warm_start_is_refused_a_renamed_copy_of_what_it_has_seen(
    tmp_path, data_root, finished_run, flags, refusal
):
    shutil.copytree(data_root / "rose", tmp_path / "data/rose")
    resaved(sorted(data_root.glob("amber/images/*"))[:4], tmp_path / "data/north")
    shutil.copytree(finished_run / "model", tmp_path / "model")
    changes = {"data.root": tmp_path / "data", "data.target": "north"}
    said = refusal(*flags(tmp_path / "run", changes | {"network.start": tmp_path / "model"}))
    assert "trained on copies of 4 photographs of the target north" in said


@pytest.mark.slow
def test_a_stream_of_renamed_copies_is_not_called_unseen(tmp_path, data_root, finished_run):
    resaved(sorted(data_root.glob("amber/images/*"))[:4], tmp_path / "north")
    overrides = {"model": finished_run, "data.root": tmp_path / "north", "adapter": "none"}
    results = drjax.run("gues", workdir=tmp_path / "stream", overrides=overrides)
    assert "trained on 4 photographs of north" in results["changes"]["warnings"][0]


@pytest.mark.fundus
@pytest.mark.parametrize(("source", "count"), [("idrid", 5), ("deepdrid", 5), ("rahim", 0)])
def test_the_built_in_grader_knows_its_photographs(tmp_path, source, count):
    paths = sorted(Path(os.environ["DRJAX_TEST_FUNDUS"], source, "images").iterdir())
    seen = provenance.of_model(Path(next(iter(builtin.__path__))), {})
    assert len(provenance.copies_seen(seen, resaved(paths[:500:100], tmp_path / "x"))) == count


def test_a_model_without_a_record_is_known_by_names_and_says_so(tmp_path):
    seen = provenance.joined(provenance.of_model(tmp_path, {"domains": ["idrid"]}))
    provenance.save(tmp_path / provenance.OF_MODEL, seen, {})
    seen = provenance.of_model(tmp_path, {})
    row = {"row": 0, "image": "a", "sha256": "ab" * 32, "fingerprint": bytes(176)}
    with pytest.raises(drjax.DrjaxError, match="may be the target IDRiD_2018"):
        provenance.require_unseen(seen, pd.DataFrame([row | {"domain": "IDRiD_2018"}]), "it", False)
    (said,) = provenance.require_unseen(seen, pd.DataFrame([row | {"domain": "a"}]), "it", False)
    assert "only those names were compared" in said
