"""Mean returns by state, or by any other group of rows, with no model of what follows a state."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rlclt.base.normal import LEVEL
from rlclt.base.sparse import one_hot
from rlclt.base.types import Array, Floats, Ints, Sparse
from rlclt.logs import units
from rlclt.logs.estimates import Intervals, Reason, first_reasons
from rlclt.logs.log import Log
from rlclt.logs.means import FEWEST_EPISODES, freedom_of, hall_reaches
from rlclt.logs.returns import lengths_of
from rlclt.logs.unseen import with_unseen

_MOST_UNITS = 2**14
_MEMORIES_A_BLOCK = 5
_MOST_CORRELATED = 500


@dataclass(frozen=True, eq=False)
class ReturnUnits:
    """Units of a log that share almost no rewards between their rows' returns."""

    of_row: Ints
    count: int
    episodic: bool
    memory: float
    """About how many steps a return depends on."""

    @classmethod
    def of(cls, log: Log, gamma: float, horizon: int | None = None) -> "ReturnUnits":
        memory = min(1 / max(1 - gamma, 1e-300), horizon or np.inf, lengths_of(log).max())
        episodes = cuts = units.episode_cuts(log, FEWEST_EPISODES, _MOST_UNITS)
        if cuts is None:
            blocks = np.clip(len(log) // (_MEMORIES_A_BLOCK * memory), 1, units.MOST_BLOCKS)
            cuts = units.even_cuts(len(log), int(blocks))
        return cls(units.unit_of_rows(cuts, len(log)), len(cuts), episodes is not None, memory)

    def means(
        self,
        group: Ints,
        amounts: Floats,
        groups: int,
        rows: Array | None = None,
        like: "GroupMeans | None" = None,
    ) -> "GroupMeans":
        """The mean of `amounts` in each group. They are for `rows`, by default all of the log's.

        Correlated blocks are merged, into as many as `like` has if that is given.
        """
        unit, shape = self.of_row if rows is None else self.of_row[rows], (self.count, groups)
        least, greatest = (amounts.min(), amounts.max()) if len(amounts) else (0.0, 0.0)
        scale = max(greatest, -least) or 1.0
        counts = units.sums_by_unit(unit, group, lambda r: np.ones(r.stop - r.start), shape)
        sums = units.sums_by_unit(unit, group, lambda r: amounts[r] / scale, shape)
        visits = counts.sum(axis=0)
        mean = sums.sum(axis=0) / np.maximum(visits, 1)
        influence = (sums - counts * mean) * (1 / np.maximum(visits, 1))
        if not self.episodic:
            busiest = np.argsort(-visits)[:_MOST_CORRELATED]
            kept = (
                units.longer_blocks(sparse.csc_array(influence)[:, busiest].toarray())
                if like is None
                else units.even_cuts(self.count, like.influence.shape[0])
            )
            merging = one_hot(units.unit_of_rows(kept, self.count), len(kept)).T
            influence, counts = merging @ influence, merging @ counts
        visiting = (counts > 0).sum(axis=0)
        draws = np.maximum(visiting, visits / self.memory)
        mean = np.where(visits > 0, mean * scale, np.nan)
        extremes = (np.full(groups, least), np.full(groups, greatest))
        return GroupMeans(mean, sparse.csr_array(influence), scale, visiting, draws, extremes)


@dataclass(frozen=True, eq=False)
class GroupMeans:
    mean: Floats
    """NaN for a group with no rows."""
    influence: Sparse
    """(units, groups): each unit's share of each mean's error, over `scale`."""
    scale: float
    units: Ints
    """How many units have rows of each group."""
    draws: Floats
    """About how many independent returns each mean rests on."""
    extremes: tuple[Floats, Floats]
    """For each group, the least and the greatest return that it could be expected to see."""

    def shifted(self, amounts: Floats) -> "GroupMeans":
        extremes = (self.extremes[0] + amounts, self.extremes[1] + amounts)
        return dataclasses.replace(self, mean=self.mean + amounts, extremes=extremes)

    def beside(self, other: "GroupMeans") -> "GroupMeans":
        """These groups, and then those of `other`."""
        scale = max(self.scale, other.scale)
        parts = [each.influence * (each.scale / scale) for each in (self, other)]
        return dataclasses.replace(
            self,
            mean=np.append(self.mean, other.mean),
            influence=sparse.hstack(parts, format="csr"),
            scale=scale,
            units=np.append(self.units, other.units),
            draws=np.append(self.draws, other.draws),
            extremes=(
                np.append(self.extremes[0], other.extremes[0]),
                np.append(self.extremes[1], other.extremes[1]),
            ),
        )

    def errors(self) -> Floats:
        """The means' standard errors."""
        return np.asarray(self.scale * np.sqrt(self.influence.power(2).sum(axis=0)))

    def intervals(
        self,
        weights: Sparse | None = None,
        level: float = LEVEL,
        fewest: int = FEWEST_EPISODES,
        constant_too: bool = False,
    ) -> Intervals:
        """Hall's interval for each weighted sum of the means, by default for each mean.

        A sum needs `fewest` units in each of its groups and, unless `constant_too`, some variation.
        """
        weights = sparse.eye_array(len(self.mean), format="csr") if weights is None else weights
        shares = self.influence @ weights.T
        second, third, fourth = (shares.power(p).sum(axis=0) for p in (2, 3, 4))
        still = second <= (1e-11 * abs(weights).sum(axis=1)) ** 2
        second = np.where(still, 1e-30, second)
        count = _least(weights, self.units)
        enough = np.maximum(count, 2)
        error = self.scale * np.sqrt(second * enough / (enough - 1))
        skew, freedom = third / second**1.5, freedom_of(fourth / second**2, enough)
        below, above = hall_reaches(error, np.where(still, 0, skew), freedom, level)
        down, up = self._unseen(weights)
        conditions = {
            Reason.NEVER_LEFT: count == 0,
            Reason.FEW_VISITS: count < fewest,
            Reason.NO_RANDOMNESS: still & (not constant_too),
        }
        return Intervals.reaching(
            np.asarray(weights @ self.mean),
            with_unseen(below, down, level),
            with_unseen(above, up, level),
            first_reasons(conditions, weights.shape[0]),
        )

    def _unseen(self, weights: Sparse) -> tuple[Floats, Floats]:
        """How far one more return, as extreme as any in the log, could move each sum."""
        entries, (down, up) = sparse.coo_array(weights), np.zeros((2, weights.shape[0]))
        for extreme in self.extremes:
            moves = (
                entries.data * np.nan_to_num((extreme - self.mean) / (self.draws + 1))[entries.col]
            )
            np.maximum.at(down, entries.row, -moves)
            np.maximum.at(up, entries.row, moves)
        return down, up


def _least(weights: Sparse, amounts: Ints) -> Ints:
    """For each row of weights, the least of `amounts` that it puts weight on."""
    rows, columns = weights.nonzero()
    least = np.full(weights.shape[0], amounts.max(initial=0))
    np.minimum.at(least, rows, amounts[columns])
    return least
