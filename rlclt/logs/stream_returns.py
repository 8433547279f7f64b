"""The start value of a stream, from its episodes' own returns, in constant memory."""

import copy
import math

import numpy as np

from rlclt.base.normal import LEVEL
from rlclt.base.types import Bools, Floats
from rlclt.logs import tails
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.means import Moments
from rlclt.logs.returns import RewardRange
from rlclt.logs.samples import bounded_interval

_POWERS = np.arange(5)
_TAIL = 1_000


class Extremes:
    """The least and the greatest of the numbers seen, which are all that k̂ reads."""

    def __init__(self) -> None:
        self.count, self._ends = 0, np.full((2, _TAIL + 1), -np.inf)

    def add(self, values: Floats) -> None:
        self.count += len(values)
        self._ends = np.sort(np.hstack([self._ends, [-values, values]]))[:, -_TAIL - 1 :].copy()

    @property
    def pareto_k(self) -> float:
        size = min(tails.tail_length(self.count), _TAIL)
        if not size:
            return math.nan
        return float(np.fmax.reduce([tails.shape_of(end[-size - 1 :]) for end in self._ends]))


class _Sums:
    """Σ Gⁱ·wʲ over episodes, for a return G and the weight w = γ^T that a cut leaves.

    They give the moments of G + w·b for any bound b, which is known only once all rewards are.
    """

    def __init__(self) -> None:
        self._table = np.zeros((5, 5))
        self._origin, self._scale = (0.0, 0.0), 0.0
        # Over the episodes that ended, and those that were cut: the extremes of G, then of w.
        self._ranges = np.full((2, 2, 2), [np.inf, -np.inf])

    def add(self, total: float, left: float) -> None:
        if not self._table[0, 0]:
            self._origin = total, left
        gap = total - self._origin[0]
        if abs(gap) > self._scale:  # so that the powers neither underflow nor overflow
            self._table[1:] *= (self._scale / abs(gap)) ** _POWERS[1:, None]
            self._scale = abs(gap)
        gap /= self._scale or 1
        self._table += np.outer(gap**_POWERS, (left - self._origin[1]) ** _POWERS)
        ranges = self._ranges[int(left > 0)]
        ranges[:, 0] = np.minimum(ranges[:, 0], (total, left))
        ranges[:, 1] = np.maximum(ranges[:, 1], (total, left))

    @property
    def mean_left(self) -> float:
        return float(self._origin[1] + self._table[0, 1] / max(self._table[0, 0], 1))

    def moments(self, after: float) -> Moments:
        """Of the returns, if `after` follows each cut."""
        count = int(self._table[0, 0])
        if not count:
            return Moments.of(np.zeros(0))
        seen = self._ranges[np.isfinite(self._ranges[:, 0, 0])]
        ends = seen[:, 0] + np.sort(after * seen[:, 1])
        least, greatest = float(ends.min()), float(ends.max())
        if least == greatest:
            return Moments(count, least, 0.0, 0.0, 0.0, least, greatest)
        span, table = greatest - least, self._table / count
        u, v = self._scale / span, after / span if table[0, 2] else 0.0
        mean, m2, m3, m4 = (
            sum(math.comb(p, i) * table[i, p - i] * u**i * v ** (p - i) for i in range(p + 1))
            for p in (1, 2, 3, 4)
        )
        second = max(m2 - mean**2, 1e-100)
        third = m3 - 3 * mean * m2 + 2 * mean**3
        fourth = m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4
        centre = self._origin[0] + after * self._origin[1] + span * mean
        shape = third / second**1.5, fourth / second**2
        return Moments(count, float(centre), span * math.sqrt(second), *shape, least, greatest)


class RunningReturns:
    """Each episode's discounted return, kept as sums of its powers."""

    def __init__(self, gamma: float) -> None:
        self._gamma, self._sums = gamma, _Sums()
        self._rewards, self._returns = Extremes(), Extremes()
        self._finished: list[float] = []
        # The least and the greatest reward of a step that goes on, and of one that terminates.
        self._ranges = np.full((2, 2), [np.inf, -np.inf])
        self._total, self._left, self.steps, self._longest = 0.0, 1.0, 0, 0

    def step(self, reward: float) -> None:
        self._total += self._left * reward
        self._left *= self._gamma
        self.steps += 1

    def end(self, terminated: bool) -> None:
        self._sums.add(self._total, 0.0 if terminated else self._left)
        self._finished.append(self._total)
        self._longest = max(self._longest, self.steps)
        self._total, self._left, self.steps = 0.0, 1.0, 0

    def note_extremes(self, rewards: Floats, terminated: Bools) -> None:
        """Of the steps since the last call. It is apart from `step` since batches are faster."""
        self._rewards.add(rewards)
        self._returns.add(np.array(self._finished))
        self._finished = []
        for ends, seen in zip(
            self._ranges, (rewards[~terminated], rewards[terminated]), strict=True
        ):
            ends[:] = seen.min(initial=ends[0]), seen.max(initial=ends[1])

    @property
    def heavy_tailed(self) -> bool:
        shapes = self._rewards.pareto_k, self._returns.pareto_k
        return tails.deciding_shape(*shapes, self._returns.count, self._gamma) > tails.HEAVY

    def interval(self, limits_end: bool, level: float = LEVEL) -> Estimate:
        """With `limits_end`, a time limit ends the return. Otherwise what follows is bounded."""
        sums = self._sums
        if self.steps > 2 * self._longest:  # leaving out an episode that is stuck would flatter
            sums = copy.deepcopy(sums)
            sums.add(self._total, self._left)
        likeliest = lowest = highest = sums.moments(0.0)
        if sums.mean_left and not limits_end:
            going, ending = map(tuple, self._ranges)
            least, most = map(float, RewardRange.of(going, ending).bounds(self._gamma))
            if not math.isfinite(most - least):
                return Estimate.withheld(Reason.UNBOUNDED)
            # The best guess is that a cut is followed by what follows a start.
            guess = likeliest.mean / max(1 - sums.mean_left, 1e-300)
            afters = least, min(max(guess, least), most), most
            lowest, likeliest, highest = map(sums.moments, afters)
        if self.heavy_tailed or likeliest.reason:
            return Estimate.withheld(likeliest.reason or Reason.HEAVY_TAILS, likeliest.mean)
        return bounded_interval(likeliest.mean, lowest, highest, level)
