"""Scaled errors against a Gaussian, checkpoint by checkpoint. It never sees a problem."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlclt.base import progress
from rlclt.base.errors import RlcltError
from rlclt.base.linalg import row_variances
from rlclt.base.normal import LEVEL, Z
from rlclt.base.types import Floats, Ints, Matrix
from rlclt.distances.clouds import Cloud
from rlclt.distances.measuring import FEWEST_POINTS, Distance, DistanceEstimator, best_fit
from rlclt.distances.rates import NoRate, Rate, fit_rate
from rlclt.distances.units import Unit, unit_of
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Gaussian

_MOST_FOR_BURES = 512


@dataclass(frozen=True, eq=False)
class Curve:
    """One metric at every checkpoint; None where replicates had diverged."""

    distances: list[Distance | None]
    rate: Rate | NoRate
    unit: Unit

    def column(self, field: str) -> Floats:
        return np.array([getattr(found, field) if found else np.nan for found in self.distances])


@dataclass(frozen=True, eq=False)
class Comparison:
    """Arrays are (checkpoints, readouts), in the units of the scaled error, NaN where undefined."""

    checkpoints: Ints
    replicates: int
    law: Gaussian | None
    curves: dict[str, Curve]
    mean: Floats
    variance: Floats
    coverage: Floats
    limit_variance: Floats

    @property
    def bias(self) -> Floats:
        """The mean, in standard deviations of the limit."""
        return self.mean / np.sqrt(self.limit_variance)

    @property
    def variance_ratio(self) -> Floats:
        return self.variance / self.limit_variance

    @functools.cached_property
    def worst(self) -> Ints:
        """At each checkpoint, the readout whose coverage is furthest from 95%; then most biased."""
        gaps = np.abs(self.coverage - LEVEL) + 1e-9 * np.log1p(np.abs(self.bias))
        spread = np.nan_to_num(self.variance)
        fallback = spread / (1 + spread.max()) - 1
        return np.asarray(np.where(np.isnan(gaps), fallback, gaps).argmax(axis=1))

    def of_worst(self, values: Floats) -> Floats:
        """The entry of (checkpoints, readouts) `values` that is each checkpoint's worst."""
        return values[np.arange(len(values)), self.worst]


def resolve_metrics(metrics: Any, dimension: int) -> dict[str, Plugin]:
    """The metrics by the name that a result files them under."""
    if metrics is None:
        metrics = [m for m in defaults.METRICS if m != "bures" or dimension <= _MOST_FOR_BURES]
    return Plugin.several("metric", metrics)


def compare_clouds(
    checkpoints: Ints,
    clouds: Sequence[Cloud | None],
    replicates: int,
    law: Gaussian | None,
    readout: Matrix,
    metrics: dict[str, Plugin],
    seed: int,
    settled_from: float = 0,
    plausible: Sequence[Gaussian] = (),
) -> Comparison:
    """Without a `law`, each cloud is compared with its own best-fitting Gaussian."""
    require_enough(replicates)
    variance = np.zeros(readout.shape[0]) if law is None else row_variances(readout, law.covariance)
    variance = np.where(variance > 0, variance, np.nan)
    summaries = np.stack([_summary(cloud, readout, variance) for cloud in clouds], axis=1)
    curves = {}
    with threadpool_limits(1), progress.task("Measuring", len(metrics) * len(clouds)) as advance:
        for name, metric in metrics.items():
            estimator = law and DistanceEstimator(
                metric, law, replicates, seed, plausible=plausible
            )
            distances: list[Distance | None] = []
            for cloud in clouds:
                if cloud is not None and law is None:
                    cloud, own = best_fit(cloud)
                    estimator = DistanceEstimator(metric, own, replicates, seed, fitted=True)
                distances.append(estimator.measure(cloud) if estimator and cloud else None)
                advance(1)
            rate = fit_rate(checkpoints, distances, settled_from)
            if law is None:
                rate = NoRate("there is no known limit to converge to")
            curves[name] = Curve(distances, rate, unit_of(metric))
    mean, spread, coverage = summaries
    return Comparison(checkpoints, replicates, law, curves, mean, spread, coverage, variance)


def require_enough(replicates: int) -> None:
    if replicates < FEWEST_POINTS:
        raise RlcltError(f"A distribution takes at least {FEWEST_POINTS} replicates. Give more.")


def _summary(cloud: Cloud | None, readout: Matrix, limit_variance: Floats) -> Floats:
    """The mean, variance and coverage of each readout."""
    if cloud is None:
        return np.full((3, len(limit_variance)), np.nan)
    centre = readout @ cloud.head(256).mean(axis=0)
    sums = np.zeros((3, len(limit_variance)))
    for piece in cloud.pieces(width=len(limit_variance)):
        values = np.asarray(readout @ piece.T).T
        inside = np.abs(values) <= Z * np.sqrt(limit_variance)
        sums += [part.sum(axis=0) for part in (values - centre, (values - centre) ** 2, inside)]
    shift, square, coverage = sums / cloud.count
    variance = np.maximum(square - shift**2, 0) * cloud.count / (cloud.count - 1)
    return np.array([centre + shift, variance, np.where(limit_variance > 0, coverage, np.nan)])
