"""Figures of intervals from logs."""

import numpy as np
from matplotlib.axes import Axes

from rlclt.reports.document import Document
from rlclt.reports.escaping import for_figure
from rlclt.reports.figures import style
from rlclt.reports.figures.states import MOST_STATES, state_axis
from rlclt.reports.figures.style import BLUE, GREY, ORANGE, drawing


@drawing()
def by_state(result: Document, ax: Axes) -> None:
    """Each state's value, with its own 95% interval and the band that holds for all at once."""
    data, shown = result.data, slice(MOST_STATES)
    at = state_axis(ax, list(data["states"][shown]))
    value, low, high = (data[key][shown] for key in ("value", "low", "high"))
    band, given = data["band"], np.isfinite(low)
    width = float(np.clip(120 / len(at), 0.5, 7))
    ax.vlines(
        at,
        band["low"][shown],
        band["high"][shown],
        BLUE,
        alpha=0.25,
        lw=width,
        label="95% for all at once",
    )
    ax.vlines(at, low, high, BLUE, lw=width / 4, label="95% for each")
    ax.plot(at[given], value[given], "o", color=BLUE, markersize=min(width, 4))
    if not given.all():
        ax.plot(at[~given], value[~given], "x", color=ORANGE, markersize=4, label="no interval")
    more = f" (the first {MOST_STATES} states)" if len(data["value"]) > MOST_STATES else ""
    ax.set(title=f"Values from the log{more}", ylabel="value")


@drawing(when=lambda result: result.data["difference"])
def difference(result: Document, ax: Axes) -> None:
    """The first policy's value less the second's, in each state."""
    at = state_axis(ax, list(result.data["states"][:MOST_STATES]))
    value, high = (result.data["difference"][key][:MOST_STATES] for key in ("value", "high"))
    ax.errorbar(
        at, np.where(np.isfinite(high), value, np.nan), high - value, fmt="o", color=BLUE, ms=3
    )
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(title="First policy less the second, with 95% intervals", ylabel="difference in value")


@drawing()
def coverage(result: Document, ax: Axes) -> None:
    """How often each method's 95% interval held the truth, pooled over states."""
    for index, (name, score) in enumerate(result.data["methods"].items()):
        bars = 100 * np.array([score["coverage"] - score["low"], score["high"] - score["coverage"]])
        n = result.data["checkpoints"] * 1.03**index  # so that the bars do not hide each other
        ax.errorbar(n, 100 * score["coverage"], bars, label=for_figure(name), **style.look(index))
    style.coverage_axes(ax, "Coverage of 95% intervals from one log")


@drawing(when=lambda result: any((m["width"] > 0).any() for m in result.data["methods"].values()))
def width(result: Document, ax: Axes) -> None:
    """Each method's mean width, relative to the interval that the exact Γ gives."""
    for index, (name, score) in enumerate(result.data["methods"].items()):
        ax.plot(
            result.data["checkpoints"], score["width"], label=for_figure(name), **style.look(index)
        )
    ax.axhline(1, color=GREY, linewidth=0.8)
    style.against_n(ax, "Width of the intervals", "width over that of the exact Γ", log=False)
    ax.set_ylim(bottom=0)
