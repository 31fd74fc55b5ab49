"""Compiles every full-size step for GPUs that are not there, and reads what the compiler made.

It needs the `cuda` extra, and no card. Nothing runs and nothing is autotuned, so a real card may
choose other kernels and workspaces. Each step and machine gets a record and its program's text in
--out, and one that has a record is not compiled again. The exit status is 1 if a step fails to
compile or does not fit.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import absent_gpus, full_size_steps
from drjax.runtime import files

Record = dict[str, Any]
COLLECTIVES = "all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute"
_STEPS = full_size_steps.STEPS | full_size_steps.SMALL_STEPS
# The whole of DreamBooth is not for a T4, and its LoRA preset is for one device.
_NOT_MEANT = {("dreambooth", "t4"), ("lora", "8xh100")}
_NOT_MEANT |= {("large_input", "t4"), ("large_input", "8xh100")}  # Its micro-batch is one H100's.
_OPTIONS = {
    # On a card, XLA tries Triton's tilings beside cuBLAS and drops those that fail. Without one it
    # takes the first tiling, and stops if that fails. So every multiplication goes to cuBLAS.
    "xla_gpu_enable_triton_gemm": False,
    # Buffers are assigned before machine code is made, so polishing that would only take time.
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}
_REMATERIALIZATION = "Involuntary full rematerialization"
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")


def main() -> int:
    machines = absent_gpus.MACHINES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=_STEPS, default=list(full_size_steps.STEPS))
    parser.add_argument("--machines", nargs="+", choices=machines, default=list(machines))
    parser.add_argument("--out", type=Path, default=Path("runs/compiled"))
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(_compile(options.steps[0], options.machines[0], options.out)))
        return 0
    print("| Step | Machine | Arguments | Temporaries | Peak | Fits | Collectives | Exchanged |")
    print("|---|---|---|---|---|---|---|---|")
    status = 0
    for name in options.steps:
        for machine in options.machines:
            if (name, machine) in _NOT_MEANT:
                continue
            found = record(name, machine, options.out)
            print(f"| {name} | {machine} | {_cells(found)} |", flush=True)
            if not found.get("fits"):
                status = 1
    return status


def record(name: str, machine: str, folder: Path) -> Record:
    """Each compiles in a process of its own, as XLA may abort, and logs past Python."""
    path = folder / f"{name}-{machine}.json"
    if path.exists():
        return json.loads(path.read_text())
    command = [sys.executable, __file__, "--worker", f"--out={folder}"]
    command += ["--steps", name, "--machines", machine]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        files.write_text(path.with_suffix(".log"), done.stderr)
        return {"failure": f"failed; see {path.with_suffix('.log')}"}
    found = json.loads(done.stdout) | {"rematerializations": done.stderr.count(_REMATERIALIZATION)}
    files.write_text(path, json.dumps(found, indent=2))
    return found


def exchanges(program: str, kind: str) -> list[int]:
    """Returns the bytes of each result of one of the `COLLECTIVES` in a compiled program."""
    results = re.findall(rf"= (.*?) {kind}(?:-done)?\(", program)
    return [sum(map(_bytes, _ARRAY.finditer(result))) for result in results]


def _bytes(array: re.Match[str]) -> int:
    bits, shape = array.groups()
    return math.prod(map(int, re.findall(r"\d+", shape))) * int(bits or 8) // 8


def _compile(name: str, machine_name: str, folder: Path) -> Record:
    jax.config.update("jax_enable_compilation_cache", False)
    machine, started = absent_gpus.MACHINES[machine_name], time.process_time()
    with absent_gpus.assume(machine):
        compiled = _STEPS[name]().lower().compile(_OPTIONS)
    memory: Any = compiled.memory_analysis()
    program = compiled.as_text() or ""
    files.write_text(folder / f"{name}-{machine_name}.hlo", program)
    arguments, temporaries = memory.argument_size_in_bytes, memory.temp_size_in_bytes
    peak = arguments + temporaries + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "jax": jax.__version__,
        "cpu_seconds": round(time.process_time() - started),
        "arguments": arguments,
        "temporaries": temporaries,
        "peak": peak,
        "fits": peak <= machine.card.usable_memory,
        "collectives": {kind: len(exchanges(program, kind)) for kind in COLLECTIVES},
        "exchanged": {kind: sum(exchanges(program, kind)) for kind in COLLECTIVES},
        "loops": program.count(" while("),
        "fused_attentions": program.count('custom_call_target="__cudnn$fmha'),
    }


def _cells(found: Record) -> str:
    if "failure" in found:
        return found["failure"]
    sizes = [f"{found[key] / 2**30:.2f} GiB" for key in ("arguments", "temporaries", "peak")]
    collectives = ", ".join(f"{n} {kind}" for kind, n in found["collectives"].items() if n)
    exchanged = f"{sum(found['exchanged'].values()) / 2**20:.0f} MiB" if collectives else ""
    return " | ".join([*sizes, "yes" if found["fits"] else "NO", collectives, exchanged])


if __name__ == "__main__":
    sys.exit(main())
