"""States' names as people read them."""

from collections.abc import Sequence

import numpy as np

from rlclt.base.types import Array


def as_entries(observations: Array) -> Array:
    """The observations, with each vector as one entry."""
    if observations.ndim == 1:
        return observations
    return np.fromiter(map(tuple, observations.tolist()), object, len(observations))


def readable(labels: Sequence[object]) -> list[str]:
    """Each label, with as few digits in its real numbers as keep the labels apart.

    >>> readable([(-0.52314, 0.0), (-0.52297, 0.0), "end"])
    ['(-0.5231, 0)', '(-0.523, 0)', 'end']
    """
    for digits in range(3, 18):
        names = [_rounded(label, digits) for label in labels]
        if len(set(names)) == len(set(map(str, labels))):
            break
    return names


def _rounded(label: object, digits: int) -> str:
    if isinstance(label, tuple):
        parts = [_rounded(part, digits) for part in label]
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
    return f"{label + 0.0:.{digits}g}" if isinstance(label, float) else str(label)
