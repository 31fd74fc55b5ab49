import pytest

from drjax.config import loading
from drjax.runtime import mesh
from drjax.tasks.draug import finetune


@pytest.mark.parametrize(
    ("reference", "num_devices", "expected"),
    [
        ("draug", 1, (2, 1)),
        ("draug", 8, (4, 8)),
        ("draug", 16, (8, 16)),
        ("draug:paper", 16, (2, 1)),
    ],
)
def test_photographs_take_the_place_of_padding(monkeypatch, reference, num_devices, expected):
    """DreamBooth has as many class images again."""
    monkeypatch.setattr(mesh, "round_up", lambda size: size + -size % num_devices)
    config = loading.load(reference, {"data.root": "unused"}).config
    stages = "dreambooth", "inversion"
    assert tuple(finetune.batch_size(config, stage) for stage in stages) == expected
