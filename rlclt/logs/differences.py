"""The difference between two policies' values, and the episodes that a question still needs."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats, Ints
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.means import FEWEST_EPISODES, Moments
from rlclt.logs.samples import ReturnSample

_POWER = 0.8
_MOST_NEEDED = 10**12


@dataclass(frozen=True)
class Gap:
    """One sample's mean less another's."""

    difference: Estimate
    paired: int
    """How many episodes were paired by seed."""
    episodes: int
    """How many it rests on, in the smaller sample."""
    slack: float
    """The half-width that no number of episodes would remove."""


def gap_between(first: ReturnSample, second: ReturnSample, level: float = LEVEL) -> Gap:
    """Episodes that share a seed are compared one by one, which cancels their shared luck."""
    value = first.moments.mean - second.moments.mean
    fewer, slack = min(first.moments.count, second.moments.count), first.slack + second.slack
    reasons = [r for r in (first.reason, second.reason) if r and r is not Reason.NO_VARIATION]
    if reasons:
        return Gap(Estimate.withheld(reasons[0], value), 0, fewer, slack)
    if first.support and second.support:
        one, other = (sample.interval((1 + level) / 2) for sample in (first, second))
        difference = Estimate(one.value - other.value, one.low - other.high, one.high - other.low)
        return Gap(difference, 0, fewer, slack)
    extremes = [(each.ends[0].least, each.ends[1].greatest) for each in (first, second)]
    span = (min(extremes[0][0], extremes[1][0]), max(extremes[0][1], extremes[1][1]))
    if span[0] == span[1]:
        return Gap(Estimate.withheld(Reason.NO_VARIATION, value), 0, fewer, slack)
    ours, theirs = _shared_seeds(first, second)
    if len(ours) >= max(FEWEST_EPISODES, fewer / 2):
        value = float(np.mean(first.likeliest[ours] - second.likeliest[theirs]))
        low = _paired_low(first.lowest[ours] - second.highest[theirs], span, level)
        high = -_paired_low(second.lowest[theirs] - first.highest[ours], span, level)
        paired = fewer = len(ours)
    else:
        low, paired = _independent_low(first.ends[0], second.ends[1], span, level), 0
        high = -_independent_low(second.ends[0], first.ends[1], span, level)
    # Logs that share luck may share their models' errors too, in either direction.
    add = np.add if paired else np.hypot
    below, above = add(first.model_reaches(level), second.model_reaches(level)[::-1])
    return Gap(Estimate(value, float(low - below), float(high + above)), paired, fewer, slack)


def _shared_seeds(first: ReturnSample, second: ReturnSample) -> tuple[Ints, Ints]:
    """Where each sample has the seeds that name exactly one episode of both."""
    if first.seeds is None or second.seeds is None:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
    ours, theirs = (
        pd.Series(seeds).dropna().drop_duplicates(keep=False)
        for seeds in (first.seeds, second.seeds)
    )
    places = pd.Index(theirs).get_indexer(ours)
    return ours.index.to_numpy()[places >= 0], theirs.index.to_numpy()[places[places >= 0]]


def _paired_low(differences: Floats, span: tuple[float, float], level: float) -> float:
    """A few wins and no losses say little, so there is room for a loss as large as any win."""
    largest = float(np.abs(differences).max()) or span[1] - span[0]
    moments = _within(Moments.of(differences), (-largest, largest))
    return moments.mean - moments.reaches(level)[0]


def _independent_low(
    first: Moments, second: Moments, span: tuple[float, float], level: float
) -> float:
    """Returns that never vary get room for one like the other policy's."""
    first, second = (_within(m, span) if m.reason else m for m in (first, second))
    return first.mean - second.mean - math.hypot(first.reaches(level)[0], second.reaches(level)[1])


def _within(moments: Moments, extremes: tuple[float, float]) -> Moments:
    """With room for one and a half values at each extreme, which makes the rule of three."""
    least, greatest = (moments.mean + 1.5 * (extreme - moments.mean) for extreme in extremes)
    return dataclasses.replace(moments, least=least, greatest=greatest)


def episodes_to_reach(precision: float, found: Estimate, episodes: int, slack: float) -> int | None:
    """How many more episodes would shrink the half-width to `precision`; None if none would.

    >>> episodes_to_reach(0.5, Estimate(3.0, 2.0, 4.0), episodes=100, slack=0.0)
    300
    """
    if found.reason or precision <= slack:
        return None
    ratio = max(found.reach - slack, 0) / (precision - slack)
    if episodes * ratio * ratio > _MOST_NEEDED:
        return None
    return max(math.ceil(episodes * ratio**2) - episodes, 0)


def episodes_to_settle(gap: Gap, level: float = LEVEL) -> int | None:
    """How many more would show the sign four times in five, were the difference as estimated."""
    found = gap.difference
    if found.low > 0 or found.high < 0:
        return 0
    critical = special.ndtri((1 + level) / 2)
    clear = (abs(found.value) - gap.slack) * critical / (critical + special.ndtri(_POWER))
    return episodes_to_reach(gap.slack + clear, found, gap.episodes, gap.slack)
