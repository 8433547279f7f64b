"""Scaling each rule's steps by its best power of two, so that no rule loses on its constant."""

import dataclasses
import math
from collections.abc import Generator, Sequence

from rlclt.studies.sweep.contestants import Contestant
from rlclt.studies.sweep.result import Objective
from rlclt.studies.sweep.scores import Scorer

MOST_DOUBLINGS = 8


def tuned(
    contestants: Sequence[Contestant], score: Scorer, objective: Objective
) -> list[Contestant]:
    """All searches go in step, so that each round is one call of `score`."""
    searches = {each: _search() for each in contestants if not each.problem.recursion.own_steps}
    trying = {each: next(search) for each, search in searches.items()}
    best = dict.fromkeys(contestants, 0)
    while trying:
        trials = [_scaled(each, power, last_only=True) for each, power in trying.items()]
        for each, found in zip(list(trying), score(trials), strict=True):
            try:
                trying[each] = searches[each].send(found.loss(objective))
            except StopIteration as end:
                best[each] = end.value
                del trying[each]
    return [_scaled(each, power) if power else each for each, power in best.items()]


def _search() -> Generator[int, float, int]:
    """Halve the steps while that helps, or else double them. It yields powers, and gets losses."""
    best, least = 0, (yield 0)
    for direction in (-1, 1):
        for power in range(direction, direction * (MOST_DOUBLINGS + 1), direction):
            loss = yield power
            if loss < least:
                best, least = power, loss
            elif direction > 0 or math.isfinite(least):
                break
        if best:
            break
    return best


def _scaled(contestant: Contestant, power: int, last_only: bool = False) -> Contestant:
    plan = dataclasses.replace(contestant.plan, steps=contestant.plan.steps.scaled(2.0**power))
    return Contestant(contestant.target, plan.at([plan.horizon]) if last_only else plan)
