"""The directions along which metrics look, and the coordinates that whiten a Gaussian."""

import functools

import numpy as np
from scipy import linalg

import rlclt
from rlclt import Floats, Gaussian
from rlclt_plugins.projections import deviations, normal_cells


def require_within(name: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise rlclt.RlcltError(f"{name} must be from {least} to {most:,}, not {value}.")


def leading_axes(scores: Floats, count: int) -> Floats:
    """The unit vectors of the `count` coordinates with the highest scores."""
    return np.asarray(np.argsort(-scores)[:count, None] == np.arange(len(scores)), dtype=float)


def worst_direction(points: Floats, law: Gaussian) -> Floats:
    """The best of the mean and the most mismatched axes, improved by gradient ascent."""
    mismatch = np.abs(points.std(axis=0) - np.sqrt(np.diag(law.covariance).clip(0)))
    directions = np.vstack([leading_axes(mismatch, 8), points.mean(axis=0) + 1e-100])
    quantiles = normal_cells(len(points))[1]
    best, best_distance = directions[:1], -1.0
    for _ in range(8):
        directions = directions / np.abs(directions).max(axis=1, keepdims=True)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        projected, sigma = directions @ points.T, deviations(directions, law)
        partners = np.empty_like(projected)
        np.put_along_axis(partners, projected.argsort(axis=1), quantiles, axis=1)
        gaps = projected - sigma[:, None] * partners
        distances, signs = np.abs(gaps).mean(axis=1), np.sign(gaps) / len(points)
        if distances.max() > best_distance:
            best, best_distance = directions[[distances.argmax()]], distances.max()
        widening = (signs * partners).sum(axis=1) / np.maximum(sigma, 1e-100)
        gradients = signs @ points - widening[:, None] * (directions @ law.covariance)
        directions = ((distances[:, None] + 1e-100) * directions + gradients)[
            np.argsort(-distances)[:3]
        ]
    return best


@functools.lru_cache(maxsize=2)  # one law serves every resample at every checkpoint
def whitening(law: Gaussian) -> tuple[Floats, Gaussian]:
    """The (d, r) matrix that takes the law to N(0, I) in its r directions of spread, and that law.

    Coordinates are standardised first, so that their units do not decide which directions count.
    """
    variances = np.diag(law.covariance)
    spread = variances > 1e-16 * variances.max()
    scales = np.where(spread, 1 / np.sqrt(np.where(spread, variances, 1)), 0)
    # In place, which at 4,000 states saves 400 MB.
    values, vectors = linalg.eigh((scales[:, None] * law.covariance * scales).T, overwrite_a=True)
    kept = values > 1e-10
    matrix = vectors[:, kept] / np.sqrt(values[kept])
    matrix *= scales[:, None]
    # Of all whitenings, the symmetric one keeps each new axis closest to an old one.
    matrix = matrix @ vectors.T if kept.all() else matrix
    identity = np.eye(matrix.shape[1])
    return matrix, Gaussian(identity, identity)
