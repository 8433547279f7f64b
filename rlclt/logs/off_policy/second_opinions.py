"""Corrections to a model's start value that would be zero if the observations were Markov.

A bias can be too small for the checks to prove, and still large enough to name the wrong winner.
These estimate the bias itself, so that the interval can be widened wherever one is suspected.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from rlclt.base.normal import Z
from rlclt.logs.off_policy.evaluation import Evaluation, Finding
from rlclt.logs.off_policy.sums import Linearised

# In standard errors: a bias that is suspect by itself, and one that is if it reverses the winner.
_SUSPECT, _SUSPECT_IF_DECISIVE = 3.3, 1.645
# A bias below this many of the estimate's own standard errors hardly lowers its coverage.
_NEGLIGIBLE = 0.3


def suspected(
    evaluation: Evaluation, found: Linearised, others: Iterable[Finding], gap: float
) -> list[Linearised]:
    """The corrected values that must be allowed for. `gap` is `found` less the logging policy's."""
    chosen, negligible = (
        [],
        _NEGLIGIBLE * found.sampling.min() / Z + 1e-9 * evaluation.timeline.unit,
    )
    for shift, corrected in _opinions(evaluation, found, others):
        side = int(shift.value < 0)
        error = shift.sampling[side] / Z
        reverses = gap * (gap + shift.value) <= 0
        least = (_SUSPECT_IF_DECISIVE if reverses else _SUSPECT) * error
        if abs(shift.value) > max(least + shift.bound[side], negligible):
            chosen.append(corrected)
    return chosen


def _opinions(
    evaluation: Evaluation, found: Linearised, others: Iterable[Finding]
) -> Iterator[tuple[Linearised, Linearised]]:
    """Each shift from `found`, with the value that it leads to."""
    if (shift := _after_the_targets_action(evaluation)) is not None:
        influence = found.influence + shift.influence
        yield shift, Linearised(found.value + shift.value, influence, found.allowance, found.bound)
    given = [each.linearised for each in others if each.weighted and not each.estimate.reason]
    # The least noisy is nearly always the doubly robust one.
    shifts = [(each.influence - found.influence, each) for each in given if each is not None]
    if shifts:
        influence, other = min(shifts, key=lambda pair: np.abs(pair[0]).sum())
        shift = Linearised(other.value - found.value, influence, bound=other.bound)
        yield shift, Linearised(other.value, other.influence, found.allowance, found.bound)


def _after_the_targets_action(evaluation: Evaluation) -> Linearised | None:
    """How the value moves if each row counts as often as the target takes the action before it."""
    log, chance = evaluation.log, evaluation.target.chance
    if chance is None or (log.action_prob is None and not evaluation.tabular):
        return None
    stratum, logged = pd.factorize(evaluation.model.strata)[0], log.action_prob
    if logged is None:
        logged = np.bincount(stratum)[stratum] / np.bincount(log.state)[log.state]
    before = np.where(log.begins, 1.0, np.roll(chance / logged, 1))
    usual = (np.bincount(stratum, before) / np.bincount(stratum))[stratum]
    excess = np.divide(before, usual, out=np.ones(len(log)), where=usual > 0) - 1
    terms = evaluation.timeline.by_unit(
        excess * evaluation.answer.weights * evaluation.model.errors()
    )
    return Linearised(float(terms.sum()), terms - terms.mean())
