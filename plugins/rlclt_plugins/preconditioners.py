"""Fixed matrix gains G, for θ ← θ − ε G (A θ + b). They read exact means, which a learner lacks."""

from dataclasses import dataclass

import numpy as np

from rlclt import Floats, Means


@dataclass(frozen=True)
class Newton:
    """G = Ā⁻¹: every direction forgets θ_0 at one rate, and steps 1/k reach Γ unaveraged."""

    def matrix(self, means: Means) -> Floats:
        return means.a_inverse


@dataclass(frozen=True)
class Natural:
    """G = E[φφᵀ]⁻¹, the fixed-point Kalman filter (Choi and Van Roy, 2006)."""

    def matrix(self, means: Means) -> Floats:
        sizes = np.diag(means.gram)
        if np.count_nonzero(means.gram) == np.count_nonzero(sizes):
            return 1 / np.where(sizes > 0, sizes, np.inf)
        return np.asarray(np.linalg.pinv(means.gram, 1e-12, hermitian=True), dtype=np.float64)


@dataclass(frozen=True)
class Jacobi:
    """G = 1/diag E[φφᵀ]: each feature in its own units, and larger steps for rare ones."""

    def matrix(self, means: Means) -> Floats:
        sizes = np.diag(means.gram)
        return 1 / np.where(sizes > 0, sizes, np.inf)
