import contextlib

import jax.numpy as jnp

from drjax.runtime import run_mirror
from drjax.training import checkpoints


@contextlib.contextmanager
def opened(place):
    with run_mirror.of(place) as folder, contextlib.closing(checkpoints.Checkpoints(folder)) as own:
        yield folder, own


def test_a_run_that_is_deleted_from_its_bucket_is_not_remembered(bucket):
    """This happens when a notebook goes on after `gcloud storage rm`."""
    place = "gs://eyes/deleted"
    with opened(place) as (folder, saved):
        (folder / "config.json").write_text("{}")
        saved.save(4, {"weights": jnp.ones(2)}, {})
    with opened(place) as (folder, saved):
        assert saved.has_any() and (folder / "config.json").exists()
    bucket.reset()
    with opened(place) as (folder, saved):
        assert not saved.has_any() and not (folder / "config.json").exists()
