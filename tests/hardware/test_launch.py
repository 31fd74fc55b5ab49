"""The launch scripts against fakes. The fake gcloud has one worker, which is a folder."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

GCLOUD = """
import json, os, pathlib, shutil, subprocess, sys
top, words = pathlib.Path(os.environ["FAKE"]), sys.argv[1:]
is_alpha = words[0] == "alpha"
words = words[is_alpha:]
if "--autocheckpoint-enabled" in words and not is_alpha:
    sys.exit("unrecognized arguments")
with (top / "calls").open("a") as log:
    print(json.dumps(words), file=log)
flags = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
states, verb = top / "states", words[3]
if words[:2] == ["storage", "du"]:
    print(85 * 2**30, words[3])
elif verb == "list":
    now, *later = states.read_text().split(",")
    states.write_text(",".join(later or [now]))
    sys.exit("no access") if now == "ERROR" else print(now)
elif verb == "ssh":
    sys.exit(subprocess.run(["bash", "-c", flags["--command"]], cwd=top / "worker").returncode)
elif verb == "scp":
    source, place = pathlib.Path(words[5]), top / "worker" / words[6].split(":")[1]
    shutil.copytree(source, place / source.name if place.exists() else place)
"""
DRJAX = """
import json, os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit("saved"))
print(json.dumps(sys.argv[1:]), flush=True)
if "--preempted" in sys.argv:  # Slurm signals the batch process and the task. Saving takes time.
    time.sleep(0.2)
    os.kill(int(os.environ["BATCH_PROCESS"]), signal.SIGTERM)
    time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
time.sleep(60 if "--slow" in sys.argv else 0)
"""
SBATCH = """#!/bin/sh
printf "%s\\n" "$@" >"$FAKE/calls"
export BATCH_PROCESS=$$ SLURM_ARRAY_TASK_ID=2
SLURM_CPUS_PER_TASK=$(sed -n 's/^--cpus-per-task=//p' "$FAKE/calls" | tail -n 1) exec bash
"""
# As Slurm's own, it answers SIGTERM by killing its tasks.
SRUN = """
import os, signal, subprocess, sys
with open(os.environ["FAKE"] + "/calls", "a") as log:
    print("srun", sys.argv[1], os.environ.get("JAX_PLATFORMS"), file=log)
