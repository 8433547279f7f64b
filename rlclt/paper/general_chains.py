"""Chains on general state spaces, given as vectorised functions, and two with closed forms."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.linalg import psd_root
from rlclt.base.types import Array, Floats
from rlclt.hooks.plugin import Plugin


@dataclass(frozen=True, eq=False)
class GeneralChain:
    """A Markov chain on any state space. States are arrays with one row for each replicate.

    >>> walk = GeneralChain(lambda count, rng: np.zeros(count), lambda x, rng: x / 2 + 1)
    >>> next(walk.rewards(2, np.random.default_rng(0))).shape
    (2, 1)
    """

    start: Callable[[int, np.random.Generator], ArrayLike]
    """From the number of replicates and a generator, to their first states."""
    step: Callable[[Array, np.random.Generator], ArrayLike]
    """From the states and a generator, to the next states."""
    reward: Callable[[Array], ArrayLike] = np.asarray
    """From the states to their rewards, which are numbers or vectors."""
    mean: ArrayLike | None = None
    """The reward's stationary mean; it is estimated if not given."""
    covariance: ArrayLike | None = None
    """Σ∞; it is estimated if not given."""
    lyapunov: Callable[[Array], ArrayLike] | None = None
    """A function of at least 1, for the drift condition."""
    probes: ArrayLike | None = None
    """States, far out among them, at which to check the drift beside the visited ones."""
    name: str = "the chain"

    def call(self, function: str, count: int, *arguments: Any) -> Array:
        """One of the user's functions, which must give a finite row for each of `count` states."""
        plugin = Plugin("chain", self.name, self)
        with plugin.blamed():
            rows = np.asarray(getattr(self, function)(*arguments))
            finite = np.isfinite(rows).all()
        if rows.shape[:1] != (count,):
            raise plugin.fault(f"must return {count} rows from {function}, not shape {rows.shape}")
        if not finite:
            raise plugin.fault(
                f"returned a NaN or an infinity from {function}. Check that it is stable"
            )
        return rows

    def states(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """X_0, X_1, … for `count` replicates."""
        states = self.call("start", count, count, rng)
        while True:
            yield states
            states = self.call("step", count, states.copy(), rng)

    def rewards(self, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        for states in self.states(count, rng):
            yield self.call("reward", count, states).reshape(count, -1)


def autoregression(
    matrix: ArrayLike = ((0.6, 0.3), (-0.2, 0.5)), noise: ArrayLike | None = None
) -> GeneralChain:
    """X' = F X + ξ from 0, with skewed (exponential) noise ξ.

    Args:
        matrix: F, whose eigenvalues must be under 1 in size.
        noise: The covariance Q of ξ, by default I.

    Returns:
        The chain whose reward is X, with Σ∞ = (I − F)⁻¹ Q (I − F)⁻ᵀ.

    >>> autoregression([[0.5]]).covariance
    array([[4.]])
    """
    f = np.atleast_2d(as_floats(matrix, "The matrix"))
    d = len(f)
    q = np.eye(d) if noise is None else np.atleast_2d(as_floats(noise, "The noise's covariance"))
    if not f.shape == q.shape == (d, d) or np.abs(np.linalg.eigvals(f)).max() >= 1:
        raise RlcltError(
            "Give square matrices of one size, the first with eigenvalues under 1 in size."
        )
    root, gain = psd_root(q), np.linalg.inv(np.eye(d) - f)
    metric = linalg.solve_discrete_lyapunov(f.T, np.eye(d))
    directions = np.random.default_rng(0).standard_normal((64, d))
    return GeneralChain(
        start=lambda count, rng: np.zeros((count, d)),
        step=lambda x, rng: x @ f.T + (rng.standard_exponential(x.shape) - 1) @ root,
        mean=np.zeros(d),
        covariance=gain @ root @ root @ gain.T,
        lyapunov=lambda x: 1 + ((x @ metric) * x).sum(axis=1) ** 1.5,
        probes=directions * np.geomspace(10, 1e4, 64)[:, None] * np.trace(gain @ q @ gain.T) ** 0.5,
        name="the autoregression",
    )


def queue(arrival: float = 0.2, service: float = 0.6) -> GeneralChain:
    """A queue that starts empty, and whose reward is its length.

    Args:
        arrival: The chance that it grows by one at a step.
        service: The chance that it shrinks by one, which must be larger.

    Returns:
        The chain. With ρ = arrival/service, its mean is ρ/(1 − ρ), and
        Σ∞ = 2ρ(1 + ρ)/(service·(1 − ρ)⁴) − ρ/(1 − ρ)².

    >>> queue(0.25, 0.5).covariance
    array([[46.]])
    """
    if not (0 < arrival < service and arrival + service <= 1):
        raise RlcltError("A stable queue needs 0 < arrival < service, with a sum of at most 1.")
    load = arrival / service

    def step(length: Floats, rng: np.random.Generator) -> Floats:
        chance = rng.random(length.shape)
        return np.maximum(length + (chance < arrival) - (chance >= 1 - service), 0)

    return GeneralChain(
        start=lambda count, rng: np.zeros(count),
        step=step,
        mean=np.array([load / (1 - load)]),
        covariance=np.array(
            [[2 * load * (1 + load) / (service * (1 - load) ** 4) - load / (1 - load) ** 2]]
        ),
        lyapunov=lambda length: load ** (-length / 2),
        probes=np.round(np.linspace(1, 60 / -math.log(load), 64)),
        name="the queue",
    )
