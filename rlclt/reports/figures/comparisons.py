"""Figures of simulated errors against their Gaussian."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from rlclt.base import text
from rlclt.base.linalg import psd_root
from rlclt.base.normal import LEVEL
from rlclt.base.types import Floats
from rlclt.reports.document import Document
from rlclt.reports.escaping import for_figure
from rlclt.reports.figures import style
from rlclt.reports.figures.style import BLUE, GREY, ORANGE, drawing, positive


def _measured(result: Document) -> dict[str, Any]:
    return {name: m for name, m in result.data["metrics"].items() if (m["value"] > 0).any()}


def _near_forecast(result: Document) -> dict[str, Floats]:
    """The forecast, from the first checkpoint to a few decades past the last."""
    forecast, n = result.data["forecast"], result.data["checkpoints"]
    reach = max(100 * n[-1], 3 * (forecast["steps_needed"] or 0))
    shown = forecast["checkpoints"] <= reach
    return {key: value[shown] for key, value in forecast.items() if isinstance(value, np.ndarray)}


def _curve(ax: Axes, n: Floats, metric: Any, label: str, index: int) -> None:
    look = style.look(index)
    ax.plot(n, positive(metric["value"]), label=for_figure(label), **look)
    low = np.maximum(metric["low"], metric["value"] / 4)
    ax.fill_between(n, low, metric["high"], color=look["color"], alpha=0.15, linewidth=0)
    ax.plot(n, positive(metric["floor"]), ":", color=look["color"])


@drawing(when=_measured)
def distance(result: Document, ax: Axes) -> None:
    """Each distance against n, with its interval and floor, the exact bound and the theory."""
    data, metrics = result.data, _measured(result)
    n = data["checkpoints"]
    for index, (name, metric) in enumerate(metrics.items()):
        rate = metric["rate"]
        _curve(ax, n, metric, f"{name}, slope {rate['slope']:.2f}" if rate else name, index)
    ax.plot([], [], ":", color=GREY, label="floors")
    if data.get("forecast"):
        exact = _near_forecast(result)
        label = "exact lower bound on W₂" if data["forecast"]["complete"] else "exact bias"
        ax.plot(exact["checkpoints"], positive(exact["w2_lower"]), "k-", linewidth=1, label=label)
    for (label, values), line in zip(data.get("beside", {}).items(), ("k--", "k-"), strict=False):
        ax.plot(n, positive(values), line, linewidth=1, label=label)
    theory, lead = data["reference"]["expected_rate"], next(iter(metrics.values()))
    if theory is not None and np.isfinite(lead["value"]).all():
        peak = (
            int(np.argmax(lead["value"]))
            if not lead["rate"]
            else np.searchsorted(n, lead["rate"]["first"])
        )
        span = np.array([min(n[peak], n[-1] / 4), n[-1]])
        guide = 1.5 * lead["value"][peak] * (span / span[0]) ** theory
        ax.plot(span, guide, "--", color=GREY, label=f"theory's slope {theory:.2f}, at any height")
    known = data["reference"]["covariance"] is not None
    title = "Distance to the Gaussian limit" if known else "Distance to the best-fitting Gaussian"
    style.against_n(ax, title, "distance, in units of the scaled error")


def overlay(labelled: Sequence[tuple[Document, str]], ax: Axes) -> None:
    """The first distance of several results."""
    for index, (result, label) in enumerate(labelled):
        for name, metric in list(_measured(result).items())[:1]:
            _curve(ax, result.data["checkpoints"], metric, f"{name}: {label}", index)
    style.against_n(ax, "Distance to the limit (dotted: floors)", "distance")
    style.finish(ax)


@drawing(when=lambda result: result.data.get("split") and (result.data["split"]["bias"] > 0).any())
def split(result: Document, ax: Axes) -> None:
    """The distance in three parts: bias, covariance mismatch and non-Gaussian shape."""
    exact, parts, n = _near_forecast(result), result.data["split"], result.data["checkpoints"]
    ax.plot(exact["checkpoints"], positive(exact["w1_lower"]), color=BLUE, label="bias (exact)")
    if result.data["forecast"]["complete"]:
        mismatch = positive(exact["bures"])
        ax.plot(exact["checkpoints"], mismatch, "--", color=ORANGE, label="covariance (exact)")
    else:
        ax.plot(n, positive(parts["covariance"]), label="covariance (simulated)", **style.look(1))
    _curve(ax, n, parts["shape"], "shape (simulated; dotted: its floor)", 2)
    style.against_n(ax, "What the distance is made of", "distance, in units of the scaled error")


@drawing(when=lambda result: np.isfinite(result.data["coverage"]).any())
def coverage(result: Document, ax: Axes) -> None:
    """How often the limit's 95% interval held the truth."""
    every = 100 * result.data["coverage"]
    rows = np.isfinite(every).any(axis=1)
    n, every = result.data["checkpoints"][rows], every[rows]
    spread = np.nanmin(every, axis=1), np.nanmax(every, axis=1)
    ax.fill_between(n, *spread, color=BLUE, alpha=0.15, linewidth=0, label="range over states")
    ax.plot(n, np.nanmedian(every, axis=1), label="median state", **style.look(1))
    ax.plot(
        n, 100 * result.data["worst_coverage"][rows], label="furthest from 95%", **style.look(0)
    )
    if result.data.get("forecast"):
        exact = _near_forecast(result)
        ax.plot(
            exact["checkpoints"],
            100 * exact["worst_coverage"],
            "k-",
            linewidth=1,
            label="forecast, if Gaussian",
        )
    style.coverage_axes(ax, "Coverage of the limit's 95% interval")


