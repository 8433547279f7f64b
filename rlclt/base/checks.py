"""Checks that turn a user's argument into a clean value, or say what is wrong with it."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats, Seed

# Three-digit rounding, as in rows of 0.333, is forgiven; a missing transition is not.
ROUNDING = 5e-3


def as_number(value: object, name: str) -> float:
    """`value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise RlcltError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def as_discount(value: object) -> float:
    if not 0 <= as_number(value, "gamma") <= 1:
        raise RlcltError(f"gamma must lie between 0 and 1, not {value}.")
    return as_number(value, "gamma")


def as_count(value: Any, name: str, least: int = 1) -> int:
    """`value` as a whole number; 1e6 is one.

    >>> as_count(1e6, "steps")
    1000000
    """
    if as_number(value, name) < least or value != int(value):
        raise RlcltError(f"{name} must be a whole number of at least {least}, not {value}.")
    return int(value)


def as_floats(values: Any, name: str, finite: bool = True) -> Floats:
    """`values` as a float64 array."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise RlcltError(f"{name} must be a rectangular array of real numbers: {error}") from error
    if finite and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise RlcltError(f"{name} has a NaN or an infinity at {where}. Make every entry finite.")
    return array


def as_list(given: Any) -> list[Any]:
    """Several choices, or one alone."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def as_seed(seed: Seed) -> int:
    """One integer that fixes every random stream of a job, and that a result can record."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    return as_count(seed, "seed", least=0)


def as_distribution(values: Any, size: int, name: str) -> Floats:
    """`values` as `size` probabilities that sum to exactly 1."""
    probabilities = as_floats(values, name)
    if probabilities.shape != (size,):
        raise RlcltError(f"{name} must have {size} entries, but has shape {probabilities.shape}.")
    total = float(probabilities.sum())
    if (probabilities < 0).any() or abs(total - 1) > ROUNDING:
        raise RlcltError(
            f"{name} must be probabilities that sum to 1, but the smallest is "
            f"{probabilities.min():g} and they sum to {total:g}."
        )
    return probabilities / total
