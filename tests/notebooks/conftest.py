"""Runs the notebooks, in this environment or in one like Colab's."""

import json
import os
import subprocess
import sys

import nbclient
import nbformat
import pytest

COLAB_PACKAGES = "jax==0.11.1", "numpy==2.1.3", "pandas", "ipykernel", "pip"
# The demos compile as they do for users.
COMMON = """
import os
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "0"
del os.environ["JAX_COMPILATION_CACHE_DIR"]
os.environ.pop("XLA_FLAGS", None)
"""
# Colab has imported these before the first cell runs.
AS_COLAB = """
import importlib.util, sys, types
import jax, numpy, pandas
assert not importlib.util.find_spec("drjax") and numpy.__version__ == "2.1.3"
files = types.SimpleNamespace(upload=lambda: {{{upload!r}: b""}})
sys.modules["google"] = types.ModuleType("google")
sys.modules["google.colab"] = types.SimpleNamespace(files=files)
"""


@pytest.fixture(scope="session")
def execute(repository):
    def run(name, prologue, folder, kernel="python3"):
        """Returns the folder of the notebook's runs, and what it printed."""
        notebook = nbformat.read(repository / f"colab/{name}.ipynb", 4)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(COMMON + prologue))
        client = nbclient.NotebookClient(notebook, timeout=2400, kernel_name=kernel)
        client.execute(cwd=str(folder))
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert any(
            "data:image/" in output.get("data", {}).get("text/html", "") for output in outputs
        )
        return folder / "runs", "".join(
            output.text for output in outputs if output.get("name") == "stdout"
        )

    return run


@pytest.fixture(scope="session")
def run_here(execute, repository, offline_path, tmp_path_factory):
    """Runs the notebook with drjax installed, and without the network."""

    def run(name):
        path = os.pathsep.join([str(offline_path), str(repository)])
        prologue = f"os.environ['PYTHONPATH'] = {path!r}"
        return execute(name, prologue, tmp_path_factory.mktemp(name))

    return run


@pytest.fixture(scope="session")
def run_as_on_colab(execute, repository, tmp_path_factory):
    """Runs the last commit in a kernel with Colab's Python, JAX and NumPy.

    The notebooks then install the newest JAX and Flax.
    """
    folder = tmp_path_factory.mktemp("colab")
    python, upload = folder / "kernel/bin/python", folder / "drjax-main.zip"
    uv = sys.executable, "-m", "uv"
    wanted = os.environ.get("DRJAX_TEST_COLAB_PYTHON", "3.13")
    for command in (
        [*uv, "venv", "--no-python-downloads", f"--python={wanted}", folder / "kernel"],
        [*uv, "pip", "install", f"--python={python}", *COLAB_PACKAGES],
        ["git", "-C", repository, "archive", "--prefix=drjax-main/", "-o", upload, "HEAD"],
    ):
        subprocess.run(command, check=True)
    kernel = {"argv": [str(python), "-m", "ipykernel", "-f", "{connection_file}"]}
    (folder / "kernels/colab").mkdir(parents=True)
    (folder / "kernels/colab/kernel.json").write_text(json.dumps(kernel | {"language": "python"}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder))
        yield lambda name: execute(name, AS_COLAB.format(upload=str(upload)), folder, "colab")
