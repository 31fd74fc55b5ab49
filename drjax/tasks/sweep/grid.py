"""Expands a sweep's config into its runs, and the places of their scores in the table."""

import hashlib
import inspect
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from drjax import errors
from drjax.adapters import catalogue
from drjax.config import keys, loading, settings
from drjax.config.recipes import adapt, sweep
from drjax.data import manifest, protocols
from drjax.runtime import run_folder, run_mirror, user_code
from drjax.tasks import networks, workdir
from drjax.tasks.sweep import outside_data, search
from drjax.tasks.sweep.design import Cell, Row, Run

_CHOSEN = "chosen"  # The one row of a sweep that chooses among its methods
_SET_BY = {
    "seed": "seeds",
    "data.root": "data.root",
    "data.target": "data.target",
    "data.sources": "data.domains",
    "data.columns": "data.columns",
    "model": "methods",
    "adapter": "adapters",
    "stream.batch_size": "batch_sizes",
}
_ADAPTER_CONFIG = "gues"


class _Method(NamedTuple):
    name: str
    reference: str
    overrides: keys.Overlay
    free: keys.Overlay  # The values that a search may vary
    values: str = ""  # Those of one trial, which `overrides` then has

    def seed_folder(self, seed: int) -> str:
        return f"seed-{seed}-{_digest(self.values)}" if self.values else f"seed-{seed}"


class _Row(NamedTuple):
    """A listed method, with those of the `run` keys that its config has and a study's changes."""

    reference: str
    overrides: keys.Overlay
    values: keys.Overlay  # Of all its keys


class _Adapter(NamedTuple):
    name: str  # As listed
    config: str  # With its preset
    overrides: keys.Overlay
    batch_size: int = 0  # If the sweep varies it


def expand(
    config: ConfigDict,
    cases: Sequence[protocols.Case],
    folder: Path,
    present: Mapping[str, manifest.Domain] = {},
) -> list[Cell]:
    """Returns the cells in the order of the work: by seed, so that a whole table comes early."""
    seeds = _numbers("seeds", config.seeds)
    errors.require(seeds, "seeds is empty; list one or more, as in 0,1,2")
    data = {"data.root": config.data.root} if config.data.root else {}
    data["data.columns"] = config.data.columns
    methods = _with_trials(config, _methods(config, cases, data, present))
    adapters = _adapters(config, data)
    cells = []
    for seed, case, method in itertools.product(seeds, cases, methods):
        trained = _training(method, case.split, seed, folder)
        first = Cell(Row(method.name, method.name), case, "", seed, trained, method.values)
        if config.choose_among == "methods":
            values = ", ".join(filter(None, [method.name, method.values]))
            first = first._replace(row=Row(_CHOSEN, _CHOSEN), values=values)
        if first.values:
            first = first._replace(evidence=_evidence(config, method, first, folder))
        for target in case.targets:
            cell = first._replace(target=target)
            cells += [cell, *(_adapted(cell, method, adapter, folder) for adapter in adapters)]
    return cells


def data_sets(config: ConfigDict, present: Sequence[str]) -> list[str]:
    """Returns the public data sets that the sweep needs."""
    names = list(protocols.data_sets(config.protocol, present))
    for entry in keys.between_commas(config.methods):
        row = _row(config, entry, {"data.root": config.data.root})
        names += itertools.chain(*outside_data.needed(config, row.values).values())
    return list(dict.fromkeys(names))


def _adapted(cell: Cell, method: _Method, adapter: _Adapter, folder: Path) -> Cell:
    of_stream = {"seed": cell.seed, "data.target": cell.target, "model": cell.run.folder}
    if code := networks.named_code(cell.run.experiment.config.network):
        of_stream["grader.code"] = code
    experiment = loading.load(adapter.config, adapter.overrides | of_stream)
    resolved, size = experiment.config.adapter, experiment.config.stream.batch_size
    name = f"{cell.row.method} + {adapter.name}"
    if adapter.batch_size:
        name += f", batch {size}"
    parts = f"{method.name}+{resolved}-{size}", cell.case.split.name, cell.target
    place = _folder(folder, *parts, method.seed_folder(cell.seed))
    row = Row(name, cell.row.method, resolved, size, adapter.name)
    return cell._replace(row=row, run=Run(experiment, place, (cell.run,)))


