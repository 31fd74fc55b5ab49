"""The vocabulary and the records that the layers share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # Screening uses these names, and must not wait for JAX.
    import jax

GRADE_NAMES = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
NUM_GRADES = len(GRADE_NAMES)
REFERABLE_GRADE = 2
PROBABILITY_COLUMNS = [f"p{grade}" for grade in range(NUM_GRADES)]
LESIONS = {  # By the abbreviation that ends a mask's name
    "MA": "microaneurysms",
    "HE": "haemorrhages",
    "EX": "hard exudates",
    "SE": "soft exudates",
}
OK = "ok"  # The status of a photograph that was read; any other status is the reason why not.
OUTCOMES = REFER, RETAKE, CLEAR = "refer", "retake", "clear"  # The most urgent first
URGENT, ROUTINE = "urgent", "routine"  # Of a referral
DISCLAIMER = "drjax is research software, not a medical device. Do not base care on its grades."
NOT_CLEARED = (
    "Clear does not mean a healthy eye. It leaves out glaucoma and other changes of the disc, "
    "subtle disease of the macula, and anything outside the photographed field."
)
DEMO = (
    "Demo: no data.root was given, so this run uses generated phantom eyes and a small budget. "
    "Its results show that drjax works, not how well it grades."
)

Tree = Any  # Nested dictionaries of arrays.
Scalars = dict[str, "jax.Array"]
Loss = tuple["jax.Array", tuple[Tree, Scalars]]  # What a method's `loss` returns


class Batch(NamedTuple):
    """The global batch. Unlabelled data has no grade or domain."""

    image: Any  # uint8 [B, H, W, 3]
    valid: Any  # bool [B]; false for padding
    grade: Any = None  # int32 [B]
    domain: Any = None  # int32 [B]; an index into the sources
    maps: Any = None  # What the frozen stages give for a view, if that is computed once
    oedema: Any = None  # int32 [B]; 1 for macular oedema, 0 for none and -1 for no label
    masked: Any = None  # uint8 [M, H, W, 4]: other photographs, with a bit for each lesion's mask
    masked_maps: Any = None  # As `maps`, for those
    unlabelled: Any = None  # Another batch, without grades, if the method asks for one
    teacher: Any = None  # float32 [B, 5]: the probabilities that distillation learns


class Method(NamedTuple):
    """A way to train, as two pure functions.

    `init(key, batch)` gives `(params, frozen, carry)`: what gets gradients, what never
    changes, and what changes without gradients, such as BatchNorm statistics.
    `loss(params, frozen, carry, batch, key, step)` gives `(loss, (carry, scalars))`.
    """

    init: Callable[["jax.Array", Batch], tuple[Tree, Tree, Tree]]
    loss: Callable[[Tree, Tree, Tree, Batch, "jax.Array", "jax.Array"], Loss]


# A grader that can only be called: probabilities [B, 5] for uint8 images and their `valid`.
BlackBox = Callable[[Any, Any], Any]


class Adapted(NamedTuple):
    probabilities: Any  # [B, 5]; None if there is no grader
    scalars: Scalars
    overlays: Any = None  # What was blended into the photographs, [B, H, W, 3] in [0, 1]


class Adapter(NamedTuple):
    """A way to adapt to a stream. It gets no labels, and keeps all change in its state.

    `init(key)` gives the state, and `step(state, images, valid, key)` gives `(state, adapted)`.
    """

    init: Callable[["jax.Array"], Tree]
    step: Callable[[Tree, Any, Any, "jax.Array"], tuple[Tree, Adapted]]
