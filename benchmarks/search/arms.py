"""Arms that train a head on the frozen backbone's stored tokens, which a CPU can afford."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Arm:
    """The defaults are an attention head on the frozen backbone at 448 px."""

    size: int = 448
    even_light: bool = False
    frozen_stages: int = 5  # The others are left out.
    two_depths: bool = False
    centred: bool = False  # Whether each photograph's mean patch is taken from its patches
    summary: bool = True  # Whether the head reads the class token and the mean patch
    loss: str = "cross_entropy"  # Or `ordinal`, or `dgadr`
    bags: bool = False  # Whether an eye's two fields are pooled together in training
    balance: float = 0.0  # 0 draws photographs evenly, and 1 draws grades evenly.
    # The shares of a batch that come from the groups of these names
    copies: float = 0.0
    pasted: float = 0.0
    further: float = 0.0
    masks: float = 0.0  # The weight of the lesion masks, which teach the attention's hidden layer
    average: bool = False  # A moving average of the weights, at a constant rate


ARMS = {
    "Frozen, 448 px": Arm(),
    "Attention alone": Arm(summary=False),
    "Attention alone, on centred patches": Arm(summary=False, centred=True),
    "Five blocks": Arm(frozen_stages=3),
    "Eight blocks": Arm(frozen_stages=4),
    "Two depths": Arm(two_depths=True),
    "Weight average": Arm(average=True),
    "Two fields as a bag": Arm(bags=True),
    "DG-ADR's loss": Arm(loss="dgadr"),
    "Ordinal loss": Arm(loss="ordinal"),
    "Rare grades drawn more often": Arm(balance=0.5),
    "Lesion masks": Arm(masks=1.0),
    "Further cameras": Arm(further=0.2),
    "Pasted lesions": Arm(pasted=0.2),
    "Imitated cameras": Arm(copies=0.5),
    "Even light": Arm(even_light=True),
    "518 px": Arm(size=518),
    "Two depths and imitated cameras": Arm(two_depths=True, copies=0.5),
}
