"""Ā and b̄: the subspace that the iterates move in, stability, and the fixed point."""

import functools

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackNoConvergence, eigs

from rlclt.base.errors import RlcltError, UnstableError, some_of
from rlclt.base.linalg import symmetric
from rlclt.base.types import Array, Floats
from rlclt.problems.recursion import Recursion

_RANK_TOLERANCE = 1e-12
_ILL_CONDITIONED = 1e-6
_LARGE = 1_000
"""Past this many parameters, cheap tests come before a full decomposition."""


class MeanField:
    """The averaged recursion. If Ā is singular, θ moves only in its range, and is solved there."""

    def __init__(
        self, recursion: Recursion, frequencies: Floats, means: tuple[Floats, Floats] | None = None
    ) -> None:
        """`means` are Ā and b̄, where they are more than sums over the transitions."""
        self._recursion, self._occurs = recursion, np.flatnonzero(frequencies)
        self.a_bar, self.b_bar = means or recursion.mean(frequencies)

    @functools.cached_property
    def numerical_rank(self) -> int:
        balanced, size = _equilibrate(self.a_bar)[0], len(self.a_bar)
        if size > _LARGE and _reciprocal_condition(balanced) > 10 * size * _RANK_TOLERANCE:
            return size
        values = linalg.svdvals(balanced, overwrite_a=True)
        return int((values > _RANK_TOLERANCE * values[0]).sum())

    @functools.cached_property
    def subspace(self) -> Floats:
        """Orthonormal columns that span the directions in which θ moves."""
        if (rank := self.numerical_rank) == len(self.a_bar):
            return np.eye(rank)
        balanced, rows, _ = _equilibrate(self.a_bar)
        left = linalg.svd(balanced)[0]
        if rank == 0 or self._moves_along(left[:, rank:], rows):
            raise UnstableError(
                f"Ā has rank {rank} of {len(rows)}, and updates move θ in a direction that "
                "nothing pulls back, so there is no single θ*. If some features are nearly "
                "dependent, centre, drop or orthogonalise them; otherwise lower γ, or check A."
            )
        return np.asarray(linalg.qr(left[:, :rank] * rows[:, None], mode="economic")[0])

    def _moves_along(self, normals: Floats, rows: Floats) -> bool:
        recursion = self._recursion
        rng = np.random.default_rng(0)
        directions = recursion.at(rng.standard_normal(recursion.dimension))
        normal = normals @ rng.standard_normal(normals.shape[1])
        # An entry that should be zero holds the rounding of the largest one.
        rounding = (1e-9 * np.abs(normal) + 1e-13 * np.abs(normal).max()) / rows
        for first in range(0, len(self._occurs), 50_000):
            block = directions[self._occurs[first : first + 50_000]]
            if np.abs(block @ (normal / rows)).max() > (abs(block) @ rounding).max():
                return True
        return False

    @property
    def rank(self) -> int:
        full = self.numerical_rank == len(self.a_bar)
        return self.numerical_rank if full else int(self.subspace.shape[1])

    @functools.cached_property
    def reduced(self) -> Floats:
        """Ā in the coordinates of `subspace`."""
        if self.rank == len(self.a_bar):
            return self.a_bar
        return self.subspace.T @ self.a_bar @ self.subspace

    @functools.cached_property
    def eigenvalues(self) -> Array:
        """The eigenvalues of Ā on the subspace, by ascending real part."""
        return spectrum(self.reduced)

    @functools.cached_property
    def slowest(self) -> complex:
        """The eigenvalue with the smallest real part."""
        if self.rank == len(self.a_bar) > _LARGE and (root := self._perron_root()):
            return 1 / root
        return complex(self.eigenvalues[0])

    def _perron_root(self) -> float | None:
        """1/λ_min, if Ā has the signs of a tabular one, whose inverse has no negative entry."""
        if (self.a_bar > 0).sum() > (np.diag(self.a_bar) > 0).sum():
            return None
        if not (totals := self.inverse.sum(axis=1)).min() > 0:
            return None
        try:
            return float(abs(eigs(self.inverse, 1, v0=totals, maxiter=100)[0][0]))
        except ArpackNoConvergence:
            return None

    @property
    def lambda_min(self) -> float:
        return float(self.slowest.real)

    def require_stable(self) -> None:
        """Refuse a problem that breaks the paper's Assumption 3, unless its gain inverts Ā."""
        if self._recursion.own_steps and self.inverse.any():
            return
        if self.lambda_min > _RANK_TOLERANCE * abs(self.slowest):
            return
        every = np.sort_complex(np.append(self.eigenvalues, [0] * (len(self.a_bar) - self.rank)))
        listed = (f"{z:.4g}" if abs(z.imag) > 1e-9 * abs(z) else f"{z.real:.4g}" for z in every)
        raise UnstableError(
            "The problem is unstable: −Ā is not Hurwitz, so the iterates do not converge. Ā's "
            f"eigenvalues must have positive real parts, but are {some_of(listed, 8)}. "
            "Off-policy, use lstd, gtd2, tdc or emphatic-td, or a lower γ; with your own arrays, "
            "check the sign in θ ← θ − ε (A θ + b)."
        )

    @functools.cached_property
    def inverse(self) -> Floats:
        """Ā⁻¹, on the subspace where Ā is singular."""
        if self.rank == len(self.a_bar):
            return _invert(self.a_bar)
        return self.subspace @ _invert(self.reduced) @ self.subspace.T

    def sandwich(self, noise: Floats) -> Floats:
        """Ā⁻¹·noise·Ā⁻ᵀ, for a covariance."""
        size = len(self.a_bar)
        if size > _LARGE or _reciprocal_condition(_equilibrate(self.a_bar)[0]) > _ILL_CONDITIONED:
            return symmetric(self.inverse @ noise @ self.inverse.T)
        # With nearly dependent features that product cancels badly. A square root's does not.
        spreads = np.sqrt(np.diag(noise).clip(0))
        units = np.where(spreads > 0, spreads, 1)
        variances, axes = np.linalg.eigh(noise / units / units[:, None])
        root = spreads[:, None] * axes * np.sqrt(variances.clip(0))
        moved = self.inverse @ root
        moved += self.inverse @ (root - self.a_bar @ moved)
        return np.asarray(moved @ moved.T)

    def fixed_point(self, theta0: Floats) -> Floats:
        """θ*. Only with dependent features does it depend on θ_0, whose excess never moves."""
        self.require_stable()
        if self.rank == len(self.a_bar):
            return self.solution()
        return self.solution(theta0 - self.subspace @ (self.subspace.T @ theta0))

    def solution(self, excess: Floats | None = None) -> Floats:
        """The θ with Ā θ + b̄ = 0 that lies in `excess` plus the subspace, stable or not."""
        theta = np.zeros(len(self.b_bar)) if excess is None else excess
        for _ in range(3):  # the later passes remove the rounding of the first
            theta = theta - self.inverse @ (self.a_bar @ theta + self.b_bar)
        if not np.isfinite(theta).all():
            raise RlcltError("θ* overflows float64. Rescale the rewards or the features.")
        return theta

    def is_noiseless_at(self, theta: Floats) -> bool:
        """Whether every A(e) θ + b(e) is within what the rounding in the solution θ explains."""
        recursion, sizes = self._recursion, np.abs(self.a_bar) @ np.abs(theta) + np.abs(self.b_bar)
        basis, residuals = recursion.basis, np.abs(recursion.at(theta).residuals())

        def explained_by(doubt: Floats) -> bool:
            explained = np.array([abs(term.weights) @ doubt for term in recursion.terms])
            return bool((residuals <= 1e-15 * explained).all())

        if not explained_by(abs(basis) @ (np.abs(self.inverse) @ sizes)):
            return False
        # That bound is quick, but far too loose where nearly dependent features cancel.
        blocks = (basis[first : first + 1_000] for first in range(0, basis.shape[0], 1_000))
        return explained_by(np.concatenate([abs(rows @ self.inverse) @ sizes for rows in blocks]))


