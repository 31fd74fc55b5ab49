"""Several graders as one: the mean of their probabilities, and the doubts of each."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from drjax.runtime import files
from drjax.screening import engine
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, Crops, Engine


class MeanEngine:
    """Its lesion overlays, and the projections that show drift, are the first member's."""

    def __init__(self, members: Sequence[Engine]) -> None:
        self._members = members
        each = [member.metadata for member in members]
        self.runtime = ", ".join(member.runtime for member in members)
        self.metadata = each[0]._replace(
            digest=files.digest_of([metadata.digest for metadata in each]),
            decision=decision([metadata.decision for metadata in each]),
            scores=sorted({name for metadata in each for name in metadata.scores}),
            members=each,
        )

    def prepare(self) -> None:
        for member in self._members:
            member.prepare()

    def answer(self, photographs: Iterable[Crops]) -> Iterator[Answer]:
        copies = itertools.tee(photographs, len(self._members))
        of_each = [
            engine.answer_crops(member, map(operator.itemgetter(number), copies[number]))
            for number, member in enumerate(self._members)
        ]
        decisions = [member.metadata.decision for member in self._members]
        return (combine(answers, decisions) for answers in zip(*of_each, strict=True))


def combine(answers: Sequence[Answer], decisions: Sequence[Decision]) -> Answer:
    """Joins each grader's answer for one photograph. Their embeddings stand side by side.

    No threshold has been validated for the mean. So it refers wherever a member does, and is at
    least as sensitive as each was found to be. A member that is anchored gives its shifted answer.
    """
    scores = {}
    for name in {name for answer in answers for name in answer.scores}:
        values = [answer.scores[name] for answer in answers if name in answer.scores]
        scores[name] = float(np.mean(values) if name == engine.OEDEMA else np.max(values))
    shifted, refers = [], False
    for own, answer in zip(decisions, answers, strict=True):
        shifted.append(own.anchored(answer.probabilities[None]))
        refers |= own.refers(shifted[-1])[0]
    scores[engine.MEMBER_REFERS] = float(refers)
    embeddings = [answer.embedding for answer in answers if answer.embedding is not None]
    return answers[0]._replace(
        probabilities=np.concatenate(shifted).mean(0),
        scores=scores,
        embedding=np.concatenate(embeddings) if len(embeddings) == len(answers) else None,
    )


def decision(decisions: Sequence[Decision]) -> Decision:
    """Returns their rule if they share one, with the mean cuts. See `combine` for referral."""
    first = decisions[0]
    mean = first._replace(threshold=None, anchor=None, shift=0.0)
    if any(own.rule != first.rule for own in decisions):
        return mean._replace(rule=Decision().rule, cuts=())
    return mean._replace(cuts=np.mean([own.cuts for own in decisions], 0).tolist())
