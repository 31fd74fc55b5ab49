#!/usr/bin/env bash
# What tpu.sh does on each worker, in its home folder: install, room KIB, run ARGS, check,
# logs or stop.
set -euo pipefail

is_running() {
  ! flock --nonblock drjax.lock true
}

case ${1-} in
  install)
    # The TPU images come with a Python that is too old.
    python3 -m pip install --quiet --user uv
    python3 -m uv venv --quiet --allow-existing --python 3.12 drjax-venv
    python3 -m uv pip install --quiet --python drjax-venv --reinstall-package drjax \
      "./drjax-source[tpu]"
    ;;
  room)
    # The cache of crops takes up to three times prepared data, and 20 GiB for 100,000 originals.
    gib=$((1024 * 1024))
    needed=$(($2 + (3 * $2 < 20 * gib ? 3 * $2 : 20 * gib)))
    free=$(df -Pk . | awk 'NR == 2 { print $4 }')
    [[ ! -d data ]] || free=$((free + $(du -sk data | cut -f1))) # It will be replaced.
    if ((needed > free)); then
      echo "the data and its cache need $((needed / gib)) GiB, and $((free / gib)) are free;" \
        "write it with drjax prepare DATA --tfds DEST, and stage DEST" >&2
      exit 1
    fi
    ;;
  check)
    JAX_PLATFORMS=tpu drjax-venv/bin/python drjax-source/benchmarks/check.py
    ;;
  run)
    # The run holds the lock. gcloud repeats a command whose connection broke.
    exec 9>drjax.lock
    flock --nonblock 9 || { echo "a run is still going; see logs, or stop it" >&2; exit 1; }
    # Without JAX_PLATFORMS, a TPU that fails to start would leave the run on the CPU.
    JAX_PLATFORMS=tpu,cpu setsid drjax-venv/bin/drjax "${@:2}" --hosts=auto </dev/null >drjax.log 2>&1 &
    echo $! >drjax.pid
    ;;
  logs)
    if is_running; then tail -n +1 -f --pid="$(cat drjax.pid)" drjax.log; else cat drjax.log; fi
    ;;
  stop)
    if is_running; then kill -TERM "$(cat drjax.pid)"; fi
    flock drjax.lock true
    ;;
  *)
    echo "worker.sh is run by tpu.sh; see launch/tpu.sh --help" >&2
    exit 1
    ;;
esac
