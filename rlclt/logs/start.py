"""The start value from the episodes' own returns, which assumes nothing about the observations."""

import dataclasses
import functools

import numpy as np

from rlclt.base.normal import Z
from rlclt.base.types import Bools, Floats, Ints
from rlclt.logs.estimates import Reason
from rlclt.logs.fits import Fit
from rlclt.logs.log import Ending, Log
from rlclt.logs.means import FEWEST_EPISODES, Moments
from rlclt.logs.model import Model
from rlclt.logs.returns import RewardRange, clock_of, discounts, episode_returns, lengths_of
from rlclt.logs.samples import ReturnSample, Tail

# A bound this narrow, as a share of the interval's reach, is not worth replacing by a model.
_NEGLIGIBLE = 0.05
# Past this mean of γ^T over all episodes, most of the value is where no log can check a model.
_MOST_FILLED = 0.5
_USABLE = (Reason.NONE, Reason.NO_RANDOMNESS, Reason.NO_REWARD)


def are_few(unfinished: int, episodes: int) -> bool:
    """Whether leaving out this many episodes moves a mean by well under a standard error."""
    return unfinished <= max(1, 0.2 * np.sqrt(episodes))


class Episodes:
    """The episodes whose start is known, and how much of each one's return the log holds.

    An episode is *open* if the rest of its return must be bounded or filled in. One that the log
    cuts short, while others are followed further, is completed from those others instead.
    """

    def __init__(
        self,
        log: Log,
        gamma: float,
        horizon: int | None = None,
        *,
        limits_end: bool = False,
        keep_all: bool = False,
    ) -> None:
        """With `limits_end`, a time limit ends the return. `keep_all` bounds every other cut."""
        self.log, self.gamma, self.horizon = log, gamma, horizon
        self.lengths = lengths_of(log) if horizon is None else np.minimum(lengths_of(log), horizon)
        going_on = (log.endings != Ending.TERMINATED) & (self.lengths != horizon)
        self._unfinished = going_on & (log.endings == Ending.CUT_SHORT) & log.real_starts
        self.kept, self._followed = log.real_starts, horizon
        self.open = going_on & ~self._unfinished & (not limits_end)
        if keep_all:
            self.open, self._unfinished = self.open | self._unfinished, np.zeros_like(going_on)
        elif self._unfinished.any():
            self._settle_unfinished()

    def _settle_unfinished(self) -> None:
        unfinished, finished = self._unfinished, self.kept & ~self._unfinished
        ordinary = self.lengths[unfinished].max() <= 2 * self.lengths[finished].max(initial=0)
        if ordinary and are_few(int(unfinished.sum()), int(self.kept.sum())):
            self.kept, self._unfinished = finished, np.zeros_like(unfinished)
            return
        # Far out, a few episodes would stand in for many. From there on the return is bounded.
        at_risk, survival = self._survival()
        thin = (at_risk < FEWEST_EPISODES) & (survival * self.kept.sum() > 2 * at_risk)
        self._followed = last = int(np.argmax(thin)) if thin.any() else len(at_risk)
        self.open = self.open | (self.lengths > last) | (unfinished & (self.lengths >= last))
        self._unfinished = unfinished & ~self.open
        self.lengths = np.minimum(self.lengths, last)

    def _survival(self) -> tuple[Ints, Floats]:
        """At each step, the episodes still followed, and Kaplan and Meier's chance to get there."""
        lengths = self.lengths[self.kept]
        at_risk = np.cumsum(np.bincount(lengths)[::-1])[::-1][1:]
        ending = np.bincount(lengths, ~self._unfinished[self.kept])[1:]
        return at_risk, np.cumprod(np.append(1, 1 - ending / at_risk)[:-1])

    def _completed(self, at_the_end: Floats, rewards: bool) -> Floats:
        """For each kept episode, `at_the_end` and perhaps its discounted rewards.

        Where some are unfinished these are pseudo-values: their mean is Kaplan and Meier's
        estimate, and their spread about it is each episode's influence on that.
        """
        if not self._unfinished.any():
            own = episode_returns(self.log, self.gamma, self._followed) if rewards else 0
            return np.asarray((own + at_the_end)[self.kept])
        log, (at_risk, survival) = self.log, self._survival()
        clock, spans, lengths = clock_of(log), lengths_of(log), self.lengths[self.kept]
        rows = clock < np.repeat(np.where(self.kept, self.lengths, 0), spans)
        clock, lasts = clock[rows], np.cumsum(lengths) - 1
        amounts = log.reward[rows] * discounts(self.gamma, len(at_risk))[clock] * rewards
        amounts[lasts] += at_the_end[self.kept]
        weights = survival / at_risk
        onward = np.cumsum((np.bincount(clock, amounts) * weights)[::-1])[::-1] / survival
        later = np.append(onward, 0)[clock + 1]
        later[lasts[~self._unfinished[self.kept]]] = 0
        errors = weights[clock] * (amounts + later - onward[clock])
        return np.asarray(onward[0] + len(lengths) * np.add.reduceat(errors, lasts - lengths + 1))

    @functools.cached_property
    def returns(self) -> Floats:
        return self._completed(np.zeros(len(self.lengths)), rewards=True)

    @functools.cached_property
    def left(self) -> Floats:
        """γ^T for each open episode of the log, and 0 for the others."""
        weights = discounts(self.gamma, int(self.lengths.max()))[self.lengths]
        return np.asarray(weights * (self.open & self.kept))

    def _with(self, values: Floats | float) -> Floats:
        """The returns, if `values` follow the open episodes."""
        return self.returns + self._completed(self.left * values, rewards=False)

    def bounded(self, rewards: RewardRange) -> ReturnSample:
        """The returns, with whatever is cut off bounded by `rewards`."""
        seeds = None if self.log.seed is None else self.log.seed[self.kept]
        if not self.kept.any():
            return ReturnSample(self.returns, self.returns, self.returns, withheld=Reason.NO_STARTS)
        if not self.left.any():
            return ReturnSample(self.returns, self.returns, self.returns, seeds)
        remaining = np.inf if self.horizon is None else self.horizon - self.lengths
        least, most = rewards.bounds(self.gamma, remaining)
        likeliest = self._with(np.clip(self._guess(), least, most))
        if not (np.isfinite(least).all() and np.isfinite(most).all()):
            if np.isnan(likeliest).any():
                likeliest = np.full(len(likeliest), np.nan)
            return ReturnSample(likeliest, likeliest, likeliest, seeds, withheld=Reason.UNBOUNDED)
        return ReturnSample(likeliest, self._with(least), self._with(most), seeds, Tail.BOUND)

    @functools.cached_property
    def _late(self) -> tuple[int, Bools, float]:
        """The step halfway to a typical cut, the episodes that pass it, and the discounted weight
        that they lose from there to their ends."""
        half = int(np.median(self.lengths[self.left > 0])) // 2
        passing = self.kept & (self.lengths > half) & ~self._unfinished
        return half, passing, float((self.gamma**half - self.left[passing]).sum())

    def _late_sums(self, log: Log) -> Floats:
        half, passing, _ = self._late
        whole, early = (episode_returns(log, self.gamma, steps) for steps in (self._followed, half))
        return np.asarray((whole - early) * passing)

    def _guess(self) -> Floats | float:
        """What follows a cut, if it is like the second halves of the episodes."""
        half, passing, lost = self._late
        earned = float(self._late_sums(self.log).sum())
        if self.horizon is not None:
            spent = np.append(0, np.cumsum(discounts(self.gamma, int(self.lengths.max()))))
            rate = earned / max((spent[self.lengths[passing]] - spent[half]).sum(), 1e-300)
            return RewardRange((rate, rate), (0, 0)).bounds(
                self.gamma, self.horizon - self.lengths
            )[int(rate > 0)]
        return earned / lost if lost > 0 else (np.nan if earned else 0.0)

    def needs_model(self, sample: ReturnSample) -> bool:
        """Whether the bound is wide, and the log shows enough for a model to narrow it.

        A model may only say how episodes end. If steps earn rewards on the way, a few episodes
        that go on far past the limit can hold much of the value, and no log would show them.
        """
        if (self.log.reward != 0)[~self.log.terminated].any():
            return False
        if self.horizon is not None or sample.withheld or sample.moments.count < FEWEST_EPISODES:
            return False
        if not self.left.any() or (self._last_states[self.left > 0] < 0).any():
            return False
        wide = sample.slack > _NEGLIGIBLE * Z * sample.moments.error
        return wide and self._weight_left <= _MOST_FILLED

    @functools.cached_property
    def _weight_left(self) -> float:
        return float(self._completed(self.left, rewards=False).mean())

    @property
    def _last_states(self) -> Ints:
        return np.asarray(self.log.next_state[self.log.firsts + self.lengths - 1])

    def filled(self, model: Model, fit: Fit) -> ReturnSample | None:
        """The returns, with the model's value after each cut; None if the model cannot tell."""
        states, cut, lost = self._last_states, self.left > 0, self._late[2]
        weight = self._weight_left
        weights = model.weights_on(states[cut], self.left[cut] * weight / self.left.sum())
        if fit.intervals(weights).one().reason not in _USABLE or not lost > 0:
            return None
        returns = self._with(np.asarray(model.features @ fit.theta)[states])
        # A bias that the check cannot see would also be in the values at the halfway step, where
        # the rest of the episode measures it. It may keep growing with the clock, as where the
        # episodes that last are of a hidden kind. A steady growth is measured at step 3T/4, which
        # is T/4 past the fit's centre, and counts at step T + D, if the weight left lasts D steps.
        lasting = 0.5 / np.log1p(lost / self.left.sum())  # D/T, at the second half's rate of decay
        growth = 2 + 4 * lasting
        errors = self._late_sums(dataclasses.replace(self.log, reward=model.td_errors()))
        bias = Moments.of(errors[self.kept] * (growth * weight * self.kept.sum() / lost))

        def reaches(level: float) -> tuple[float, float]:
            shifts = np.array([-bias.mean, bias.mean]) + bias.reaches(level)
            below, above = np.hypot(np.ravel(fit.reaches(weights, level)), shifts.clip(0))
            return float(below), float(above)

        seeds = None if self.log.seed is None else self.log.seed[self.kept]
        return ReturnSample(returns, returns, returns, seeds, Tail.MODEL, reaches)
