"""Shared data and runs. Compiling is most of the suite's time, so runs share one shape."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import filelock
import fsspec
import hypothesis
import pytest

from tests import cloud_storage

CLOUD = cloud_storage.Server()
os.environ.update(CLOUD.environment())  # No test may reach a real bucket.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The workers share a GPU.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(10**10)  # With a limit, JAX locks the cache.
# Each of these halves the compiling. The demos undo them. Later releases lack the flag.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

import jax

import drjax
from drjax import main
from drjax.data import phantom
from drjax.runtime import console, platforms

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")
REPOSITORY = Path(__file__).parents[1]
# Ends a process at any use of the network.
NO_NETWORK = """
import os, sys
events = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in events and os._exit(99))
"""


def simulated(devices):
    return {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}


@pytest.fixture
def bucket():
    """The server behind every `gs://` path, empty."""
    CLOUD.reset()
    fsspec.filesystem("gs").clear_instance_cache()
    return CLOUD


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory, common_folder):
    """All workers and their subprocesses share what has been compiled."""
    os.environ["DRJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(common_folder / "compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    platforms.start()


@pytest.fixture(autouse=True)
def printed_messages():
    """What a library call logs is printed, as a command would print it."""
    with console.printing():
        yield


@pytest.fixture(scope="session")
def made_once(common_folder):
    """A folder that the first worker to need it fills, and that no test may change."""

    def get(name, fill):
        folder, mark = common_folder / name, common_folder / f"{name}.done"
        with filelock.FileLock(common_folder / f"{name}.lock"):
            if not mark.exists():
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                mark.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


@pytest.fixture(scope="session")
def data_root(made_once):
    """Four domains of 15 patients, with two photographs each."""
    return made_once("data", lambda root: phantom.write(root, num_patients=15))


@pytest.fixture(scope="session")
def small(data_root):
    """The overrides of a run that takes seconds: 60 training photographs, in batches of 16."""
    return {
        "data.root": data_root,
        "data.target": "rose",
        "network.backbone": "random:tiny",
        "network.image_size": 32,
        "train.batch_size": 16,
        "train.num_steps": 18,
        "train.validate_every_epochs": 2,
        "train.log_every_steps": 1,
        "train.checkpoint_every_steps": 100,
        "report.photographs_per_domain": 0,
    }


@pytest.fixture(scope="session")
def flags(small):
    """The command line of the small run, with changes."""

    def make(workdir, changes=None, config="configs/dgadr.py"):
        values = [f"--config.{key}={value}" for key, value in (small | (changes or {})).items()]
        return [f"--config={config}", f"--workdir={workdir}", *values]

    return make


@pytest.fixture(scope="session")
def finished_run(made_once, small):
    return made_once(
        "run", lambda folder: drjax.run("configs/dgadr.py", workdir=folder, overrides=small)
    )


@pytest.fixture(scope="session")
def spawn():
    """Starts `python -m drjax.main` on some number of simulated devices."""

    def start(arguments, devices=1, **environment):
        return subprocess.Popen(
            [sys.executable, "-m", "drjax.main", *arguments],
            cwd=REPOSITORY,
            env={**os.environ, **simulated(devices), **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail with one line, and returns the line."""

    def run(*arguments):
        assert main.main(list(map(str, arguments))) == 1
        # A progress bar is wiped by a carriage return.
        line, *more = capsys.readouterr().err.rpartition("\r")[2].splitlines()
        assert not more, "\n".join([line, *more])
        return line

    return run


@pytest.fixture(scope="session")
def offline_path(tmp_path_factory):
    """On the PYTHONPATH, this folder takes the network from a process."""
    folder = tmp_path_factory.mktemp("offline")
    (folder / "sitecustomize.py").write_text(NO_NETWORK)
    return folder


@pytest.fixture(scope="session")
def run_offline(spawn, offline_path):
    """Runs a command that must succeed without the network, and returns what it printed."""

    def run(*arguments, **environment):
        process = spawn(arguments, PYTHONPATH=str(offline_path), **environment)
        out, error = process.communicate()
        assert process.returncode == 0, error
        return out

    return run


@pytest.fixture(scope="session")
def odd_name():
    return r"=<b>a_b&$x$%[1]|\e#é"


@pytest.fixture(scope="session")
def odd_sweep(tmp_path_factory, small, odd_name):
    """A small sweep's values, for 20 patients a domain. One domain and its files have odd names."""
    root = tmp_path_factory.mktemp("odd")
    phantom.write(root, num_patients=20)
    labels = root / "pale/labels.csv"
    labels.write_text(labels.read_text().replace("images/", "images/<img src=x onerror=f()>"))
    for path in list(root.glob("pale/images/*")):
        path.rename(path.with_name(f"<img src=x onerror=f()>{path.name}"))
    (root / "pale").rename(root / odd_name)
    values = {f"run.{key}": value for key, value in small.items() if not key.startswith("data.")}
    return {
        **values,
        "run.train.num_steps": 4,
        "data.root": root,
        "data.target": [odd_name, "rose"],
    }
