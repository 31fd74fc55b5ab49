#!/usr/bin/env bash
# Drives a Cloud TPU VM or pod from your own machine. docs/accelerators.md has a walk-through.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: launch/tpu.sh --name NAME --zone ZONE [OPTION...] COMMAND [ARGUMENT...]

commands:
  create       queue for a TPU of --type, and wait until it is there
  install      copy this checkout's code and configs to every worker, and install them
  stage        copy --data, a folder or a gs:// path, to "data" on every worker, if it fits;
               stage what drjax prepare --tfds wrote, which is far smaller than the originals
  run ARGS     start drjax with ARGS on every worker, and return
  check        check a single-host TPU against its CPU, and time it
  logs         follow the output until the run ends
  stop         end the run, with a checkpoint
  resume ARGS  replace the TPU if it was preempted, then install, stage and run
  fetch URL TO copy a run's or a sweep's results from a gs:// path to a folder; it needs no TPU
  delete       delete the TPU and its disks

options:
  --project ID       default: gcloud's
  --type TYPE        such as v6e-8 or v5litepod-16
  --runtime VERSION  default: the one for --type
  --spot             cheaper, and may be preempted
  --data DATA
  --shards N         spread a sweep over N TPUs of one host each, named NAME-0 and so on
  --dry-run          print the commands, and run none
TEXT
}

fail() {
  echo "tpu.sh: error: $1" >&2
  exit 1
}

call() {
  if $dry_run; then
    printf '%q ' "$@"
    echo
  else
    "$@"
  fi
}

queue() {
  call gcloud compute tpus queued-resources "$@" "${place[@]}"
}

# Each argument stays one word on the workers, whatever characters it has.
on_workers() {
  call gcloud compute tpus tpu-vm ssh "$name" --worker=all "--command=$(printf '%q ' "$@")" \
    "${place[@]}"
}

to_workers() {
  call gcloud compute tpus tpu-vm scp --recurse "$1" "$name:$2" --worker=all "${place[@]}"
}

# Prints nothing if there is no such TPU, so that a failure of gcloud is never taken for that.
state() {
  queue list "--filter=name~/$name\$" "--format=value(state.state)"
}

check_type() {
  [[ $type ]] || fail "give --type, such as v6e-8"
  case ${runtime:+given}$type in
    given*) ;;
    v6e-*) runtime=v2-alpha-tpuv6e ;;
    v5p-*) runtime=v2-alpha-tpuv5 ;;
    v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
    v[234]-*) runtime=tpu-ubuntu2204-base ;;
    *) fail "the runtime for $type is not known; give --runtime" ;;
  esac
}

