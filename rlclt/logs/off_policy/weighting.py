"""Importance weights, and how much of the target's future they fail to reach."""

import functools
from dataclasses import dataclass

import numpy as np

from rlclt.base.types import Bools, Floats
from rlclt.logs.log import Ending
from rlclt.logs.off_policy.timeline import Timeline
from rlclt.logs.returns import sums_onward

FEWEST_EFFECTIVE = 10
_LARGEST_LOGARITHM = 150


def effective_count(weights: Floats) -> float:
    """Kish's (Σw)²/Σw²: how many equal weights would give a mean as precise."""
    largest = np.abs(weights).max(initial=0)
    scaled = np.abs(weights) / largest if largest > 0 else np.zeros(1)
    return float(scaled.sum() ** 2 / max(scaled @ scaled, 1))


@dataclass(frozen=True, eq=False)
class Weights:
    """`ratios` are target(a | s)/logging(a | s), by row."""

    timeline: Timeline
    ratios: Floats

    @functools.cached_property
    def counted(self) -> Bools:
        """The episodes with a known start, less a last one that the log's end cuts short."""
        log, counted = self.timeline.log, self.timeline.log.real_starts.copy()
        counted[-1] &= log.endings[-1] != Ending.CUT_SHORT
        return counted

    def _running(self, amounts: Floats) -> Floats:
        line, total = self.timeline, np.cumsum(amounts)
        return np.asarray(total - (total - amounts)[line.log.firsts][line.episode])

    @functools.cached_property
    def cumulative(self) -> Floats:
        """The product of an episode's ratios up to each row; 0 in episodes that do not count."""
        possible = self.ratios > 0
        logarithms = self._running(np.log(np.where(possible, self.ratios, 1)))
        alive = (self._running(np.where(possible, 0.0, 1.0)) == 0) & self.counted[
            self.timeline.episode
        ]
        return np.where(alive, np.exp(logarithms.clip(-300, _LARGEST_LOGARITHM)), 0)

    @functools.cached_property
    def effective_episodes(self) -> float:
        """Of each episode's weight at its last step that counts."""
        line = self.timeline
        steps = np.minimum(line.lengths, line.horizon or len(line.log))
        reach = int(np.ceil(3 / (1 - line.discount))) if line.discount < 1 else len(line.log)
        return effective_count(self.cumulative[line.log.firsts + np.minimum(steps, reach) - 1])

    @functools.cached_property
    def trusted_steps(self) -> int:
        """How many steps the episodes that still run keep enough effective weight for."""
        step = self.timeline.step
        total, squares = np.bincount(step, self.cumulative), np.bincount(step, self.cumulative**2)
        enough = (total > 0) & (total**2 >= FEWEST_EFFECTIVE * squares)
        return int(np.argmin(np.append(enough, False)))

    def _share_after(self, rows: Bools) -> float:
        """The share of the target's discounted future that follows `rows`."""
        line, after = self.timeline, self.timeline.step[rows] + 1
        future = line.gamma**after * line.span(line.left(after)) / line.span(line.left())
        return float(self.cumulative[rows] @ future / self.counted.sum())

    @functools.cached_property
    def thinned(self) -> float:
        """The share of the future that lies beyond the trusted steps."""
        line = self.timeline
        last = ~line.log.terminated & (line.step + 1 == self.trusted_steps)
        last[line.log.lasts] = False
        return min(self._share_after(last), 1.0) if self.trusted_steps else 1.0

    @functools.cached_property
    def cut_off(self) -> float:
        """The share that follows a time limit, or an action that the logging policy never takes."""
        line, trusted = self.timeline, self.timeline.step < self.trusted_steps
        cut = np.zeros(len(trusted), dtype=bool)
        cut[line.log.lasts] = True
        # A ratio has a mean of 1, less the target's chance of such an action.
        before = np.where(line.log.begins, self.counted[line.episode], np.roll(self.cumulative, 1))
        lost = np.add.reduceat(
            trusted * line.discounts * before * (1 - self.ratios), line.log.firsts
        )
        clear = lost.sum() > 3 * np.linalg.norm(lost - lost.mean()) + 1e-6 * len(lost)
        unsupported = clear * lost.sum() / self.counted.sum()
        return min(self._share_after(cut & trusted & ~line.log.terminated) + unsupported, 1.0)

    @functools.cached_property
    def seen_span(self) -> float:
        """The range of the returns that followed the log's rows, with a termination's 0."""
        onward = sums_onward(self.timeline.log, self.timeline.log.reward, self.timeline.discount)
        return float(max(onward.max(), 0) - min(onward.min(), 0))
