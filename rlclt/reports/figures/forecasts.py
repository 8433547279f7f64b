"""Figures of the exact error against n."""

import numpy as np
from matplotlib.axes import Axes

from rlclt.base import text
from rlclt.reports.document import Document
from rlclt.reports.figures import style
from rlclt.reports.figures.style import GREY, drawing, positive


@drawing(when=lambda result: np.isfinite(result.data["worst_coverage"]).any())
def coverage(result: Document, ax: Axes) -> None:
    """The coverage that the limit's interval will have, if the error is Gaussian."""
    data = result.data
    n = data["checkpoints"]
    ax.plot(n, 100 * np.nanmedian(data["coverage"], axis=1), label="median state", **style.look(1))
    ax.plot(n, 100 * data["worst_coverage"], label="furthest from 95%", **style.look(0))
    if needed := data["steps_needed"]:
        ax.axvline(
            needed,
            color=GREY,
            linestyle="--",
            label=f"within tolerance from {text.roughly(needed)}",
        )
    style.coverage_axes(ax, "Forecast coverage, taking the error as Gaussian")


@drawing(when=lambda result: (result.data["largest_bias"] > 0).any())
def error(result: Document, ax: Axes) -> None:
    """The largest root mean squared error and the largest bias among the states."""
    data = result.data
    n = data["checkpoints"]
    ax.plot(n, positive(data["largest_rmse"]), label="root mean squared error", **style.look(0))
    ax.plot(n, positive(data["largest_bias"]), label="bias", **style.look(1))
    if data["target"]:
        ax.axhline(data["target"]["error"], color=GREY, linestyle="--", label="target")
    style.against_n(ax, "Error of the worst state's value", "error")


@drawing(when=lambda result: (result.data["w2_lower"] > 0).any())
def bounds(result: Document, ax: Axes) -> None:
    """Rigorous lower bounds on the distance to the limit."""
    data = result.data
    names = {
        "w2_lower": "W₂ is at least",
        "w1_lower": "W₁ is at least (bias)",
        "bures": "Bures term",
    }
    for index, (key, name) in enumerate(names.items()):
        if (data[key] > 0).any():
            slope = data["slopes"][key][-1]
            label = f"{name}; last slope {slope:.2f}" if np.isfinite(slope) else name
            ax.plot(data["checkpoints"], positive(data[key]), label=label, **style.look(index))
    style.against_n(ax, "Lower bounds on the distance to the limit", "distance")
