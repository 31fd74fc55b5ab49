#!/usr/bin/env bash
# Submits a run to GPU nodes, with one process for each GPU.
set -euo pipefail

usage="usage: launch/slurm.sh [--dry-run] [--shards=N] --gpus-per-node=[TYPE:]N [SBATCH_OPTION...] -- ARGS

Run it with drjax on the PATH, from a folder that the nodes share. ARGS are drjax's.
Each GPU gets 4 cores and 32 GB of the node's memory, unless an option says otherwise.
With --shards, a sweep is spread over N jobs, each one process with all of its node's GPUs.
Two minutes before the time limit the run saves and stops; the same command resumes it."

fail() {
  echo "slurm.sh: error: $1" >&2
  exit 1
}

dry_run=false gpus='' shards='' options=() memory=(--mem-per-gpu=32G)
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
    -h | --help) echo "$usage" && exit ;;
    --dry-run) dry_run=true ;;
    --shards=*) shards=${1#*=} ;;
    --gpus-per-node=*) gpus=${1#*=} ;;
    --mem | --mem=* | --mem-per-*) memory=() && options+=("$1") ;; # Slurm takes only one of them.
    *) options+=("$1") ;;
  esac
  shift
done
[[ ${gpus##*:} =~ ^[1-9][0-9]*$ ]] || fail "give --gpus-per-node=N; see --help"
(($# > 1)) || fail "give drjax's arguments after --; see --help"
[[ $shards =~ ^([1-9][0-9]*)?$ ]] || fail "--shards is '$shards'; give a number of jobs"

layout=("--ntasks-per-node=${gpus##*:}" --cpus-per-task=4) place=--hosts=auto
if [[ $shards ]]; then
  layout=("--array=0-$((shards - 1))" --ntasks=1 "--cpus-per-task=$((4 * ${gpus##*:}))")
  place="--config.shard=\"\$SLURM_ARRAY_TASK_ID\" --config.num_shards=$shards"
fi
# JAX gives each process the GPU with its number, so every process must see all of its node's.
submit=(
  sbatch --job-name=drjax "--gpus-per-node=$gpus" "${layout[@]}"
  --signal=TERM@120 --requeue --open-mode=append ${memory[@]+"${memory[@]}"}
  ${options[@]+"${options[@]}"}
)
# Without JAX_PLATFORMS, a driver that is too old would leave the run on the CPU.
# Slurm sends SIGTERM to the tasks and to this script. If srun got it, it would kill the tasks
# before they have saved, so the shell takes it and waits.
# In some versions of Slurm, srun does not inherit the job's cores, and gives each task one.
script="#!/usr/bin/env bash
export JAX_PLATFORMS=cuda,cpu
trap : TERM
srun --cpus-per-task=\"\$SLURM_CPUS_PER_TASK\" drjax $(printf '%q ' "${@:2}")$place"
if $dry_run; then
  printf '%q ' "${submit[@]}"
  printf "<<'SCRIPT'\n%s\nSCRIPT\n" "$script"
else
  "${submit[@]}" <<<"$script"
fi
