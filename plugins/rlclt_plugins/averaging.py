"""Averaging schemes: the unnormalised weights of θ_1 … θ_n in the estimate at n."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import rlclt
from rlclt import Floats


@dataclass(frozen=True)
class Uniform:
    """The mean of θ_1 … θ_n (Polyak and Ruppert), whose limit is Γ.

    >>> Uniform().weights(np.arange(1.0, 4.0), n=3)
    array([1., 1., 1.])
    """

    variance_factor: ClassVar[float] = 1.0

    def weights(self, k: Floats, n: int) -> Floats:
        return np.ones(k.shape)


@dataclass(frozen=True)
class Tail:
    """The mean of the last ⌈fraction·n⌉ iterates, whose limit is Γ/fraction.

    >>> Tail(0.5).weights(np.arange(1.0, 5.0), n=4)
    array([0., 0., 1., 1.])
    """

    fraction: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.fraction <= 1:
            raise rlclt.RlcltError(
                f"tail's fraction must be above 0 and at most 1, not {self.fraction}."
            )

    @property
    def variance_factor(self) -> float:
        return 1 / self.fraction

    def breakpoints(self, n: int) -> list[int]:
        # 0.07 × 100 is a hair over 7 in floating point, and must not round up to 8.
        return [n + 1 - math.ceil(self.fraction * n * (1 - 1e-15))]

    def weights(self, k: Floats, n: int) -> Floats:
        return (k >= self.breakpoints(n)[0]).astype(np.float64)


@dataclass(frozen=True)
class BurnIn:
    """The mean of θ_{steps+1} … θ_n, whose limit is Γ.

    >>> BurnIn(steps=1).weights(np.arange(1.0, 4.0), n=3)
    array([0., 1., 1.])
    """

    steps: int = 1000
    variance_factor: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        if self.steps < 0:
            raise rlclt.RlcltError(f"burn-in's steps must be 0 or more, not {self.steps}.")

    def breakpoints(self, n: int) -> list[int]:
        return [self.steps + 1]

    def weights(self, k: Floats, n: int) -> Floats:
        return (k > self.steps).astype(np.float64)


@dataclass(frozen=True)
class PolynomialWeights:
    """θ_k weighs k^power. The limit is Γ·(power + 1)²/(2·power + 1).

    >>> PolynomialWeights(power=2).weights(np.arange(1.0, 4.0), n=3)
    array([1., 4., 9.])
    """

    power: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.power <= 8:
            raise rlclt.RlcltError(f"polynomial's power must be from 0 to 8, not {self.power}.")

    @property
    def variance_factor(self) -> float:
        return (self.power + 1) ** 2 / (2 * self.power + 1)

    def weights(self, k: Floats, n: int) -> Floats:
        return k**self.power


@dataclass(frozen=True)
class Exponential:
    """θ_k weighs decay^(n − k). The window does not grow, so the limit is the last iterate's.

    >>> Exponential(0.5).weights(np.arange(1.0, 4.0), n=3)
    array([0.25, 0.5 , 1.  ])
    """

    decay: float = 0.99
    variance_factor: ClassVar[float] = math.inf

    def __post_init__(self) -> None:
        if not 0 < self.decay < 1:
            raise rlclt.RlcltError(
                f"exponential's decay must be between 0 and 1, not {self.decay}."
            )

    def weights(self, k: Floats, n: int) -> Floats:
        exponent = (n - k) * math.log(self.decay)
        # Weights below 1e-26 change no digit, and zeros cost the engine nothing.
        return np.asarray(np.exp(exponent, where=exponent > -60, out=np.zeros(k.shape)))


@dataclass(frozen=True)
class Last:
    """θ_n itself. ε_n^−½ (θ_n − θ*) → N(0, X), with ĀX + XĀᵀ = Σ∞.

    >>> Last().weights(np.arange(1.0, 4.0), n=3)
    array([0., 0., 1.])
    """

    variance_factor: ClassVar[float] = math.inf

    def breakpoints(self, n: int) -> list[int]:
        return [n]

    def weights(self, k: Floats, n: int) -> Floats:
        return np.asarray(k == n, dtype=np.float64)


@rlclt.hookimpl
def rlclt_averaging() -> dict[str, type]:
    return {
        "uniform": Uniform,
        "tail": Tail,
        "burn-in": BurnIn,
        "polynomial": PolynomialWeights,
        "exponential": Exponential,
        "last": Last,
    }
