"""The settings of adaptation to a stream."""

from drjax.config import keys
from drjax.config.keys import Key
from drjax.config.recipes import grade

_SHARED = "seed", "data.root", "data.target", "data.columns"
OPTIONS = "options"  # The group that holds any options of the user's own adapter
_STREAM = {
    "batch_size": Key(64, "Photographs per batch, on any number of devices", keys.POSITIVE),
    "order": Key(
        "shuffled",
        "The shuffle follows the seed and each file's content, as paths may spell out the grade",
        keys.one_of("shuffled", "name"),
    ),
    "write_photographs": Key(
        False, "Writes what `dust`, `gues` or `blend` makes of each photograph"
    ),
    "checkpoint_every_steps": Key(20, "Batches between saves", keys.POSITIVE, may_change=True),
}
_GRADER = {
    "code": Key("", "The files of a network of your own that the model needs, between commas"),
    "image_size": Key(224, "The side of the crops that a black box gets", keys.IMAGE_SIZE),
    "logits": Key(False, "Whether a black box returns logits"),
    "layout": Key(
        "NCHW",
        "The order of the axes in an ONNX file's input",
        keys.Check(lambda layout: layout.upper() in ("NCHW", "NHWC"), "NCHW or NHWC"),
    ),
    "pixel_range": Key(1.0, "The value of white in an ONNX file's input", keys.POSITIVE),
    "mean": Key("0.485,0.456,0.406", "What is then subtracted from each channel"),
    "std": Key("0.229,0.224,0.225", "What each channel is then divided by"),
    "output": Key("", "The name of an ONNX file's output, if it has several"),
}
_GUES = {
    "width": Key(128, "Channels in the generator's first layer", keys.between(1, 256)),
    "num_latents": Key(10, "The generator's latent dimensions", keys.between(1, 256)),
    "image_size": Key(
        224,
        "The side of the generator's input. Its output is resized to the grader's",
        keys.Check(
            lambda side: 32 <= side <= 1024 and side % 16 == 0, "a multiple of 16, 32 to 1024"
        ),
    ),
    "reconstruction_weight": Key(
        1e-4, "It multiplies a sum over pixels, so raise it for a smaller size", keys.POSITIVE
    ),
    "kl_weight": Key(1.0, "Multiplies the latents' KL divergence", keys.NOT_NEGATIVE),
    "optimizer": Key("rmsprop", "The generator's optimizer", keys.one_of("rmsprop", "sgd")),
    "learning_rate": Key(0.3, "RMSProp's is scaled down for each layer", keys.POSITIVE),
    "start_dark": Key(
        True, "The generator's first output is near 0, as its ideal output mostly is"
    ),
}
_PREVALENCE = {
    "source": Key(
        "", "Each grade's count or share in the grader's training data. A drjax model knows it"
    ),
    "prior_count": Key(
        100.0,
        "The estimate starts at the source's, with the weight of so many photographs",
        keys.POSITIVE,
    ),
    "memory": Key(2000, "Past so many photographs, older ones fade", keys.POSITIVE),
}
_KEYS = {
    **keys.pick(grade.RECIPE.keys, *_SHARED),
    "model": Key("", "The grader: a run's folder, an `.onnx` file or `file.py:function`"),
    "adapter": Key("gues", "Built-in ones or your own `file.py:function`, between plus signs"),
    "stream": _STREAM,
    "grader": _GRADER,
    "anchor.memory": Key(
        1000, "The shift is measured on so many of the latest photographs", keys.at_least(30)
    ),
    "gues": _GUES,
    "prevalence": _PREVALENCE,
    "white_box.learning_rate": Key(
        2.5e-4,
        "The rate of TENT, SHOT-IM and SAR at batch 64, and in proportion at other sizes",
        keys.POSITIVE,
    ),
}
_SMALL = {"stream.batch_size": 16, "gues.width": 8}

RECIPE = keys.Recipe(
    keys=keys.flatten(_KEYS),
    presets={
        # The released warm-up never ends, and holds the nominal 1e-5 at this rate.
        "paper": {"gues.optimizer": "sgd", "gues.learning_rate": 1.3e-6, "gues.start_dark": False},
        # The weight makes up for a sum over a quarter of the pixels.
        "cpu": {**_SMALL, "gues.image_size": 112, "gues.reconstruction_weight": 4e-4},
    },
    demo={
        **_SMALL,
        "data.target": grade.RECIPE.demo["data.target"],
        "stream.batch_size": 5,
        "gues.image_size": 64,
        "gues.reconstruction_weight": 1.2e-3,
    },
)