def _with_trials(config: ConfigDict, methods: Sequence[_Method]) -> list[_Method]:
    free = {method.name: method.free for method in methods}
    searched = _passed_on(config, "search")
    for key in searched.keys() & _passed_on(config, "run").keys():
        raise errors.DrjaxError(f"both run.{key} and search.{key} are set; keep one")
    tried = search.trials_by_method(searched, free, config.num_trials)
    return [
        method._replace(overrides=method.overrides | values, values=search.describe(values))
        for method in methods
        for values in tried[method.name]
    ]


def _evidence(config: ConfigDict, method: _Method, trial: Cell, folder: Path) -> tuple[Cell, ...]:
    """Returns the trial's own run, for its validation, or else a run without each source."""
    if config.choose_on == "validation":
        errors.require(
            trial.run.experiment.config.data.validation_fraction > 0,
            "the search has no validation photographs; raise run.data.validation_fraction",
        )
        return (trial,)
    split = trial.case.split
    errors.require(
        len(split.sources) > 1, "one source cannot be left out; use --config.choose_on=validation"
    )
    cells = []
    for name in split.sources:
        others = tuple(source for source in split.sources if source != name)
        inner = protocols.Split(f"{split.name}-without-{name}", others, (name,))
        cells.append(trial._replace(target=name, run=_training(method, inner, trial.seed, folder)))
    return tuple(cells)


def _methods(
    config: ConfigDict,
    cases: Sequence[protocols.Case],
    data: keys.Overlay,
    present: Mapping[str, manifest.Domain],
) -> list[_Method]:
    split = cases[0].split
    usual = sweep.ONE_SOURCE if len(split.sources) == 1 else sweep.ALL
    is_published = protocols.is_published(config.protocol, [*split.sources, *split.targets])
    listed = keys.between_commas(config.methods)
    given = _passed_on(config, "run")
    of_any_method: keys.Overlay = {}
    by_name: dict[str, _Method] = {}
    for entry in listed or keys.between_commas(usual if config.data.root else sweep.DEMO):
        reference, overrides, of_method = _row(config, entry, data)
        of_any_method |= of_method
        name = re.sub(r"\.py(?=:|$)", "", Path(entry).name).replace(":", "-")
        errors.require(
            name not in by_name, f"methods has two rows named {name}; keep or rename one"
        )
        if is_published:
            overrides.setdefault(protocols.OVERLAP_KEY, True)
        overrides |= outside_data.overrides(outside_data.needed(config, of_method), present)
        free = {key: value for key, value in of_method.items() if key not in (*overrides, "task")}
        by_name[name] = _Method(name, reference, overrides, free)
    if unused := set(given) - set(of_any_method):
        raise loading.unknown_key(
            f"run.{min(unused)}", {f"run.{name}": None for name in of_any_method}
        )
    return list(by_name.values())


def _row(config: ConfigDict, entry: str, data: keys.Overlay) -> _Row:
    file, changes = sweep.ROWS.get(entry, (entry, {}))
    reference = loading.with_preset(file, config.preset)
    own = keys.flatten(loading.load(reference, data).config.to_dict())
    errors.require(
        own["task"] in ("grade", "pipeline"),
        f"{entry} trains no grader; in methods, list configs such as erm and pipeline",
    )
    overrides = {key: value for key, value in _passed_on(config, "run").items() if key in own}
    overrides = data | overrides | changes
    values = keys.flatten(loading.load(reference, overrides).config.to_dict())
    return _Row(reference, overrides, values)


