"""Small matrix helpers. A covariance here may be singular, so none is ever inverted."""

import numpy as np

from rlclt.base.types import Floats, Matrix

_LARGE = 1_000


def dense(matrix: Matrix) -> Floats:
    """`matrix` as a NumPy array, whether or not it is sparse."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, dtype=np.float64)


def symmetric(matrix: Floats) -> Floats:
    """`matrix` without the asymmetry that rounding leaves."""
    return (matrix + matrix.T) / 2


def _eigh(matrix: Floats) -> tuple[Floats, Floats]:
    if len(matrix) <= _LARGE:
        return np.linalg.eigh(matrix)
    from scipy import linalg  # it is slow to import, and needs half of NumPy's memory

    values, vectors = linalg.eigh(matrix)
    return values, vectors


def psd_root(covariance: Floats) -> Floats:
    """The symmetric square root, with eigenvalues that are only rounding set to zero."""
    values, vectors = _eigh(covariance)
    values[values < len(values) * np.finfo(float).eps * values[-1]] = 0
    return np.asarray((vectors * np.sqrt(values)) @ vectors.T)


def bures(covariance: Floats, root: Floats) -> float:
    """The Bures distance between `covariance` and `root`², which is W₂ between their Gaussians.

    It is min ‖covariance^½ U − root‖ over rotations U (Bhatia, Jain and Lim, 2019).

    Args:
        covariance: A (d, d) covariance, which may be singular.
        root: The symmetric square root of the other covariance.

    Returns:
        The distance, in the units of a standard deviation.

    >>> round(bures(np.ones((3, 3)), np.eye(3)), 5)
    1.59245
    """
    # The Procrustes form subtracts matrices, not traces, and so keeps its digits near zero.
    other = psd_root(covariance)
    left, _, right = np.linalg.svd(other @ root)
    return float(np.linalg.norm(other @ left @ right - root))


def row_variances(rows: Matrix, covariance: Floats) -> Floats:
    """rᵀ C r for each row r, with exactly zero where it is only rounding."""

    def quadratic(left: Matrix, middle: Floats) -> Floats:
        return np.asarray((left * (left @ middle)).sum(axis=1), dtype=np.float64).ravel()

    variances = quadratic(rows, covariance)
    rounding = 1e-13 * quadratic(abs(rows), np.abs(covariance)) + 1e-28 * variances.max()
    return np.where(variances > rounding, variances, 0.0)
