"""Figures of a contest between schedules."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rlclt.base import text
from rlclt.base.errors import unknown_name
from rlclt.reports.document import Document
from rlclt.reports.escaping import for_figure
from rlclt.reports.figures import style
from rlclt.reports.figures.style import GREY, drawing, positive

_NAMED_CURVES = 7
_BUDGETS = 5


def _problem(result: Document, name: str | None) -> tuple[str, Any]:
    problems = result.data["problems"]
    name = next(iter(problems)) if name is None else name
    if name not in problems:
        raise unknown_name("problem", name, problems)
    return for_figure(name), problems[name]


def _values(result: Document, name: str | None = None) -> Any:
    values = _problem(result, name)[1][result.data["objective"]]
    return positive(np.where(np.isfinite(values), values, np.nan))


@drawing(when=lambda result: np.isfinite(_values(result)).any())
def curves(result: Document, ax: Axes, problem: str | None = None) -> None:
    """Each pair's score against n, with the best ones named."""
    name, data = _problem(result, problem)
    n, values = result.data["checkpoints"], _values(result, problem)
    for rank, index in enumerate(data["order"]):
        label = for_figure(f"{data['schedule'][index]}; {data['averaging'][index]}")
        if rank < _NAMED_CURVES:
            ax.plot(n, values[index], label=label, zorder=20 - rank, **style.look(rank))
        else:
            ax.plot(n, values[index], color=GREY, linewidth=0.6, alpha=0.5)
    by_error = result.data["objective"] == "mse"
    style.against_n(
        ax, name, "mean squared error" if by_error else "relative distance to the limit"
    )


@drawing(when=lambda result: _problem(result, None)[1]["exponents"])
def exponents(result: Document, ax: Axes, problem: str | None = None) -> None:
    """The distance's exponent against δ beside Theorem 4's, and the best δ at each budget."""
    name, data = _problem(result, problem)
    if data["exponents"] is None:
        raise unknown_name("exponents for", name, [])
    found, n = data["exponents"], result.data["checkpoints"]
    delta = np.linspace(0.5, 1, 61)
    ax.plot(delta, np.maximum(0.5 - delta, (delta - 1) / 2), "k--", label="Theorem 4's upper bound")
    usable = np.flatnonzero(np.isfinite(found["slope"]).any(axis=0))
    picks = np.linspace(len(usable) // 4, len(usable) - 1, _BUDGETS if len(usable) else 0)
    for index, column in enumerate(np.unique(usable[picks.round().astype(int)])):
        slopes = found["slope"][:, column]
        best = found["best_delta"][column]
        look = style.look(index)
        verdict = (
            f"δ = {best:.3g} is nearest" if np.isfinite(best) else "the nearest is at the floor"
        )
        ax.plot(found["delta"], slopes, label=f"n = {text.count(n[column])}: {verdict}", **look)
        chosen = found["delta"] == best
        ax.plot(found["delta"][chosen], slopes[chosen], "o", ms=12, mfc="none", color=look["color"])
    ax.set(
        title=f"Which δ is best on {name}?",
        xlabel="δ (circled: nearest to the limit at that n)",
        ylabel="local exponent of the distance",
    )
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.45 * (high - low), high)  # room for the legend
    ax.grid(alpha=0.2)
