"""The exact Gaussian limit of the averaged error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.linalg import row_variances, symmetric
from rlclt.base.types import Array, Floats
from rlclt.problems.problem import Problem


@dataclass(frozen=True)
class Assumption:
    """One of the paper's assumptions, and what was found."""

    name: str
    holds: bool
    finding: str


@dataclass(frozen=True, eq=False, repr=False)
class Limit:
    """√n (θ̄_n − θ*) → N(0, covariance), where covariance = Γ = Ā⁻¹ Σ∞ Ā⁻ᵀ."""

    stationary: Floats
    theta_star: Floats
    a_bar: Floats
    b_bar: Floats
    poisson: Floats
    """h, (states, d), with (I − P) h = E[g | s] and πᵀh = 0."""
    sigma: Floats
    covariance: Floats
    eigenvalues: Array
    values: Floats
    """The readout of θ*: φ(s)ᵀθ* for each state."""
    value_variances: Floats
    """φ(s)ᵀ Γ φ(s) for each state."""
    assumptions: tuple[Assumption, ...]

    @property
    def lambda_min(self) -> float:
        return float(self.eigenvalues[0].real)

    @property
    def degenerate(self) -> bool:
        """Whether there is no noise in the limit."""
        return not self.value_variances.any()

    def __repr__(self) -> str:
        return (
            f"Limit(d={len(self.theta_star)}, ‖θ*‖={np.linalg.norm(self.theta_star):.6g}, "
            f"trace Γ={np.trace(self.covariance):.6g}, λ_min={self.lambda_min:.3g})"
        )


def limit(problem: Problem, theta0: Any = None) -> Limit:
    """θ*, Ā, Σ∞ and Γ (Srikant, Theorem 4). `theta0` matters only with dependent features.

    >>> import rlclt
    >>> chain = rlclt.Chain.from_matrix([[0.5, 0.5], [0.5, 0.5]], rewards=[1, 0])
    >>> limit(rlclt.Problem(chain, gamma=0.5)).theta_star
    array([1.5, 0.5])
    """
    if not isinstance(problem, Problem):
        raise RlcltError("limit needs a Problem. Make one with Problem(chain, gamma=...).")
    field, recursion = problem.mean_field, problem.recursion
    first = problem.theta0 if theta0 is None else problem.parameters(theta0, "theta0")
    theta_star = field.fixed_point(first)
    with np.errstate(over="ignore", invalid="ignore"):
        noise = recursion.noise_on(problem.chain, theta_star, problem.iid)
        sigma = noise.covariance * (not field.is_noiseless_at(theta_star))
        covariance = symmetric(field.inverse @ sigma @ field.inverse.T)
    if not np.isfinite(covariance).all():
        raise RlcltError("Γ overflows float64. Rescale the rewards or the features.")
    variances = row_variances(recursion.readout, covariance)
    return Limit(
        problem.chain.observed.stationary,
        theta_star,
        field.a_bar,
        field.b_bar,
        noise.poisson,
        sigma,
        covariance,
        field.eigenvalues,
        np.asarray(recursion.readout @ theta_star),
        variances,
        _assumptions(problem, sigma),
    )


def _assumptions(problem: Problem, sigma: Floats) -> tuple[Assumption, ...]:
    chain, field, dimension = problem.chain, problem.mean_field, problem.dimension
    spreads = np.sqrt(np.diag(sigma))
    spreads[spreads == 0] = 1
    noisy = int((np.linalg.eigvalsh(sigma / spreads / spreads[:, None]) > 1e-10).sum())
    aperiodic = chain.period == 1
    independent = field.rank == dimension
    return (
        Assumption("Irreducible chain", True, f"one closed class of {len(chain):,} states"),
        Assumption(
            "Aperiodic chain",
            aperiodic,
            f"period {chain.period}"
            + ("" if aperiodic else "; the CLT holds, but the paper's proofs assume period 1"),
        ),
        Assumption("−Ā is Hurwitz", field.lambda_min > 0, f"λ_min = {field.lambda_min:.3g}"),
        Assumption(
            "Independent features",
            independent,
            f"rank {field.rank} of {dimension}"
            + (
                ""
                if independent
                else "; the features are linearly dependent, so θ* is solved on the subspace "
                "that θ moves in and depends on θ_0. Drop the redundant ones for a unique θ*"
            ),
        ),
        Assumption(
            "Σ∞ is positive definite",
            noisy == dimension,
            f"rank {noisy} of {dimension}"
            + ("" if noisy == dimension else "; the limit has no spread in some directions"),
        ),
    )
