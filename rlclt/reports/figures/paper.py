"""Figures of the paper's claims: measured curves beside the orders that it proves."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from rlclt.reports.figures import style
from rlclt.reports.figures.style import Drawing, positive

if TYPE_CHECKING:
    from rlclt.studies.paper.proof import ProofResult
    from rlclt.studies.paper.reproduction import ReproduceResult


def _panel(name: str, description: str) -> Drawing:
    def paint(result: "ProofResult | ReproduceResult", ax: Axes) -> None:
        panel = result.panels[name]
        for index, (label, values) in enumerate(panel.curves.items()):
            look = style.look(index)
            ax.plot(panel.x, positive(values), label=label, **look)
            if label in panel.guides:
                ax.plot(panel.x, positive(panel.guides[label]), "--", color=look["color"], lw=1)
        style.against_n(ax, panel.title, panel.ylabel)
        ax.set_xlabel(panel.xlabel)

    def applies(result: "ProofResult | ReproduceResult") -> bool:
        panel = result.panels.get(name)
        return panel is not None and any((values > 0).any() for values in panel.curves.values())

    paint.__doc__ = description
    return Drawing(paint, applies)


PANELS = {
    name: _panel(name, description)
    for name, description in {
        "theorem-1": "Theorem 1's expressions beside the true distance, on a counterexample.",
        "theorem-2": "The exact W₁ of a skewed chain's sum, beside Theorem 1's expression.",
        "theorem-3": "The distance to the limit for chains on general state spaces.",
        "theorem-4": "Exact lower bounds on the distance to the limit, beside Theorem 4's order.",
        "terms": "The five terms of the proof, beside the orders that it gives them.",
        "appendices": "The last iterate's squared error and the mean of ‖Υ‖², beside their orders.",
        "constant-step": "The bias of a constant step, before and after extrapolation.",
        "ties": "Beyond the paper: the scaled bias of Q-learning with twin actions.",
    }.items()
}
