"""The forecast, held against the simulation before any of it is quoted.

Even exact moments give a coverage only if the error is Gaussian, and with rare rewards it is not.
"""

import math
from dataclasses import dataclass

import numpy as np

from rlclt.base.records import Record
from rlclt.base.types import Floats, Ints, Matrix
from rlclt.distances import calibration
from rlclt.distances.clouds import Cloud
from rlclt.distances.comparison import Comparison
from rlclt.studies.forecast.affordable import Need, Prediction

# A sum of rare jumps has an excess kurtosis of 1 over their expected number. With under one jump,
# the Gaussian's coverage can be wrong by more than the verdict's tolerance.
_MOST_KURTOSIS = 1.0
_POINTS_FOR_KURTOSIS = 16_384


@dataclass(frozen=True, eq=False)
class RunForecast(Record):
    """The forecast beside a run, at its checkpoints and beyond them."""

    checkpoints: Ints
    complete: bool
    """Whether both the bias and the covariance are exact."""
    worst_coverage: Floats
    """Were the error Gaussian."""
    w1_lower: Floats
    w2_lower: Floats
    """Lower bounds on the distances to the limit."""
    bures: Floats
    steps_needed: float | None
    """The n from which every coverage is within 2 points of 95%; None if never, or contradicted."""
    contradicted: bool = False
    """Whether the simulation shows that the forecast's coverage is wrong."""
    exact_bias: bool = True
    """The bias can be exact where the covariance is approximate."""
    need: Need | None = None
    """How to read `steps_needed`: as about that many, at most that many, or as unknown."""


@dataclass(frozen=True, eq=False)
class CheckedForecast:
    prediction: Prediction
    coverage: Floats
    """What it expects of each state at the run's last checkpoint."""
    contradicted: bool

    @property
    def exact_coverage(self) -> Floats | None:
        return self.coverage if self.prediction.complete else None

    @property
    def steps_needed(self) -> float | None:
        return None if self.contradicted else self.prediction.steps_needed

    def record(self) -> RunForecast:
        outlook = self.prediction.outlook
        return RunForecast(
            outlook.checkpoints,
            self.prediction.complete,
            outlook.worst_coverage,
            outlook.w1_lower,
            outlook.w2_lower,
            outlook.bures,
            self.steps_needed,
            self.contradicted,
            self.prediction.forecast.exact_bias,
            Need.UNKNOWN if self.contradicted else self.prediction.need(self.steps_needed),
        )


def check_forecast(
    prediction: Prediction, comparison: Comparison, last: Cloud, readout: Matrix
) -> CheckedForecast:
    """`last` has the errors at the last checkpoint, which `readout` turns into states' values."""
    expected = prediction.outlook.coverage[len(comparison.checkpoints) - 1]
    needed = prediction.steps_needed or float(prediction.outlook.checkpoints[-1])
    exact = expected if prediction.complete else None
    holds = calibration.judge_last(comparison, exact).outcome is calibration.Outcome.HOLDS
    share = comparison.checkpoints[-1] / needed
    too_soon = share < 1 and prediction.need(prediction.steps_needed) in (Need.ABOUT, Need.MORE)
    contradicted = (
        (prediction.steps_needed is not None and _fails_after(comparison, needed))
        or (holds and too_soon)
        or _gap_left_at(comparison, expected, needed) > calibration.TOLERANCE
        # The kurtosis of an average falls as 1/n.
        or (too_soon and share * _excess_kurtosis(comparison, last, readout) > _MOST_KURTOSIS)
    )
    return CheckedForecast(prediction, expected, bool(contradicted))


def _fails_after(comparison: Comparison, n: float) -> bool:
    """Whether some coverage is shown to fail at a checkpoint from n on."""
    later = comparison.coverage[comparison.checkpoints >= n]
    return calibration.shown_to_fail(later.ravel(), comparison.replicates)


def _gap_left_at(comparison: Comparison, expected: Floats, n: float) -> float:
    """How far off the forecast's coverage may still be at n, going by the last checkpoint.

    What is not Gaussian in an average fades as n^−½, so an early gap need not spoil a far forecast.
    """
    shares = comparison.coverage[-1]
    low, high = calibration.coverage_interval(shares, comparison.replicates, len(shares))
    shown = np.nan_to_num(np.maximum(low - expected, expected - high)).max()
    return float(shown) * math.sqrt(min(comparison.checkpoints[-1] / n, 1))


def _excess_kurtosis(comparison: Comparison, errors: Cloud, readout: Matrix) -> float:
    """The largest of any state that has an interval, less what Gaussian draws could show."""
    judged = np.isfinite(comparison.coverage[-1]) & (comparison.variance[-1] > 0)
    count, sums = min(errors.count, _POINTS_FOR_KURTOSIS), np.zeros(int(judged.sum()))
    for piece in errors.pieces(range(count), width=len(judged)):
        centred = (np.asarray(readout @ piece.T).T - comparison.mean[-1])[:, judged]
        sums += ((centred**2 / comparison.variance[-1, judged]) ** 2).sum(axis=0)
    return float(sums.max(initial=0) / count - 3 - 6 * math.sqrt(24 / count))
