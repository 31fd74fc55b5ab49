"""The recipes that the search compares."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Arm:
    """The defaults are DINOv2-S without its corner patches, tuned at low rank and 448 px."""

    size: int = 448
    depth: int = 10
    rank: int = 16  # 0 freezes the backbone.
    camera: bool = True  # Whether the views imitate other cameras
    light: str = ""  # `colour` or `local` evens the light out before the network.
    head: str = "whole"  # `depths` reads two stages; `attended` skips the class token and mean.
    loss: str = "cross_entropy"  # Or `ordinal`, or `dgadr`
    pairs: str = ""  # `bag` pools an eye's two fields; `agree` asks two views for one answer.
    balance: float = 0.0  # 0 draws photographs evenly, and 1 draws grades evenly.
    pasted: float = 0.0  # The share of a batch that is healthy eyes with pasted lesions
    others: float = 0.0  # The share that comes from further cameras
    masks: float = 0.0  # The weight of the lesion output's loss
    average: bool = False  # A moving average of the weights, at a constant rate
    learning_rate: float = 1e-3
    num_steps: int = 400
    batch_size: int = 24


_FROZEN = Arm(rank=0, camera=False, learning_rate=2e-3)
ARMS = {
    "frozen": _FROZEN,
    "frozen, 518 px": dataclasses.replace(_FROZEN, size=518),
    "frozen, two depths": dataclasses.replace(_FROZEN, head="depths"),
    "tuned": Arm(),
    "336 px": Arm(size=336),
    "518 px": Arm(size=518),
    "12 blocks": Arm(depth=12),
    "weight average": Arm(average=True),
    "pasted lesions": Arm(pasted=0.2),
    "two fields as a bag": Arm(pairs="bag"),
    "further cameras": Arm(others=0.2),
    "DG-ADR's loss": Arm(loss="dgadr"),
    "ordinal loss": Arm(loss="ordinal"),
    "balanced grades": Arm(balance=0.5),
    "attention alone": Arm(head="attended"),
    "even colour": Arm(light="colour"),
    "even light": Arm(light="local"),
    "lesion masks": Arm(masks=1.0),
    "two views agree": Arm(pairs="agree"),
    "a third of the rate": Arm(learning_rate=3e-4),
    "no camera views": Arm(camera=False),
}
