"""Curves on log axes, as the data that the paper's figures are drawn from."""

from typing import Any

import numpy as np

from rlclt.base.types import Array, Floats


def panel(
    title: str,
    ylabel: str,
    x: Array,
    curves: dict[str, Floats],
    guides: dict[str, Floats],
    xlabel: str = "transitions n",
) -> dict[str, Any]:
    """Each of `guides` is drawn dashed, in the colour of the curve of the same name."""
    return {
        "title": title,
        "xlabel": xlabel,
        "ylabel": ylabel,
        "x": x,
        "curves": curves,
        "guides": guides,
    }


def guide(x: Array, values: Floats, order: float) -> Floats:
    """x^order over the later half of x, beginning at the curve there."""
    middle = len(x) // 2
    return np.where(x >= x[middle], values[middle] * (x / x[middle]) ** order, np.nan)
