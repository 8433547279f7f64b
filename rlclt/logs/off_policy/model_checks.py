"""Tests of a model against what the log itself shows.

If the observations are Markov and the features fit, a TD error has a mean of zero whatever is
known before its step. Each test asks whether one such thing predicts it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy import special

from rlclt.base.types import Bools, Floats, Ints
from rlclt.logs.log import Ending
from rlclt.logs.off_policy.models import Model
from rlclt.logs.off_policy.timeline import Timeline

FALSE_ALARMS = 1e-4
"""The chance, at most, that a right model fails any of the tests."""
_FEWEST_ROWS = 10


class Check(StrEnum):
    """What a model can be caught out by."""

    RETURNS = "returns"
    """It does not reproduce the logging policy's own returns."""
    FEATURES = "features"
    """Its errors lean one way in some region of states."""
    CLOCK = "clock"
    """They depend on the step within the episode."""
    MEMORY = "memory"
    """They depend on what happened earlier in the episode."""
    DRIFT = "drift"
    """They differ between the log's two halves."""


@dataclass(frozen=True)
class Checks:
    """Each test's p-value, allowing for the number of tests."""

    p_values: dict[Check, float]

    @property
    def failed(self) -> list[Check]:
        """The clearest first, but ill-fitting features lead, since they fail other tests too."""
        failed = [check for check, p in self.p_values.items() if p < FALSE_ALARMS]
        return sorted(failed, key=lambda check: (check is not Check.FEATURES, self.p_values[check]))


class _Errors:
    """The TD errors of some rows, in strata that share a state and an action."""

    def __init__(self, errors: Floats, strata: Ints, rows: Bools) -> None:
        self.rows = np.flatnonzero(rows)
        self.stratum = pd.factorize(strata[self.rows])[0]
        self.errors = errors[self.rows] / max(np.abs(errors).max(), 1e-300)
        self._sizes = np.bincount(self.stratum)
        self._variance = self._mean(self.errors**2)

    def _mean(self, amounts: Floats) -> Floats:
        return np.asarray((np.bincount(self.stratum, amounts) / self._sizes)[self.stratum])

    def centred(self, amounts: Floats) -> Floats:
        return amounts - self._mean(amounts)

    def _scores(self, group: Ints, errors: Floats, weights: Floats | float) -> Floats:
        """Each group's weighted sum in standard errors, or NaN where it is too small to judge.

        A rare reward makes a group's own variance too small where it is missing, and the pooled
        one too small where it falls, so the larger of the two is used.
        """
        own = np.bincount(group, (weights * errors) ** 2)
        variance = np.maximum(own, np.bincount(group, weights**2 * self._variance))
        tested = (np.bincount(group) >= _FEWEST_ROWS) & (variance > 1e-20 * variance.max(initial=0))
        return np.bincount(group, weights * errors) / np.sqrt(np.where(tested, variance, np.nan))

    def weighted(self, weights: Floats, levels: Ints | None = None) -> list[float]:
        """Whether the weighted errors lean one way, overall or at some level."""
        group = np.zeros_like(self.rows) if levels is None else levels[self.rows]
        return _p_values(self._scores(group, self.errors, weights), 1.0)

    def by_stratum(self) -> list[float]:
        return _p_values(self._scores(self.stratum, self.errors, 1.0), 1.0)

    def within_strata(self, levels: Ints) -> list[float]:
        """Whether the errors of one state and action differ between levels."""
        group = pd.factorize(self.stratum * (int(levels.max()) + 1) + levels[self.rows])[0]
        freedom = 1 - np.bincount(group, 1 / self._sizes[self.stratum]).astype(np.float64)
        return _p_values(self._scores(group, self.centred(self.errors), 1.0), freedom)


def _p_values(scores: Floats, freedom: Floats | float) -> list[float]:
    """Of the largest score, and of the sum of their squares."""
    tested = np.isfinite(scores)
    if not tested.any():
        return [1.0, 1.0]
    largest = 2 * tested.sum() * special.ndtr(-np.abs(scores[tested]).max())
    total = max(float(np.broadcast_to(freedom, tested.shape)[tested].sum()), 1)
    return [float(largest), float(special.chdtrc(total, (scores[tested] ** 2).sum()))]


def _judged(line: Timeline) -> Bools:
    """The rows that a fit counts in full, at steps where the outcome does not decide which."""
    lost = line.blind & (line.log.endings[line.episode] == Ending.TRUNCATED)
    return np.asarray(~line.blind & (np.bincount(line.step, lost) == 0)[line.step])


def _step_levels(line: Timeline) -> Ints:
    """Steps 0, 1, 2–3, 4–7 and 8 or more apart, with each sixth of the rows apart too."""
    sixths = np.searchsorted(np.bincount(line.step).cumsum(), np.arange(1, 6) * len(line.step) / 6)
    cuts = np.unique(np.concatenate([[1, 2, 4, 8], sixths + 1]))
    return np.asarray((np.searchsorted(cuts, line.step, "right") + 1) * line.timed)


def _history(line: Timeline, strata: Ints, errors: Floats, action: Ints) -> Iterator[Ints]:
    """Levels that sum up the past of each row's episode."""
    later = line.step > 0
    stratum = pd.factorize(strata)[0]
    yield (np.roll(stratum, 1) + 1) * later
    yield (stratum[line.log.firsts][line.episode] + 1) * later
    yield (1 + (np.roll(errors, 1) > 0)) * later
    # Wear, fatigue and the like build up with the use of an action.
    same = pd.Series(action).groupby(line.episode * (int(action.max()) + 1) + action).cumcount()
    usual = np.bincount(action) / len(action)
    yield (1 + (same.to_numpy() > usual[action] * line.step)) * later


def features_fit(model: Model) -> bool:
    """Whether the errors lean neither way in any region."""
    errors = _Errors(model.errors(), model.strata, _judged(model.timeline))
    return not len(errors.rows) or 2 * min(errors.by_stratum()) >= FALSE_ALARMS


def check_model(
    model: Model, logging: Model, weights: Floats, action: Ints, scale: Floats, features: bool
) -> Checks:
    """`weights` is each row's weight in the target's value, and `scale` its importance ratio
    where the model needs one. `logging` is the same model of the logging policy.
    """
    line, errors = model.timeline, model.errors() * scale
    judged = _judged(line)
    found: dict[Check, list[float]] = {}
    # Σ γ^t·error is an episode's return less what the model expects of the actions that it took.
    # Unlike the gap to one start value, that holds where the logging policy changes or remembers.
    own = _Errors(logging.errors(), logging.strata, judged)
    if len(own.rows):
        discounts = logging.unexplained(line.discounts * line.timed)[own.rows]
        found[Check.RETURNS] = own.weighted(np.where(np.abs(discounts) > 1e-9, discounts, 0))[:1]
    used = _Errors(errors, model.strata, judged & (weights != 0))
    if len(used.rows):
        importance = weights[used.rows] / np.where(scale > 0, scale, 1)[used.rows]
        steps, halves = _step_levels(line), 2 * np.arange(len(errors)) // len(errors)
        history = list(_history(line, model.strata, errors, action))
        for check, levelings in {
            Check.CLOCK: [steps],
            Check.MEMORY: history,
            Check.DRIFT: [halves],
        }.items():
            found[check] = [p for levels in levelings for p in used.within_strata(levels)]
            for levels in levelings[-2:]:  # those with few levels
                found[check] += used.weighted(importance, levels)[:1]
        if features:
            found[Check.FEATURES] = used.by_stratum()
    tests = sum(map(len, found.values()))
    return Checks({check: min(tests * min(each), 1.0) for check, each in found.items()})