def _training(method: _Method, split: protocols.Split, seed: int, folder: Path) -> Run:
    of_run = {"seed": seed, "data.sources": split.sources, "data.target": split.targets}
    experiment = loading.load(method.reference, method.overrides | of_run)
    config = experiment.config
    place = _folder(folder, method.name, split.name, method.seed_folder(seed))
    networks.check_batch_sizes(config.train)
    if config.task == "grade":
        return Run(experiment._replace(name=method.name), place)
    errors.require(
        not (config.draug.enabled and config.data.synthetic),
        f"{method.name} makes its own synthetic images; leave run.data.synthetic out",
    )
    needs = {}
    if config.draug.enabled:  # First, as models that are reused may be refused
        needs["data.synthetic"] = _synthesis(config, split, folder)
    if config.simclr.enabled:
        needs["network.backbone"] = _pretraining(config, split, folder)
    rest = settings.grading_stage(config, {key: str(run.folder) for key, run in needs.items()})
    return Run(loading.Experiment(method.name, rest), place, tuple(needs.values()))


def _synthesis(pipeline: ConfigDict, split: protocols.Split, folder: Path) -> Run:
    """The diffusion models are a stage of their own, so that any number of images shares them."""
    listed = keys.between_commas(pipeline.draug.generate.domains)
    held_out = {name.lower() for name in split.targets}
    parents = [name for name in listed if name.lower() not in held_out]
    errors.require(
        parents or not listed,
        f"run.draug.generate.domains names no source of {split.name}; add one",
    )
    changes = {"generate.domains": ",".join(parents)} if parents != listed else {}
    if pipeline.draug.diffusion.reuse:
        return _stage(pipeline, "draug", changes, folder)
    few = {"generate.images_per_domain": 5, "check.grader": ""}
    models = _stage(pipeline, "draug", changes | few, folder)
    tuned_on = pipeline.draug.diffusion.domains
    if _serves_all_splits(keys.between_commas(tuned_on), split, models):
        shared = {"data.sources": tuned_on, "generate.domains": "", **_all_held_out(split)}
        models = _stage(pipeline, "draug", shared | few, folder)
    images = _stage(pipeline, "draug", changes | {"diffusion.reuse": str(models.folder)}, folder)
    return images._replace(needs=(models,))


def _pretraining(pipeline: ConfigDict, split: protocols.Split, folder: Path) -> Run:
    own = _stage(pipeline, "simclr", {}, folder)
    names = [Path(path).name for path in keys.between_commas(pipeline.simclr.unlabelled)]
    if _serves_all_splits(names, split, own):
        return _stage(pipeline, "simclr", {"data.sources": "", **_all_held_out(split)}, folder)
    return own


def _serves_all_splits(trained_on: Sequence[str], split: protocols.Split, own: Run) -> bool:
    """A stage that learns from none of the protocol's domains is run once, with all held out.

    A sweep that has begun the split's `own` stage goes on with that.
    """
    inside = {name.lower() for name in (*split.sources, *split.targets)}
    is_outside = inside.isdisjoint(name.lower() for name in trained_on)
    return bool(trained_on) and is_outside and not own.folder.exists()


def _all_held_out(split: protocols.Split) -> keys.Overlay:
    return {"data.target": ",".join(sorted([*split.sources, *split.targets]))}


def _stage(pipeline: ConfigDict, name: str, changes: keys.Overlay, folder: Path) -> Run:
    """A stage's folder follows from its settings, so rows and seeds that agree on them share it."""
    config = settings.assign(settings.stage(pipeline, name), {"seed": 0, **changes})
    # Without the defaults, so that a key which a later release adds moves no folder.
    recipe = settings.STAGES[name]
    values = keys.flatten(config.to_dict()).items() - recipe.defaults.items()
    later = workdir.LATER_PRESET_KEYS
    deciding = [
        (key, run_mirror.as_stored(value))
        for key, value in values
        if not recipe.may_change(key) and key not in later
    ]
    digest = _digest(repr(sorted(deciding)))
    return Run(loading.Experiment(name, config), folder / run_folder.STAGES / f"{name}-{digest}")


