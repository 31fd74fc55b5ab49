"""A SimCLR run, which leaves a backbone that any grading method can start from."""

import functools
from pathlib import Path

from drjax import errors, records
from drjax.config import loading
from drjax.data import loader, protocols, provenance
from drjax.data.images import crop
from drjax.methods import network, simclr
from drjax.models import weights
from drjax.report import contact_sheet, curves
from drjax.runtime import console, mesh, platforms, run_folder
from drjax.tasks import inputs, networks, unlabelled, workdir, workload
from drjax.training import loop, optim

_COLUMNS = ["domain", "image", "sha256", "status"]
_PANELS = {
    "NT-Xent": {"train/loss": "Loss"},
    "Views that find their partner": {"train/matched": "Share"},
}


def plan(experiment: loading.Experiment, folder: Path) -> workload.Work:
    config = experiment.config
    networks.check_batch_sizes(config.train)
    errors.require(
        not weights.is_code(config.network.backbone),
        "SimCLR cannot store a network of your own; use another network.backbone, or in a "
        "pipeline add --config.simclr.enabled=false",
    )
    sources, targets = unlabelled.survey(config)
    backbone, earlier = networks.load_backbone(config.network.backbone, config.network)
    size, keep_overlap = crop.side(config.network.image_size), config.data.keep_published_overlap
    table, held_out, pixels = unlabelled.prepare(sources, targets, size, keep_overlap)
    if earlier:
        what = f"the backbone {config.network.backbone}"
        provenance.require_unseen(earlier, held_out, what, keep_overlap)
    used = table[table["status"] == records.OK]
    examples = unlabelled.examples(used, pixels)
    num_steps = networks.num_steps(config.train, len(used))
    job = loop.Job(
        method=simclr.create(networks.setup(config, backbone), **config.method),
        optimizer=optim.make(num_steps, **config.optimizer),
        batches=functools.partial(loader.batches, [examples], config.train.batch_size, config.seed),
        seed=config.seed,
        num_steps=num_steps,
        log_every=config.train.log_every_steps,
        checkpoint_every=config.train.checkpoint_every_steps,
        precision=platforms.precision(config.network.precision),
    )

    def run() -> None:
        with workdir.claim(folder, config, {run_folder.SPLIT: table[_COLUMNS]}):
            if not (folder / run_folder.BACKBONE).exists():
                audited = protocols.audited_targets(targets, sources, keep_overlap)
                _train(job, backbone, provenance.of(used, audited, earlier), folder)
            history = workdir.read_history(folder)
            last = {name: history[-1][f"train/{name}"] for name in ("loss", "matched")}
            made = [
                curves.draw("training", "SimCLR's training, by step.", history, _PANELS),
                contact_sheet.sample(used, pixels),
            ]
            facts = unlabelled.describe(table)
            workdir.finish_stage(folder, experiment, facts, made, {"count": len(used), **last})

    def stages() -> list[workload.Stage]:
        inputs.warn_if_enlarged(used, config.network.image_size)
        return [workload.training("SimCLR", job, config)]

    return workload.Work(run, stages)


def _train(job: loop.Job, backbone: weights.Backbone, seen: provenance.Seen, folder: Path) -> None:
    console.say(f"Training simclr for {job.num_steps} steps on {mesh.describe()}.")
    chosen, frozen, history = loop.train(job, folder)
    first, last = (row["train/loss"] for row in (history[0], history[-1]))
    console.say(f"NT-Xent went from {first:.2f} to {last:.2f}.")
    workdir.write_history(folder, history)
    variables = network.variables(chosen.params, frozen, chosen.carry)
    tensors = weights.to_tensors(variables, backbone.architecture)
    provenance.save(folder / run_folder.BACKBONE, seen, {"method": "simclr"}, tensors)
