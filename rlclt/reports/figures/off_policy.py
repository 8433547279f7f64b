"""Figures of a target policy's value."""

import numpy as np
from matplotlib.axes import Axes

from rlclt.base.normal import Z
from rlclt.reports.document import Document
from rlclt.reports.escaping import for_figure
from rlclt.reports.figures import style
from rlclt.reports.figures.style import BLUE, GREY, ORANGE, RED, drawing

_MOST_GAPS = 12


@drawing()
def estimators(result: Document, ax: Axes) -> None:
    """Each estimator's 95% interval for the target's start value, and the logging policy's."""
    answers, own = result.data["estimators"], result.data["logging_start"]
    if not own.reason:
        ax.axvspan(own.low, own.high, color=GREY, alpha=0.25, lw=0, label="the logging policy")
        ax.axvline(own.value, color=GREY, linewidth=0.8)
    for place, each in enumerate(answers.values()):
        if not each.reason:
            ax.hlines(place, each.low, each.high, BLUE, lw=3)
            ax.plot(each.value, place, "o", color=BLUE)
        ax.annotate(
            for_figure(f"none: {each.reason}" if each.reason else each.text()),
            (1, place),
            (0, 0 if each.reason else 9),
            ax.get_yaxis_transform(),
            "offset points",
            ha="right",
            va="center" if each.reason else "baseline",
            fontsize=9,
        )
    ax.set_yticks(range(len(answers)), [for_figure(name[:30]) for name in answers])
    ax.set(title="The target's start value, with 95% intervals", xlabel="discounted start value")
    ax.set_ylim(len(answers) + 0.1, -0.6)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.grid(axis="x", alpha=0.2)


@drawing(when=lambda result: result.data["support"].gaps)
def support(result: Document, ax: Axes) -> None:
    """The actions that the target relies on most, among those that the log barely tried."""
    gaps = sorted(result.data["support"].gaps, key=lambda gap: -gap.share)[:_MOST_GAPS]
    for tried, label, colour in ((False, "never tried", RED), (True, "under five tries", ORANGE)):
        if chosen := [place for place, gap in enumerate(gaps) if (gap.tries > 0) == tried]:
            shares = [100 * gaps[place].share for place in chosen]
            ax.barh(chosen, shares, 0.6, color=colour, label=label)
    names = [for_figure(f"{gap.state[:28]}: {gap.action[:20] or 'its own'}") for gap in gaps]
    ax.set_yticks(range(len(gaps)), names, fontsize=8)
    ax.set_ylim(max(len(gaps), 5) - 0.4, -0.6)
    ax.set(title="What the log barely covers", ylabel="state: action")
    ax.set_xlabel("share of the target's future, %")


@drawing()
def coverage(result: Document, ax: Axes) -> None:
    """How often each estimator's 95% interval held the truth, where it gave one."""
    data = result.data
    for index, (name, score) in enumerate(data["methods"].items()):
        label = for_figure(name) + ("" if np.isfinite(score.worst).any() else " (seldom given)")
        ax.plot(data["checkpoints"], 100 * score.worst, label=label, **style.look(index))
    if (states := data["state_values"]) is not None:
        ax.plot(data["checkpoints"], 100 * states.worst, "--*", color=GREY, label="the worst state")
    ax.update_datalim([(n, 95) for n in data["checkpoints"]])
    style.coverage_axes(ax, "Coverage of 95% intervals for the target's value")


@drawing(when=lambda result: any((m.error > 0).any() for m in result.data["methods"].values()))
def error(result: Document, ax: Axes) -> None:
    """Each estimator's root mean squared error, whether or not it gave an interval."""
    for index, (name, score) in enumerate(result.data["methods"].items()):
        errors = style.positive(score.error)
        ax.plot(result.data["checkpoints"], errors, label=for_figure(name), **style.look(index))
    style.against_n(ax, "Error of the target's start value", "root mean squared error")


@drawing(when=lambda result: result.data["efficient_variance"] > 0)
def bound(result: Document, ax: Axes) -> None:
    """The half-width of the narrowest 95% interval, from the length at which it can be reached."""
    data = result.data
    first = data["transitions_to_cover"]
    lengths = np.geomspace(first, np.fmax(1_000 * first, 10 * data["transitions_needed"]), 2)
    curves = {"efficient_variance": "the target's value", "difference_variance": "the difference"}
    for (key, label), colour in zip(curves.items(), (BLUE, ORANGE), strict=True):
        ax.plot(
            lengths, style.positive(Z * np.sqrt(data[key] / lengths)), color=colour, label=label
        )
    if gap := abs(data["start_value"] - data["logging_start_value"]):
        ax.axhline(gap, color=GREY, linestyle="--", label="the true difference")
    style.against_n(ax, "The narrowest 95% intervals", "half-width")