check_data() {
  [[ $data == gs://* || -d $data ]] || fail "--data is '$data'; give a folder or a gs:// path"
}

# Only with autocheckpoint, a flag of gcloud's alpha commands, does SIGTERM precede maintenance.
create() {
  call gcloud alpha compute tpus queued-resources create "$name" "--node-id=$name" \
    "--accelerator-type=$type" "--runtime-version=$runtime" --autocheckpoint-enabled \
    ${spot:+--spot} "${place[@]}"
}

wait_until_active() {
  $dry_run && return
  local now
  while now=$(state) || exit; [[ $now != ACTIVE ]]; do
    case $now in
      FAILED | SUSPEND* | '') fail "$name is ${now:-gone}; resume queues for it again" ;;
    esac
    echo "$name is $now"
    sleep 30
  done
}

install() {
  local checkout
  checkout=$(cd "$(dirname "$0")/.." && pwd)
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir "$scratch/drjax-source"
  call cp -R "$checkout"/{pyproject.toml,README.md,LICENSE,drjax,configs,launch,benchmarks} \
    "$scratch/drjax-source"
  on_workers rm -rf drjax-source
  to_workers "$scratch/drjax-source" .
  worker install
}

data_kib() {
  if [[ $data != gs://* ]]; then
    du -skL "$data" | cut -f1
  elif $dry_run; then
    echo SIZE
  else
    gcloud storage du --summarize "$data" | awk '{ printf "%d", $1 / 1024 }'
  fi
}

stage() {
  local kib
  kib=$(data_kib)
  worker room "$kib"
  if [[ $data == gs://* ]]; then
    on_workers gcloud storage rsync "$data" data --recursive --delete-unmatched-destination-objects
  else
    on_workers rm -rf data
    to_workers "$(cd "$data" && pwd -P)" data
  fi
}

worker() {
  on_workers bash drjax-source/launch/worker.sh "$@"
}

resume() {
  local now=SUSPENDED
  if $dry_run; then state; else now=$(state); fi
  case $now in
    SUSPENDING | DELETING) fail "$name is $now; try again in a few minutes" ;;
    SUSPENDED | FAILED) queue delete "$name" --force --quiet ;;
  esac
  case $now in SUSPENDED | FAILED | '') create ;; esac
  wait_until_active
  [[ $now != ACTIVE ]] || on_workers flock --nonblock drjax.lock true ||
    fail "a run is still going on $name, or it cannot be reached; see logs"
  install
  [[ -z $data ]] || stage
  worker run "$@"
}

name='' zone='' project='' type='' runtime='' data='' shards='' spot='' dry_run=false
while [[ ${1-} == -* ]]; do
  [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
  case $1 in
    -h | --help) usage && exit ;;
    --dry-run) dry_run=true ;;
    --spot) spot=yes ;;
    --name | --zone | --project | --type | --runtime | --data | --shards)
      (($# > 1)) || fail "$1 needs a value"
      printf -v "${1#--}" %s "$2"
      shift
      ;;
    *) fail "unknown option $1; see --help" ;;
  esac
  shift
done
(($#)) || fail "give a command; see --help"
command=$1
shift
if [[ $command == fetch ]]; then
  [[ $# == 2 && $1 == gs://* ]] || fail "fetch needs a gs:// path and a folder"
  call gcloud storage rsync --recursive "--exclude=(.*/)?checkpoints/" -- "$1" "$2"
  exit
fi
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || fail "give --name, in small letters, digits and hyphens"
[[ $zone ]] || fail "give --zone, such as us-east5-b"
[[ $shards =~ ^([1-9][0-9]*)?$ ]] || fail "--shards is '$shards'; give a number of TPUs"
place=("--zone=$zone" ${project:+"--project=$project"})

case $command in
  run | resume)
    [[ " $* " == *" --config"[=\ ]* ]] || fail "$command needs drjax's arguments, with --config"
    if [[ " $* " != *" --workdir"[=\ ]gs://* ]]; then
      [[ -z $shards ]] || fail "the shards meet in a bucket, so they need --workdir=gs://..."
      [[ $command == run ]] || fail "a preempted TPU loses its disks; resume needs --workdir=gs://..."
      echo "tpu.sh: without --workdir=gs://..., the results go when the TPU goes" >&2
    fi
    ;;
  *) (($# == 0)) || fail "$command takes no arguments; options go before it" ;;
esac

case $command in
  create | resume) check_type ;;
  install | stage | run | check | logs | stop | delete) ;;
  *) fail "unknown command $command; see --help" ;;
esac
if [[ $command == stage || ($command == resume && $data) ]]; then check_data; fi

on_one_tpu() {
  case $command in
    create) create; wait_until_active ;;
    install) install ;;
    stage) stage ;;
    resume) resume "$@" ;;
    delete) queue delete "$name" --force --quiet ;;
    *) worker "$command" "$@" ;;
  esac
}

if [[ -z $shards ]]; then
  on_one_tpu "$@"
  exit
fi
# Side by side, so that a TPU which is queued or still running holds up no other.
jobs=() status=0
for ((shard = 0; shard < shards; shard++)); do
  (
    name=$name-$shard
    (($# == 0)) || set -- "$@" "--config.shard=$shard" "--config.num_shards=$shards"
    on_one_tpu "$@" 2>&1 | while IFS= read -r line; do echo "$name: $line"; done
  ) &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
