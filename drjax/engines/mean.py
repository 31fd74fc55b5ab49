"""Several graders as one: the mean of their probabilities, and the doubts of each."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from drjax.runtime import files
from drjax.screening import engine
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, Crops, Engine


class MeanEngine:
    """Its marks, and the sketches that show drift, are the first member's."""

    def __init__(self, members: Sequence[Engine]) -> None:
        self._members, cards = members, [member.card for member in members]
        self.runtime = ", ".join(member.runtime for member in members)
        self.card = cards[0]._replace(
            digest=files.digest_of([card.digest for card in cards]),
            decision=decision([card.decision for card in cards]),
            scores=sorted({name for card in cards for name in card.scores}),
            members=cards,
        )

    def prepare(self) -> None:
        for member in self._members:
            member.prepare()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        copies = itertools.tee(photographs, len(self._members))
        of_each = [member.answer(x) for member, x in zip(self._members, copies, strict=True)]
        return map(combine, zip(*of_each, strict=True))


def combine(answers: Sequence[Answer]) -> Answer:
    """From each grader's answer for one photograph. Their embeddings stand side by side."""
    scores = {}
    for name in {name for answer in answers for name in answer.scores}:
        values = [answer.scores[name] for answer in answers if name in answer.scores]
        scores[name] = float(np.mean(values) if name == engine.OEDEMA else np.max(values))
    embeddings = [answer.embedding for answer in answers if answer.embedding is not None]
    return answers[0]._replace(
        probabilities=np.mean([answer.probabilities for answer in answers], 0),
        scores=scores,
        embedding=np.concatenate(embeddings) if len(embeddings) == len(answers) else None,
    )


def decision(decisions: Sequence[Decision]) -> Decision:
    """Their rule if they share one, and the means of their cuts and referral thresholds."""
    first = decisions[0]
    thresholds = [x.threshold for x in decisions if x.threshold is not None]
    mean = first._replace(threshold=float(np.mean(thresholds)) if thresholds else None)
    if any(x.rule != first.rule for x in decisions):
        return mean._replace(rule=Decision().rule, cuts=())
    return mean._replace(cuts=np.mean([x.cuts for x in decisions], 0).tolist())
