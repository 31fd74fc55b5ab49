"""The settings of a sweep, and the rows of the papers' studies."""

from drjax.config import keys
from drjax.config.keys import Key
from drjax.config.recipes import grade

ONE_SOURCE = "erm,gdrnet,vae_dg,selfreg,sd,mixup,dgadr"  # The others compare domains.
ALL = "erm,gdrnet,drgen,fishr,vae_dg,selfreg,sd,mixup,dct,dgadr"
DEMO = "erm,dgadr"
OPEN_GROUPS = "run.", "adapt.", "search."  # They hold any keys of the runs.


def _only(*parts: str) -> keys.Overlay:
    """Returns the changes to the pipeline that switch its other components off."""
    names = {"trivial": "augment.trivial", "draug": "draug.enabled", "simclr": "simclr.enabled"}
    switches: keys.Overlay = {key: part in parts for part, key in names.items()}
    return switches if "alignment" in parts else switches | {"method.alignment_weight": 0}


_ROW_E = "trivial", "draug", "alignment"
COMPONENTS = {
    "trivial": "TrivialAugment",
    "draug": "DR-Aug",
    "alignment": "DomAlign",
    "simclr": "SimCLR",
}
ABLATION: dict[str, tuple[str, ...]] = {
    "row_a": (),
    "row_b": ("trivial",),
    "row_c": ("draug",),
    "row_d": ("trivial", "draug"),
    "row_e": _ROW_E,
    "row_f": (*_ROW_E, "simclr"),
}
_LOSSES = "cross_entropy", "weighted_cross_entropy", "focal"
# Names that `methods` takes beside configs: each is a config with changes.
ROWS: dict[str, tuple[str, keys.Overlay]] = {
    **{name: ("pipeline", _only(*parts)) for name, parts in ABLATION.items()},
    **{name: ("erm", {"loss.name": name}) for name in _LOSSES[1:]},
    **{f"{name}_dgadr": ("pipeline", _only(*_ROW_E) | {"loss.name": name}) for name in _LOSSES},
    "synthetic_0": ("pipeline", _only("trivial", "alignment", "simclr")),
    **{
        f"synthetic_{n}": (
            "pipeline",
            _only(*_ROW_E, "simclr") | {"draug.generate.images_per_domain": n},
        )
        for n in (250, 500, 1000)
    },
}


_GUES = {
    "protocol": "gues",
    "methods": "gues_source",
    "seeds": "0",
    "adapters": "gues,shot_im,tent,shot_im+gues,tent+gues",
    "batch_sizes": "2,4,8,16,32,64",
}


def _rows_starting(start: str) -> str:
    return ",".join(name for name in ROWS if name.startswith(start))


RECIPE = keys.Recipe(
    keys={
        **keys.pick(grade.RECIPE.keys, "data.root", "data.columns"),
        "data.target": Key("", "Only these targets, between commas. By default, all"),
        "data.domains": Key("", "The domains that the protocol may use. By default, all"),
        "protocol": Key("leave_one_out", "Or `dgadr`, `gdrbench`, `single_source` or `gues`"),
        "methods": Key(
            "",
            "Configs by name or path, or the studies' rows. By default, all that suit the protocol",
        ),
        "preset": Key("", "The preset of every run whose config names none"),
        "seeds": Key("0,1,2", "The runs' seeds, between commas"),
        "adapters": Key("", "Each is applied to each method's grader"),
        "batch_sizes": Key("", "The streams' batch sizes. By default, their own"),
        "baseline": Key("", "The method that the others are compared with. By default, `erm`"),
        "titles": Key("", "Names for the tables, as in `vrex=V-REx`, between commas"),
        "predictions": Key(
            "", "Rows from another code base, as in `NAME=grades/{target}.csv`, between commas"
        ),
        "num_trials": Key(
            0,
            "The draws from `search` for each method; 0 takes the whole grid",
            keys.NOT_NEGATIVE,
        ),
        "choose_among": Key(
            "trials",
            "A search chooses among each method's `trials`, or among all `methods` and theirs",
            keys.one_of("trials", "methods"),
        ),
        "choose_on": Key(
            "validation",
            "Where a search compares its trials: on the sources' `validation` photographs, or on "
            "each `left_out_source` in turn",
            keys.one_of("validation", "left_out_source"),
        ),
        "choose_by": Key(
            "auc",
            "The score that it compares",
            keys.one_of("accuracy", "auc", "f1", "qwk", "referable_auc"),
        ),
        "shard": Key(0, "This machine's number, from 0"),
        "num_shards": Key(1, "The machines that share the sweep", keys.POSITIVE),
    },
    presets={
        "cpu": {"preset": "cpu", "seeds": "0"},
        "paper": {"preset": "paper", "protocol": "dgadr", "methods": f"{ALL},pipeline"},
        "ablation": {
            "protocol": "gdrbench",
            "methods": _rows_starting("row_"),
            "seeds": "0",
            "run.train.num_epochs": 100,
        },
        "losses": {
            "protocol": "dgadr",
            "methods": ",".join(["erm", *map(_rows_starting, _LOSSES)]),
            "seeds": "0",
        },
        "synthetic": {
            "protocol": "gdrbench",
            "methods": _rows_starting("synthetic_"),
            "seeds": "0",
        },
        "gues": _GUES,
        "gues_paper": {**_GUES, "preset": "paper"},
    },
    demo={
        "protocol": "leave_one_out",
        "data.target": "dusk,rose",
        "seeds": "0,1",
        "run.train.num_steps": 120,
    },
)