def _has_errors(result: Document) -> bool:
    return bool(np.isfinite(result.arrays["focus_errors"]).all(axis=(1, 2)).any())


def shown_checkpoints(result: Document) -> list[int]:
    """The checkpoints at which no replicate had diverged."""
    return np.flatnonzero(np.isfinite(result.arrays["focus_errors"]).all(axis=(1, 2))).tolist()


def _focus(result: Document, checkpoint: int | None) -> tuple[Floats, Floats, Floats, str, str]:
    """The errors at a checkpoint, the Gaussian's mean and covariance, its name, and the n."""
    index = shown_checkpoints(result)[-1] if checkpoint is None else checkpoint
    errors, covariance = result.arrays["focus_errors"][index], result.data["focus"]["covariance"]
    at = f"n = {text.count(result.data['checkpoints'][index])}"
    if covariance is None:
        return (
            errors,
            errors.mean(axis=0),
            np.atleast_2d(np.cov(errors.T)),
            "best-fitting Gaussian",
            at,
        )
    return errors, np.zeros(len(covariance)), covariance, "limit", at


def _short_ticks(ax: Axes) -> None:
    """A report's frames have fixed margins, which long numbers would overrun."""
    ax.ticklabel_format(scilimits=(-2, 3))
    ax.locator_params(nbins=6)


def _axis_label(result: Document, column: int) -> str:
    return f"scaled error of {for_figure(result.data['focus']['labels'][column])}"


@drawing(when=_has_errors)
def histogram(result: Document, ax: Axes, checkpoint: int | None = None) -> None:
    """The worst state's scaled error against the limit's density."""
    errors, mean, covariance, name, at = _focus(result, checkpoint)
    values, sigma = errors[:, 0], np.sqrt(covariance[0, 0])
    low, high = min(values.min(), mean[0] - 4 * sigma), max(values.max(), mean[0] + 4 * sigma)
    margin = 0.02 * (high - low) + 1e-9 * abs(high) or 1.0
    bins = np.linspace(low - margin, high + margin, 61).tolist()
    ax.hist(
        values, bins, density=True, histtype="stepfilled", color=BLUE, alpha=0.55, label="simulated"
    )
    if sigma > 0:
        z = np.linspace(-4, 4, 200)
        density = np.exp(-(z**2) / 2) / (sigma * np.sqrt(2 * np.pi))
        ax.plot(mean[0] + sigma * z, density, color="black", label=name)
    _short_ticks(ax)
    ax.set(title=f"Histogram at {at}", xlabel=_axis_label(result, 0), ylabel="density")


@drawing(when=_has_errors)
def qq(result: Document, ax: Axes, checkpoint: int | None = None) -> None:
    """The worst state's quantiles against the limit's, with a pointwise 95% band."""
    errors, mean, covariance, name, at = _focus(result, checkpoint)
    count, sigma = len(errors), np.sqrt(covariance[0, 0])
    ranks = np.unique(np.ceil(count * special.ndtr(np.linspace(-4, 4, 200))))
    low, middle, high = (
        mean[0] + sigma * special.ndtri(special.betaincinv(ranks, count + 1 - ranks, share))
        for share in ((1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2)
    )
    ax.fill_between(
        middle, low, high, color=GREY, alpha=0.25, linewidth=0, label=f"{name}, 95% band"
    )
    ax.plot(middle, middle, color="black", linewidth=0.8)
    ax.plot(middle, np.sort(errors[:, 0])[ranks.astype(int) - 1], ".", color=BLUE, markersize=4)
    _short_ticks(ax)
    ax.set(
        title=f"Q-Q plot at {at}", xlabel=f"quantile of the {name}", ylabel=_axis_label(result, 0)
    )


@drawing(when=lambda result: _has_errors(result) and result.arrays["focus_errors"].shape[2] > 1)
def cloud(result: Document, ax: Axes, checkpoint: int | None = None) -> None:
    """Two states' scaled errors against the limit's 95% ellipse."""
    errors, mean, covariance, name, at = _focus(result, checkpoint)
    ax.plot(*errors.T, ".", color=BLUE, alpha=0.3, markersize=3, markeredgewidth=0)
    angle = np.linspace(0, 2 * np.pi, 200)
    circle = np.sqrt(-2 * np.log(1 - LEVEL)) * np.array([np.cos(angle), np.sin(angle)])
    ax.plot(*(mean[:, None] + psd_root(covariance) @ circle), color="black", label=f"{name}, 95%")
    _short_ticks(ax)
    ax.set(
        title=f"Two states at {at}", xlabel=_axis_label(result, 0), ylabel=_axis_label(result, 1)
    )
