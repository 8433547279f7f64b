"""Whether the limit's intervals can be trusted at the last checkpoint, and if not, why."""

import math

import numpy as np
from scipy import special

from rlclt.base.normal import LEVEL
from rlclt.base.status import Status
from rlclt.base.types import Floats
from rlclt.distances.comparison import Comparison

TOLERANCE = 0.02
FEWEST_TO_CERTIFY = 100


def allowance(replicates: int) -> float:
    """Two points, and two standard errors of a measured coverage."""
    return TOLERANCE + 2 * math.sqrt(LEVEL * (1 - LEVEL) / replicates)


def status_of(comparison: Comparison) -> Status:
    """`calibrated`, `too-early` or `converging`, for a comparison with a limit that has spread."""
    gaps = np.abs(comparison.coverage[-1] - LEVEL)
    failing = gaps > allowance(comparison.replicates)
    if not failing.any():
        return (
            Status.CALIBRATED if comparison.replicates >= FEWEST_TO_CERTIFY else Status.CONVERGING
        )
    bias, ratio = np.abs(comparison.bias[-1]), comparison.variance_ratio[-1]
    # Bias dominates if it is a whole deviation, or adds more squared error than the variance's gap.
    large = (bias >= 1) | ((bias >= 0.3) & (bias**2 >= np.abs(ratio - 1)))
    return (
        Status.TOO_EARLY
        if (failing & large & _bias_is_real(comparison)).any()
        else Status.CONVERGING
    )


def _bias_is_real(comparison: Comparison) -> np.ndarray:
    errors = np.sqrt(comparison.variance[-1] / comparison.replicates)
    return np.asarray(
        np.abs(comparison.mean[-1]) > critical(len(errors), comparison.replicates) * errors
    )


def critical(tests: int, replicates: int, chance: float = 0.01) -> float:
    """How many standard errors the largest of `tests` statistics passes by `chance` at most."""
    return float(-special.stdtrit(replicates - 1, chance / (2 * tests)))


def bias_has_stalled(comparison: Comparison, scale: Floats) -> bool:
    """Whether the unscaled bias has stopped shrinking, although the spread has not."""
    checkpoints = comparison.checkpoints
    earlier = int(np.searchsorted(checkpoints, checkpoints[-1] / 4, side="right")) - 1
    if earlier < 0:
        return False
    bias = np.linalg.norm(comparison.mean, axis=1) / scale
    spread = np.sqrt(comparison.variance.sum(axis=1)) / scale
    return bool(bias[-1] > 0.85 * bias[earlier] and spread[-1] < 0.75 * spread[earlier])
