"""All that a config names and that is missing or wrong. A run itself stops at the first.

Each check stands alone, and none decodes a photograph.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys, loading, settings
from drjax.data import domains, public_sets, roots
from drjax.data.labels import columns
from drjax.evaluation import scoring
from drjax.graders import model_folder, storage
from drjax.models import weights
from drjax.runtime import console
from drjax.tasks import inputs, networks, workdir
from drjax.tasks.adapt import assembly
from drjax.tasks.grade import teaching

Check = Callable[[], object]
DataSets = Callable[[ConfigDict, list[str]], list[str]]  # That a sweep needs, given those present


def require(runs: Iterable[tuple[ConfigDict, Path]], data_sets: DataSets | None = None) -> None:
    """Lists the faults of these configs in their folders, and then fails if there are any."""
    faults: list[str] = []
    for config, folder in runs:
        faults += _faults([functools.partial(workdir.check, folder, config)])
        for stage in _stages(config):
            missing = _missing_paths(stage)
            faults += missing.values()
            checks = _checks(stage, data_sets)
            faults += _faults(check for key, check in checks if key not in missing)
    distinct = list(dict.fromkeys(faults))
    for fault in distinct:
        console.say(f"To mend: {fault}")
    errors.require(not distinct, "the run cannot start; mend what is listed above")


def _faults(checks: Iterable[Check]) -> Iterator[str]:
    for check in checks:
        try:
            check()
        except (errors.DrjaxError, OSError) as error:
            yield str(error)


def _stages(config: ConfigDict) -> list[ConfigDict]:
    if config.task != "pipeline":
        return [config]
    earlier = [settings.stage(config, name) for name in settings.STAGES if config[name].enabled]
    return [*earlier, settings.grading_stage(config, {})]


def _missing_paths(config: ConfigDict) -> dict[str, str]:
    """Returns a fault for each key that names a file or folder which is not there."""
    faults = {}
    for key, value in loading.absolute_paths(keys.flatten(config.to_dict())).items():
        # Some values are lists, and others may be a name or `file.py:function`.
        parts = [value] if Path(value).exists() else keys.between_commas(value)
        local = [part for part in parts if Path(part).is_absolute() and ".py:" not in part]
        if absent := [part for part in local if not Path(part).exists()]:
            faults[key] = f"there is no {' or '.join(absent)}; check {key}"
    return faults


def _checks(config: ConfigDict, data_sets: DataSets | None) -> Iterator[tuple[str, Check]]:
    """Yields each check with the key that it is about."""
    if config.data.root and config.task in ("grade", "draug", "sweep"):
        yield from (("data.root", check) for check in _of_domains(config, data_sets))
    if config.task in ("grade", "simclr"):
        start = config.network.get("start")
        yield "train.batch_size", lambda: networks.check_batch_sizes(config.train)
        if start:
            code = networks.named_code(config.network)
            yield "network.start", lambda: storage.load(model_folder.named(start), code)
        else:
            backbone, depth = config.network.backbone, config.network.depth
            yield "network.backbone", lambda: weights.load(backbone, depth)
    if config.task == "grade":
        yield "method.teacher", lambda: teaching.load(config)
    if config.task == "draug":
        from drjax.diffusion import loading as diffusion  # Importing diffusers takes seconds.

        yield "diffusion.model", lambda: diffusion.require_files(config.diffusion.model)
    if config.task == "adapt":
        root, target = config.data.root, config.data.target
        yield "data.root", lambda: roots.stream(roots.of_run(root), target)
        if config.model:
            yield "model", lambda: assembly.load_grader(config.model, config.grader, None)


def _of_domains(config: ConfigDict, data_sets: DataSets | None) -> Iterator[Check]:
    """Yields checks of the names, and then of each chosen domain's label files."""
    data = config.data
    find = functools.cache(lambda: inputs.find(data))
    yield find
    try:
        present = find()
    except errors.DrjaxError:
        return
    listed = [data.get(key, "") for key in ("sources", "domains", "target")]
    for name in keys.between_commas(",".join(listed)):
        yield functools.partial(domains.spell, present, name)
    wanted = {name.casefold() for name in keys.between_commas(",".join(listed))}
    takes_all = not (data.get("sources") or data.get("domains"))
    needed = data_sets(config, list(present)) if data_sets and config.task == "sweep" else []
    for name in needed:
        if not (found := public_sets.matching(name, present)):
            yield functools.partial(public_sets.folder, name, [])
        elif name in public_sets.GRADED and takes_all:
            wanted |= {folder.casefold() for folder in found}
    for name, domain in present.items():
        if (takes_all and not needed) or name.casefold() in wanted:
            yield functools.partial(scoring.hold_out, domain, columns.parse(data.columns))