def _passed_on(config: ConfigDict, group: str) -> keys.Overlay:
    values = keys.flatten(config[group].to_dict())
    if taken := set(values) & set(_SET_BY):
        key = min(taken)
        raise errors.DrjaxError(f"the sweep sets {group}.{key} itself; use {_SET_BY[key]}")
    return values


def _numbers(key: str, listed: str) -> list[int]:
    words = listed.strip("[]() ").replace(",", " ").split()
    errors.require(
        all(word.isdecimal() for word in words),
        f"{key} is {listed!r}; use whole numbers between commas",
    )
    return list(dict.fromkeys(map(int, words)))


def _folder(sweep_folder: Path, *names: str) -> Path:
    """A name that is not plain gets a digest, so that no two share a folder."""
    plain = (re.sub(r"[^\w+-]+", "_", name) for name in names)
    parts = (a if a == b else f"{a}-{_digest(b)}" for a, b in zip(plain, names, strict=True))
    return sweep_folder.joinpath(run_folder.RUNS, *parts)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def _adapters(sweep_config: ConfigDict, data: keys.Overlay) -> list[_Adapter]:
    """Returns the listed adapters with the `adapt` keys. An option goes to those that have it."""
    sizes, given = (
        _numbers("batch_sizes", sweep_config.batch_sizes),
        _passed_on(sweep_config, "adapt"),
    )
    names = list(dict.fromkeys(map(catalogue.spell, keys.between_commas(sweep_config.adapters))))
    errors.require(
        names or not (sizes or given), "batch_sizes and adapt keys need adapters; list one or more"
    )
    given = data | given
    options = keys.pick(given, adapt.OPTIONS)
    adapters, unused = [], set(options)
    for name in names:
        config, adapter = _with_config(name, sweep_config.preset)
        own = keys.flatten(loading.load(config, {}).config.to_dict())
        values = {key: value for key, value in given.items() if key not in options or key in own}
        unused -= set(values)
        values["adapter"] = adapter
        sized = [_Adapter(name, config, values | {"stream.batch_size": n}, n) for n in sizes]
        adapters += sized or [_Adapter(name, config, values)]
    if unused:
        raise errors.DrjaxError(f"no adapter's config has {min(unused)}; check adapt.{min(unused)}")
    return adapters


def _with_config(name: str, preset: str) -> tuple[str, str]:
    """Returns the config of a listed adapter, and the value of its key `adapter`.

    The user's function runs with the config in its file, if that is the function's own.
    """
    usual = loading.with_preset(_ADAPTER_CONFIG, preset)
    *built_in, last = sorted(name.split("+"), key=lambda part: part not in catalogue.NAMES)
    if loading.split_preset(last)[0].endswith(".py") and not _names_function(last):
        config = loading.with_preset(last, preset)
        settings = loading.load(config, {}).config
        errors.require(settings.task == "adapt", f"{last} is no adapter's config; check adapters")
        return config, "+".join([*built_in, settings.adapter])
    reference = catalogue.parse(name).grading
    if not user_code.is_reference(reference):
        return usual, name
    file = _file_of(reference)
    if not file or b"get_config" not in file.read_bytes():
        return usual, name
    config = loading.with_preset(str(file), preset)
    named = catalogue.parse(loading.load(config, {}).config.get("adapter", "none")).grading
    is_its_own = named.rpartition(":")[2] == reference.rpartition(":")[2]
    return config if is_its_own else usual, name


def _names_function(entry: str) -> bool:
    return loading.split_preset(entry)[1] not in ("", *adapt.RECIPE.presets)


def _file_of(reference: str) -> Path | None:
    function, place = user_code.load(reference, "adapter", "adapters"), reference.rpartition(":")[0]
    file = place if place.endswith(".py") else getattr(inspect.getmodule(function), "__file__", "")
    return Path(file) if file else None