def spectrum(matrix: Floats) -> Array:
    """Eigenvalues by ascending real part. Those of very rare states come from the inverse."""
    values = linalg.eigvals(matrix)
    lost = np.abs(values) < 1e-10 * np.abs(values).max()
    if lost.any():
        reciprocals = linalg.eigvals(_invert(matrix))
        reciprocals = reciprocals[np.argsort(-np.abs(reciprocals))][: lost.sum()]
        # Between the two ends only the order of magnitude is known.
        vague = np.abs(reciprocals) < 1e-10 * np.abs(reciprocals[0])
        reciprocals[vague] = 1e-10 * np.abs(reciprocals[0])
        values[lost] = 1 / reciprocals
    return np.asarray(np.sort_complex(values))


def _equilibrate(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows and columns scaled to unit size, so that a rare state does not look like lost rank."""
    rows = np.abs(matrix).max(axis=1)
    rows[rows == 0] = 1
    balanced = matrix / rows[:, None]
    columns = np.abs(balanced).max(axis=0)
    columns[columns == 0] = 1
    balanced /= columns
    return balanced, rows, columns


def _reciprocal_condition(matrix: Floats) -> float:
    """An estimate in the 1-norm, which is within a factor of d of that by singular values."""
    factors, _, singular = linalg.lapack.dgetrf(matrix)
    return 0.0 if singular else float(linalg.lapack.dgecon(factors, linalg.norm(matrix, 1))[0])


def _invert(matrix: Floats) -> Floats:
    balanced, rows, columns = _equilibrate(matrix)
    try:
        inverse = np.linalg.inv(balanced)
    except np.linalg.LinAlgError as error:
        raise UnstableError("Ā is singular even where θ moves, so θ drifts. Check A.") from error
    inverse /= columns[:, None]
    inverse /= rows
    return np.asarray(inverse)