task = subprocess.Popen(sys.argv[2:])
signal.signal(signal.SIGTERM, lambda *_: task.kill())
sys.exit(task.wait())
"""
ODD = ["--config=my  config.py", '--workdir=gs://b/it\'s "a" $(run)', "--config.seed=`id`;\n*"]
TPU = "tpu.sh", "--name=eye", "--zone", "z-1", "--project=a b"


@pytest.fixture
def launch(tmp_path, repository):
    def fake(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if text.startswith("#!") else f"#!{sys.executable} -S\n{text}")
        path.chmod(0o755)

    fake(tmp_path / "bin/gcloud", GCLOUD)
    fake(tmp_path / "bin/drjax", DRJAX)
    fake(tmp_path / "worker/drjax-venv/bin/drjax", DRJAX)
    fake(tmp_path / "bin/python3", '#!/bin/sh\necho "$@" >>"$FAKE/installs"')
    fake(tmp_path / "bin/sleep", "#!/bin/sh")
    fake(tmp_path / "bin/df", f"#!/bin/sh\necho Available; echo disk 0 0 {90 * 2**20}")
    fake(tmp_path / "bin/sbatch", SBATCH)
    fake(tmp_path / "bin/srun", SRUN)
    environment = {"PATH": f"{tmp_path}/bin:{os.defpath}", "FAKE": str(tmp_path)}

    def run(script, *arguments, status=0):
        command = [repository / "launch" / script, *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


def calls(folder):
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def test_the_scripts_pass_shellcheck(repository):
    program = shutil.which("shellcheck", path=sysconfig.get_path("scripts"))
    subprocess.run([program, *repository.glob("launch/*"), repository / ".ci/run"], check=True)


def test_a_preempted_tpu_is_replaced_and_the_run_gets_its_arguments(launch, tmp_path):
    (tmp_path / "states").write_text("SUSPENDED,WAITING_FOR_RESOURCES,PROVISIONING,ACTIVE")
    (tmp_path / "my 'data'/idrid").mkdir(parents=True)
    options = "--type=v5litepod-16", "--spot", f"--data={tmp_path}/my 'data'"
    assert "eye is PROVISIONING" in launch(*TPU, *options, "resume", *ODD)
    assert json.loads(launch(*TPU, "logs")) == [*ODD, "--hosts=auto"]
    assert (tmp_path / "worker/data/idrid").is_dir()
    assert (tmp_path / "worker/drjax-source/configs/dgadr.py").is_file()
    assert "./drjax-source[tpu]" in (tmp_path / "installs").read_text()
    _, delete, create, *rest = calls(tmp_path)
    assert delete[2:7] == ["queued-resources", "delete", "eye", "--force", "--quiet"]
    assert create[3:] == [
        "create",
        "eye",
        "--node-id=eye",
        "--accelerator-type=v5litepod-16",
        "--runtime-version=v2-alpha-tpuv5-lite",
        "--autocheckpoint-enabled",
        "--spot",
        "--zone=z-1",
        "--project=a b",
    ]
    assert all("--worker=all" in call for call in rest if call[2] == "tpu-vm")


def test_data_that_would_overflow_the_disk_is_refused_before_it_is_copied(launch, tmp_path):
    launch(*TPU, "install")
    error = launch(*TPU, "--data=gs://b/eyepacs", "stage", status=1)
    assert "need 105 GiB, and 90 are free; write it with drjax prepare" in error
    assert "rsync" not in (tmp_path / "calls").read_text()


def test_a_run_is_started_once_and_stopped_by_sigterm(launch, tmp_path):
    (tmp_path / "states").write_text("ACTIVE")
    launch(*TPU, "install")
    launch(*TPU, "run", *ODD, "--slow")
    assert "still going" in launch(*TPU, "run", *ODD, status=1)
    assert "still going" in launch(*TPU, "--type=v4-8", "resume", *ODD, status=1)
    launch(*TPU, "stop")
    assert launch(*TPU, "logs").endswith("saved\n")
    assert not any(call[3] in ("create", "delete") for call in calls(tmp_path))


@pytest.mark.parametrize("states", ["ERROR", "ACCEPTED,ERROR", "ACCEPTED,FAILED"])
def test_a_fault_in_the_cloud_ends_the_script(launch, tmp_path, states):
    (tmp_path / "states").write_text(states)
    launch(*TPU, "--type=v6e-8", "resume", *ODD, status=1)
    assert {call[3] for call in calls(tmp_path)} == {"list"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["create"], "give --type"),
        (["--type=v9-8", "create"], "give --runtime"),
        (["--data=nowhere", "stage"], "give a folder"),
        (["create", "--spot"], "options go before it"),
        (["run"], "with --config"),
        (["--type=v6e-8", "resume", "--config=a.py"], "needs --workdir=gs://"),
        (["--name=A;b", "delete"], "small letters"),
        (["start"], "unknown command"),
    ],
)
def test_bad_arguments_reach_no_cloud(launch, tmp_path, arguments, expected):
    assert expected in launch(*TPU, *arguments, status=1)
    assert not (tmp_path / "calls").exists()


def test_a_dry_run_prints_and_runs_nothing(launch, tmp_path):
    options = "--dry-run", "--type=v6e-8", "--data=gs://b/fundus"
    for command in "create", "install", "stage", "logs", "stop", "delete":
        assert "compute tpus" in launch(*TPU, *options, command)
    assert r"storage\ rsync\ gs://b/fundus" in launch(*TPU, *options, "resume", *ODD)
    assert launch("slurm.sh", "--dry-run", "--gpus-per-node=4", "--", *ODD).startswith("sbatch")
    assert not (tmp_path / "calls").exists()


def test_slurm_gets_a_task_for_each_gpu(launch, tmp_path):
    out = launch(
        "slurm.sh",
        "--gpus-per-node=h100:4",
        "--nodes=2",
        "-J",
        "a 'b'",
        "--cpus-per-task=6",
        "--",
        *ODD,
    )
    assert json.loads(out) == [*ODD, "--hosts=auto"]
    options = (tmp_path / "calls").read_text().splitlines()
    assert {"--ntasks-per-node=4", "--gpus-per-node=h100:4", "--nodes=2", "a 'b'"} <= set(options)
    assert options[-1] == "srun --cpus-per-task=6 cuda,cpu"
    assert "--mem-per-gpu=32G" in options
    assert "--gpus-per-node=N" in launch("slurm.sh", "--", *ODD, status=1)


@pytest.mark.parametrize("own", [["--mem=100G"], ["--mem", "0"], ["--mem-per-cpu=8G"]])
def test_a_users_request_for_memory_replaces_the_default(launch, tmp_path, own):
    launch("slurm.sh", "--gpus-per-node=1", *own, "--", *ODD)
    options = (tmp_path / "calls").read_text().splitlines()
    assert [word for word in options if word.startswith("--mem")] == own[:1]


def test_a_preempted_slurm_job_gets_the_time_to_save(launch):
    assert launch("slurm.sh", "--gpus-per-node=1", "--", "--preempted", status=1) == "saved\n"


def test_a_sweep_is_spread_over_tpus_and_fetched(launch):
    arguments = "--config=sweep", "--workdir=gs://b/s"
    lines = launch(*TPU, "--dry-run", "--shards=2", "run", *arguments).splitlines()
    for shard, line in enumerate(sorted(lines)):
        assert line.startswith(f"eye-{shard}: gcloud compute tpus tpu-vm ssh eye-{shard} ")
        assert rf"--config.shard={shard}\ --config.num_shards=2" in line
    assert len(lines) == 2
    fetched = launch("tpu.sh", "--dry-run", "fetch", "gs://b/s", "here")
    assert fetched.startswith("gcloud storage rsync --recursive") and "gs://b/s here" in fetched


def test_a_sweep_is_spread_over_an_array_of_slurm_jobs(launch, tmp_path):
    done = launch("slurm.sh", "--shards=3", "--gpus-per-node=2", "--", "--config=sweep")
    assert json.loads(done) == [
        "--config=sweep",
        "--config.shard=2",
        "--config.num_shards=3",
    ]
    options = set((tmp_path / "calls").read_text().split())
    assert {"--array=0-2", "--ntasks=1", "--cpus-per-task=8"} < options
