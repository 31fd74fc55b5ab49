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
