"""Srikant's Lemma 1 and Theorem 1: explicit bounds on W₁ for a martingale's scaled sum."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from rlclt.base.checks import as_count, as_floats, as_number
from rlclt.base.errors import RlcltError
from rlclt.problems.sums import long_sum


@dataclass(frozen=True)
class SteinConstants:
    """Lemma 1's C̃₁ and C̃₂, and the C that it leaves open."""

    hessian: float
    laplacian: float
    c: float = math.sqrt(2 / math.pi)


def stein_constants(dimension: int, beta: float) -> SteinConstants:
    """The constants of Srikant's Lemma 1, on the regularity of Stein's equation.

    The brackets of the printed C₁ can be read in two ways, and the larger is taken.

    Args:
        dimension: That of the martingale.
        beta: The Hölder exponent, strictly between 0 and 1.

    Returns:
        C̃₁, C̃₂ and C.

    >>> round(stein_constants(1, 0.5).laplacian, 4)
    5.5958
    """
    d = as_count(dimension, "dimension")
    if not 0 < as_number(beta, "beta") < 1:
        raise RlcltError(f"beta must lie strictly between 0 and 1, not {beta}.")
    ratio = float(special.poch(d / 2, 0.5))  # Γ((1 + d)/2)/Γ(d/2)
    c1 = 2**1.5 * (2 * d * ratio + max(ratio, float(special.rgamma(d / 2)))) / d
    return SteinConstants(c1 + 2 / (1 - beta), 2 * math.sqrt(2 * d / math.pi) + 2 * d / (1 - beta))


@dataclass(frozen=True, eq=False)
class MartingaleMoments:
    """What Theorem 1 asks of the differences m_k, whose conditional covariances are Σ_k.

    Each is one number that bounds every k, or a sequence from k = 1 whose last entry bounds the
    rest. Below, W = Σ∞^−½ and ‖·‖_* is the nuclear norm.
    """

    covariance: ArrayLike
    """Σ∞. If it is singular, the differences must lie in its range."""
    norm_moment: Callable[[float], ArrayLike]
    """From a power p to E‖W m_k‖^p."""
    mismatch: ArrayLike
    """E‖W Σ_k W − I‖_*, which is 0 only if Σ_k is not random."""
    mean_mismatch: ArrayLike = 0.0
    """‖W E(Σ_k) W − I‖_*."""


@dataclass(frozen=True)
class MartingaleBound:
    """Two expressions for W₁(S_n/√n, N(0, Σ∞)), at the β that minimises both."""

    printed: float
    """Theorem 1 as printed. It is no guarantee where Σ_k is random."""
    safe: float
    """A guarantee for every martingale, which does not vanish where Σ_k stays random."""
    beta: float


def martingale_bound(
    moments: MartingaleMoments, n: int, beta: float | None = None
) -> MartingaleBound:
    """Srikant's Theorem 1: a bound on W₁ between a martingale's scaled sum and its limit.

    Args:
        moments: What is known of the differences.
        n: How many are summed.
        beta: The Hölder exponent. By default, the one that gives the least bound.

    Returns:
        The expression as printed, and one that is a guarantee.

    >>> coin = MartingaleMoments([[1.0]], lambda power: 1.0, mismatch=0)
    >>> round(martingale_bound(coin, 10**10).safe, 2)
    0.02
    """
    n = as_count(n, "n")
    spectrum = np.linalg.eigvalsh(np.atleast_2d(as_floats(moments.covariance, "Σ∞")))
    if not spectrum[-1] > 0:
        raise RlcltError("Σ∞ is zero, so there is no Gaussian to be near. Give one with spread.")
    dimension, scale = int((spectrum > 1e-10 * spectrum[-1]).sum()), math.sqrt(spectrum[-1] / n)

    def stein(beta: float) -> float:
        constants, power = stein_constants(dimension, beta), (1 + beta) / 2
        high, low = (_weighted(moments.norm_moment(p), n, power) for p in (2 + beta, beta))
        return scale * (constants.hessian * high + constants.laplacian * low)

    if beta is None:
        # A moment may be infinite above some power, so a grid comes before the line search.
        grid = 1 - np.geomspace(0.999, 1e-3, 25)
        best = int(np.argmin([stein(float(each)) for each in grid]))
        around = (grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)])
        with np.errstate(invalid="ignore"):
            refined = optimize.minimize_scalar(stein, bounds=around, options={"xatol": 1e-4}).x
        beta = min(float(refined), float(grid[best]), key=stein)
    first, c = stein(beta), stein_constants(dimension, beta).c
    printed, safe = (
        first + scale * c * _weighted(gaps, n, 0.5)
        for gaps in (moments.mean_mismatch, moments.mismatch)
    )
    return MartingaleBound(printed, safe, beta)


def _weighted(values: ArrayLike, n: int, power: float) -> float:
    """Σ_k values_k/(n − k + 1)^power, with the last value standing for all later ones."""
    given = np.atleast_1d(as_floats(values, "A moment", finite=False))[:n]
    if given.ndim != 1 or not given.size or not (given >= 0).all():
        raise RlcltError("A moment must be a number that is not negative, or a sequence of them.")
    early = given[:-1] @ (n - np.arange(len(given) - 1.0)) ** -power
    return float(early + given[-1] * long_sum(lambda j: j**-power, 1, n - len(given) + 1))
