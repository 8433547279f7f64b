"""Policies' values side by side: which is better, and what it would take to tell."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from rlclt.base.normal import LEVEL
from rlclt.logs.differences import Gap, episodes_to_reach, episodes_to_settle, gap_between
from rlclt.logs.estimates import Estimate, Intervals, Reason
from rlclt.logs.samples import ReturnSample
from rlclt.logs.values import LogValues
from rlclt.studies.logs.results import Contrast, Difference, Headline, PolicyValues


@dataclass(frozen=True, eq=False)
class Standings:
    """One log or several, judged on one headline value."""

    logs: Mapping[str, LogValues]
    precision: float | None

    @functools.cached_property
    def policies(self) -> dict[str, PolicyValues]:
        return {
            name: PolicyValues(
                each.start,
                each.discounted_return,
                each.mean_return,
                each.average_reward(),
                len(each.log.firsts),
                len(each.log),
            )
            for name, each in self.logs.items()
        }

    @functools.cached_property
    def headline(self) -> Headline:
        every = list(self.logs.values())
        if all(each.continuing for each in every):
            return Headline.AVERAGE
        unbounded = any(each.start.reason == Reason.UNBOUNDED for each in every)
        return Headline.WITHIN_LIMIT if unbounded else Headline.START

    def value(self, name: str) -> Estimate:
        found: Estimate = self.policies[name][self.headline]
        return found

    @property
    def level(self) -> float:
        """Bonferroni's level for each pair, at which all the pairs' intervals hold together."""
        return 1 - (1 - LEVEL) / max(math.comb(len(self.logs), 2), 1)

    def _sample(self, name: str, headline: Headline) -> ReturnSample:
        each = self.logs[name]
        return each.start_sample if headline is Headline.START else each.discounted_sample

    def gap(self, first: str, second: str, headline: Headline) -> Gap:
        """For the average reward, the gap counts steps in place of episodes."""
        if headline is not Headline.AVERAGE:
            ours, theirs = self._sample(first, headline), self._sample(second, headline)
            return gap_between(ours, theirs, self.level)
        one, other = self.logs[first], self.logs[second]
        difference = one.average_reward(self.level) - other.average_reward(self.level)
        return Gap(difference, 0, min(len(one.log), len(other.log)), 0.0)

    @functools.cached_property
    def gaps(self) -> dict[tuple[str, str], Gap]:
        pairs = itertools.combinations(self.logs, 2)
        return {pair: self.gap(*pair, self.headline) for pair in pairs}

    def better(self, first: str, second: str, difference: Estimate) -> str | None:
        if self.logs[first].drift or self.logs[second].drift:
            return None
        return first if difference.low > 0 else second if difference.high < 0 else None

    @functools.cached_property
    def contrasts(self) -> list[Contrast]:
        return [
            Contrast(
                first,
                second,
                gap.difference,
                self.percent(gap.difference.value, of=second),
                gap.paired,
                self.better(first, second, gap.difference),
                None if self.headline is Headline.AVERAGE else episodes_to_settle(gap, self.level),
            )
            for (first, second), gap in self.gaps.items()
        ]

    def percent(self, change: float, of: str) -> float:
        """NaN if the value may be zero, since any percentage is then possible."""
        base = self.value(of)
        known = base.low > 0 or base.high < 0 or base.reason == Reason.NO_VARIATION
        return 100 * change / abs(base.value) if known and base.value else math.nan

    @functools.cached_property
    def best(self) -> str | None:
        wins = [contrast.better for contrast in self.contrasts]
        return next((n for n in self.logs if wins and wins.count(n) == len(self.logs) - 1), None)

    @functools.cached_property
    def rivals(self) -> list[str]:
        """The policies that no other has been shown to beat."""
        beaten = {c.first if c.better == c.second else c.second for c in self.contrasts if c.better}
        return [name for name in self.logs if name not in beaten]

    @functools.cached_property
    def needed(self) -> int | None:
        """How many more episodes of each policy would reach the precision or find the best.

        It counts steps where the task has no episodes. None if there is no such question, or no
        number would do.
        """
        if self.precision is not None:
            counts = [
                episodes_to_reach(self.precision, gap.difference, gap.episodes, gap.slack)
                for gap in self.gaps.values() or [self._own_gap()]
            ]
        elif self.gaps:
            leader = max(self.rivals or self.logs, key=lambda name: self.value(name).value)
            gaps = (gap for pair, gap in self.gaps.items() if leader in pair)
            counts = [episodes_to_settle(gap, self.level) for gap in gaps]
        else:
            return None
        return None if None in counts else max(count or 0 for count in counts)

    def _own_gap(self) -> Gap:
        """A single log's value is its difference from zero."""
        name = next(iter(self.logs))
        if self.headline is Headline.AVERAGE:
            return Gap(self.value(name), 0, len(self.logs[name].log), 0.0)
        sample = self._sample(name, self.headline)
        return Gap(self.value(name), 0, sample.moments.count, sample.slack)

    @functools.cached_property
    def difference(self) -> Difference | None:
        """The first policy less the second, in every value."""
        if len(self.logs) < 2:
            return None
        (first, one), (second, other) = list(self.logs.items())[:2]
        states = Intervals.unknown(len(one.observations), Reason.NO_MODEL)
        if len(one.observations) and one.log.continuous == other.log.continuous:
            states = one.states - other.states if other.log.has_states else states
        undiscounted = gap_between(one.undiscounted_sample, other.undiscounted_sample, self.level)
        return Difference(
            **vars(states),
            start=self.gap(first, second, Headline.START).difference,
            mean_return=undiscounted.difference,
            discounted_return=self.gap(first, second, Headline.WITHIN_LIMIT).difference,
            average_reward=self.gap(first, second, Headline.AVERAGE).difference,
        )
