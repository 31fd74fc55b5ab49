import jax
import pytest

from drjax.runtime import hosts


@pytest.mark.parametrize(
    ("backend", "num_hosts", "is_used"), [("gpu", 2, False), ("gpu", 1, True), ("tpu", 4, True)]
)
def test_only_several_gpu_hosts_do_without_the_cache(monkeypatch, backend, num_hosts, is_used):
    settings = {"jax_enable_compilation_cache": True}
    assert hasattr(jax.config, "jax_remove_custom_partitioning_ptr_from_cache_key")
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax, "process_count", lambda: num_hosts)
    hosts.suit_compilation_cache()
    assert settings.pop("jax_enable_compilation_cache") == is_used
    on_gpus = {"jax_remove_custom_partitioning_ptr_from_cache_key": True}
    assert settings == (on_gpus if backend == "gpu" else {})
