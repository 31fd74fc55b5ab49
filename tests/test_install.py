import os
import subprocess
import sys

import pytest


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_the_installed_package_runs_outside_the_checkout(repository, tmp_path, source):
    """Installs the last commit, without its dependencies, which this environment has."""
    pip, site = (sys.executable, "-m", "pip"), tmp_path / "site"
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, package)
        (package,) = tmp_path.glob("drjax-*.whl")
    call(*pip, "install", "--no-deps", "--target", site, package)
    shipped = {path.relative_to(site).as_posix() for path in site.rglob("*")}
    assert set(call("git", "ls-files", "drjax", cwd=repository).split()) <= shipped

    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import drjax; print(drjax)", **outside)
    program = [site / "bin/drjax"] if source == "wheel" else [sys.executable, "-m", "drjax.main"]
    short = "--config.train.num_steps=2", "--config.report.photographs_per_domain=0"
    assert call(*program, "--config=configs/dgadr.py", *short, **outside).startswith("Demo:")
    assert (tmp_path / "runs/dgadr-demo/report.html").exists()


@pytest.mark.full
def test_the_default_tests_pass_on_the_newest_jax(repository, tmp_path):
    """Python 3.11 gets the oldest JAX that drjax allows, and later ones get the newest."""
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "bin/python"
    wanted = os.environ.get("DRJAX_TEST_COLAB_PYTHON", "3.13")
    call(*uv, "venv", "--no-python-downloads", f"--python={wanted}", tmp_path)
    call(*uv, "pip", "install", f"--python={python}", "--editable", f"{repository}[test]")
    assert call(python, "-c", "import jax; print(jax.__version__)").startswith("0.12.")
    own = "XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR", "PYTEST_XDIST_WORKER"
    environment = {name: value for name, value in os.environ.items() if name not in own}
    subprocess.run([python, "-m", "pytest", "-q"], cwd=repository, env=environment, check=True)
