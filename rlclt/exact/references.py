"""The Gaussian that a given schedule and averaging scheme converge to, and on what scale."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rlclt.base.errors import RlcltError
from rlclt.base.linalg import symmetric
from rlclt.base.types import Floats
from rlclt.exact.asymptotics import Limit
from rlclt.problems.mean_field import spectrum
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.problems.steps.base import Clock


@dataclass(frozen=True, eq=False)
class Reference:
    """scale·(estimate − θ*) → N(0, covariance), with one scale for each checkpoint."""

    scale: Floats
    covariance: Floats | None
    """None where no limit is known."""
    description: str
    """The limit in words, or why there is none."""
    centres: bool = True
    """False if the estimate never converges to θ*."""
    expected_rate: float | None = None
    """The exponent of a theorem's upper bound on the distance, where one applies."""


def reference_for(problem: Problem, plan: Plan, limit: Limit) -> Reference:
    """The limit of this plan's estimate. docs/mathematics.md has the table that this follows."""
    points = plan.checkpoints
    windows = np.array([plan.window(n) for n in points])
    factor = _variance_factor(plan)
    averaged = factor is not None and math.isfinite(factor)
    scale = np.sqrt(factor * windows) if factor and averaged else np.sqrt(points.astype(float))
    decay = plan.decay

    def unknown(reason: str) -> Reference:
        return Reference(scale, None, reason)

    if decay is None:
        return unknown(f"No limit is known for the steps of {plan.schedule.name}")
    if decay == 0 and problem.iid:
        return unknown("With a constant step and i.i.d. sampling, Γ is not the covariance")
    if decay <= 0 or decay > 1:
        reason = (
            "A step that does not fall to zero leaves a bias of its own order"
            if decay <= 0
            else "Steps that fall faster than 1/k have a finite sum, so θ stops short of θ*"
        )
        covariance = factor * limit.covariance if factor and averaged else None
        return Reference(scale, covariance, reason, centres=False)
    if factor is None:
        return unknown(f"No limit is known for the window of {plan.averaging.name}")
    if decay == 1:
        return _harmonic(problem, plan, limit, scale, factor)
    if not averaged:
        steps = plan.step_sizes(points)
        drift, noise = _drift_and_noise(problem, plan, limit)
        covariance = _lifted(problem, linalg.solve_continuous_lyapunov(drift, noise))
        return Reference(steps**-0.5, covariance, "ε_n^−½ (θ_n − θ*) → N(0, X), ĀX + XĀᵀ = Σ∞")
    description = "√n (θ̄_n − θ*) → N(0, " + ("Γ)" if factor == 1 else f"{factor:.4g}·Γ)")
    if decay <= 0.5 and not problem.iid:
        slow = f"steps decay as k^−{decay:g}, and Markov noise needs more than k^−½"
        if plan.schedule.declared("decay") is not None:
            return unknown(f"The {slow}")
        description += f" is assumed, but may not hold: the {slow}"
    # Theorem 4 is about the plain average, with one clock for all states.
    covered = factor == 1 and plan.steps.clock is Clock.STEPS
    expected = plan.schedule.declared("expected_rate") if covered else None
    return Reference(scale, factor * limit.covariance, description, expected_rate=expected)


def _variance_factor(plan: Plan) -> float | None:
    """lim n·Σw², infinite for a window of fixed length, or None if the window is neither."""
    declared = plan.averaging.declared("variance_factor")
    if declared is not None:
        return declared
    near = 1024 * max(plan.horizon, 2**20)
    try:
        short, long = plan.window(near), plan.window(4 * near)
    except RlcltError:
        near = max(plan.horizon // 4, 1)
        short, long = plan.window(near), plan.window(4 * near)
    if abs(long / short - 1) < 0.01:
        return math.inf
    return float(f"{4 * near / long:.4g}") if abs(long / short - 4) < 0.04 else None


def _harmonic(
    problem: Problem, plan: Plan, limit: Limit, scale: Floats, factor: float
) -> Reference:
    far = 1e15 * np.array([1, 1.3, 1.7])
    gains = far * plan.step_sizes(far)
    if np.ptp(gains) > 1e-3 * gains[0] or factor not in (1, math.inf):
        return Reference(scale, None, "No limit is known for these 1/k steps with this averaging")
    c = float(f"{gains[0]:.9g}")
    drift, noise = _drift_and_noise(problem, plan, limit)
    slowest = float(spectrum(drift)[0].real)
    if c * slowest <= 0.5:
        return Reference(
            scale,
            None,
            f"Steps c/k converge at the rate √n only if c·λ_min > ½, and here it is "
            f"{c * slowest:.3g}: take c above {0.5 / slowest:.4g}",
        )
    last = linalg.solve_continuous_lyapunov(c * drift - np.eye(len(drift)) / 2, c**2 * noise)
    if math.isinf(factor):
        return Reference(scale, _lifted(problem, last), "√n (θ_n − θ*) → N(0, X), for c/k steps")
    half = np.linalg.solve(c * drift, last)
    covariance = _lifted(problem, half + half.T)
    return Reference(scale, covariance, "√n (θ̄_n − θ*) → N(0, Y + Yᵀ), for c/k steps")


def _drift_and_noise(problem: Problem, plan: Plan, limit: Limit) -> tuple[Floats, Floats]:
    """Ā and Σ∞ on the subspace that θ moves in, per unit of the schedule's own step."""
    if plan.steps.clock is Clock.VISITS and plan.decay is not None:
        # By step k a state has had about π·k visits, so its step is π^−δ times the schedule's.
        gain = problem.chain.stationary[:, None] ** -plan.decay
        return gain * limit.a_bar, gain * limit.sigma * gain.T
    subspace = problem.mean_field.subspace
    return problem.mean_field.reduced, subspace.T @ limit.sigma @ subspace


def _lifted(problem: Problem, covariance: Floats) -> Floats:
    subspace = problem.mean_field.subspace
    return symmetric(subspace @ covariance @ subspace.T)
