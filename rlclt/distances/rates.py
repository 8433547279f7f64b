"""The exponent at which a distance falls, fitted only where that means something."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlclt.base import text
from rlclt.base.normal import student
from rlclt.base.records import Record
from rlclt.base.types import Floats, Ints
from rlclt.distances.measuring import Distance

CLEAR_OF_FLOOR = 3.0
_FEWEST = 3
# A smaller change of slope, or relative gap from the fitted line, is not a transient.
_SLIGHT_BEND = 0.05


@dataclass(frozen=True, eq=False)
class Rate(Record):
    """distance ∝ n^slope from n = `first` to n = `last`, with a 95% interval."""

    slope: float
    low: float
    high: float
    first: int
    last: int

    def __str__(self) -> str:
        span = f"n = {text.count(self.first)} to {text.count(self.last)}"
        return f"{text.with_interval(self.slope, self.low, self.high)} over {span}"


@dataclass(frozen=True)
class NoRate:
    """Why there is no rate, and what would give one."""

    reason: str

    def __str__(self) -> str:
        return f"none: {self.reason}"


_TRANSIENT = NoRate("the distance is still in its transient; more steps would give one")


def fit_rate(
    checkpoints: Ints, distances: Sequence[Distance | None], settled_from: float = 0
) -> Rate | NoRate:
    """Fit past the peak and past `settled_from`, up to where the distance nears its floor."""
    measured = [distance for distance in distances if distance is not None]
    if len(measured) < len(distances):
        return NoRate("some replicates diverged")
    if len(measured) < _FEWEST:
        return NoRate(f"it takes at least {_FEWEST} checkpoints")
    values = np.array([distance.value for distance in measured])
    floors = np.abs([distance.floor for distance in measured])
    # An unbiased metric has no floor to speak of, so its interval must be clear of zero too.
    clear = (values > CLEAR_OF_FLOOR * floors) & np.array([each.low > 0 for each in measured])
    settled = int(np.searchsorted(checkpoints, settled_from))
    first = settled + int(values[settled:].argmax()) if settled < len(values) else settled
    stop = first + int(np.append(clear[first:], False).argmin())
    if stop - first < _FEWEST:
        if stop == len(values) and clear[-1]:
            return _TRANSIENT
        return NoRate(
            f"fewer than {_FEWEST} checkpoints past the transient are {CLEAR_OF_FLOOR:g} floors "
            "high; more replicates would give one (4 times as many halve a projected floor)"
        )
    draws = np.column_stack([values, [distance.resampled for distance in measured]])
    log_n, log_draws = np.log(checkpoints), np.log(np.maximum(draws, 1e-300))
    while _bends(log_n[first:stop], log_draws[first:stop]):
        first += 1
        if stop - first < _FEWEST:
            return _TRANSIENT
    used = slice(first, stop)
    # The floor adds to a distance in quadrature at most, so the truth lies between these two fits.
    raw = _slopes(log_n[used], log_draws[used])
    net = _slopes(log_n[used], np.log(values[used] ** 2 - floors[used] ** 2) / 2)
    reach = student(len(raw) - 1) * raw[1:].std(ddof=1)
    low, high = float(min(raw[0], net) - reach), float(max(raw[0], net) + reach)
    if high >= 0:
        return NoRate("the distance is not clearly falling; more steps may give one")
    return Rate(
        float(raw[0] + net) / 2, low, high, int(checkpoints[first]), int(checkpoints[stop - 1])
    )


def slope_of_means(checkpoints: Ints, draws: Floats) -> Rate | None:
    """The slope of the mean of (checkpoints, replicates) positive draws; one column is exact."""
    means, count = draws.mean(axis=1), draws.shape[1]
    if len(means) < 2 or not (means > 0).all():
        return None
    log_n, reach = np.log(checkpoints), 0.0
    slope = float(_slopes(log_n, np.log(means)))
    if np.ptp(draws, axis=1).any():
        influence = _slopes(log_n, draws / means[:, None])
        reach = student(count) * influence.std(ddof=1) / np.sqrt(count)
    return Rate(slope, slope - reach, slope + reach, int(checkpoints[0]), int(checkpoints[-1]))


def _slopes(x: Floats, y: Floats) -> Floats:
    centred = x - x.mean()
    return np.asarray(centred @ y / (centred @ centred))


def _bends(x: Floats, draws: Floats) -> bool:
    """Whether the halves have other slopes, or a point lies off the line, beyond sampling error."""
    middle = len(x) // 2
    bend = _slopes(x[: middle + 1], draws[: middle + 1]) - _slopes(x[middle:], draws[middle:])
    misfit = draws - draws.mean(axis=0) - np.outer(x - x.mean(), _slopes(x, draws))
    off_line = np.abs(misfit[:, 0]) > _SLIGHT_BEND + 2.5 * misfit[:, 1:].std(axis=1)
    return bool(abs(bend[0]) > _SLIGHT_BEND + 2 * bend[1:].std() or off_line.any())
