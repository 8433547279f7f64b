"""Features so far from zero, as a timestamp is, that round-off hides how they vary."""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.linalg import dense
from rlclt.base.types import Matrix

# Ā holds products of features, so a relative spread of 1e-5 leaves it about five digits.
_LEAST_SPREAD = 1e-5
_ROUND_OFF = 1e-14


def require_centred(matrix: Matrix) -> None:
    """Refuse a feature that differs only in its last digits from a constant that others make."""
    highest, lowest = dense(matrix.max(axis=0)).ravel(), dense(matrix.min(axis=0)).ravel()
    size, spread = np.maximum(highest, -lowest), highest - lowest
    # Whole numbers, such as timestamps, carry no round-off however large they are.
    varies = (spread > _ROUND_OFF * size) | (spread >= 1)
    for column in np.flatnonzero((spread < _LEAST_SPREAD * size) & varies)[:1]:
        features = dense(matrix)
        others = np.delete(features / np.where(size > 0, size, 1), column, axis=1)
        fitted = others @ np.linalg.lstsq(others, np.ones(len(features)))[0]
        if np.abs(fitted - 1).max() < _LEAST_SPREAD:
            raise RlcltError(
                f"Feature {column + 1} varies by only {spread[column]:.3g} around "
                f"{features[0, column]:.3g}, so round-off cannot tell it from a constant. Subtract "
                "its mean to centre it, which leaves the values as they should be."
            )
