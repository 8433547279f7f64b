"""Theorems 1 to 3 of the paper, measured."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from rlclt.base.normal import Z
from rlclt.base.types import Floats
from rlclt.distances.rates import slope_of_means
from rlclt.paper import general_chains
from rlclt.paper.lattice import lattice_laws
from rlclt.paper.martingales import chain_martingale
from rlclt.paper.stein import MartingaleMoments, martingale_bound
from rlclt.sources.chain import Chain
from rlclt.studies.common.checkpoints import log_grid
from rlclt.studies.paper.chain_sums import chain_clt
from rlclt.studies.paper.claims import (
    AGREES,
    FAILS,
    Claim,
    Findings,
    at_most,
    at_most_order,
    equal_to,
)
from rlclt.studies.paper.panels import guide, panel
from rlclt.studies.paper.sampled_sums import general_clt, martingale_clt

_VARIANCES = np.array([0.2, 1.8])
_METRIC = "max-sliced-w1"


def _random_scale(count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """m_k = ξ z_k, with ξ² drawn once. The law of the scaled sum is the same at every n."""
    scale = np.sqrt(rng.choice(_VARIANCES, count))
    while True:
        yield scale * rng.standard_normal(count)


def _random_scale_moment(power: float) -> float:
    normal = 2 ** (power / 2) * special.gamma((power + 1) / 2) / math.sqrt(math.pi)
    return float(normal * np.mean(_VARIANCES ** (power / 2)))


def theorem_1(seed: int, effort: float) -> Findings:
    moments = MartingaleMoments([[1.0]], _random_scale_moment, np.abs(_VARIANCES - 1).mean())
    points = log_grid(1e2, 1e10, 1)
    bounds = [martingale_bound(moments, n) for n in points.tolist()]
    found = martingale_clt(_random_scale, [[1.0]], [64], int(2**15 * effort), seed, metrics="w1")
    w1 = [found.metrics["w1"][key][-1] for key in ("value", "low", "high")]
    subject = "W₁ of ξ·z_k at n = 1e10 (ξ is a random scale; the law is the same at every n)"
    curves = {
        "W₁, the same at every n": np.full(len(points), w1[0]),
        "Theorem 1 as printed": np.array([bound.printed for bound in bounds]),
        "safe bound": np.array([bound.safe for bound in bounds]),
    }
    return Findings(
        [
            at_most("Theorem 1 as printed", subject, bounds[-1].printed, *w1),
            at_most("Theorem 1 made safe", subject, bounds[-1].safe, *w1),
        ],
        {
            "theorem-1": panel(
                "Theorem 1 on a martingale with a random scale", "W₁", points, curves, {}
            )
        },
    )


def theorem_2(seed: int, effort: float) -> Findings:
    skewed = Chain.from_matrix([[0.9, 0.1], [0.6, 0.4]], rewards=[0, 1])
    points = 2 ** np.arange(3, 14 + int(math.log2(effort)))
    exact = np.array([law.w1 for law in lattice_laws(skewed, points)])
    martingale = chain_martingale(skewed)
    printed = martingale.boundary / np.sqrt(points)
    moments = martingale.moments()
    printed += [martingale_bound(moments, n).printed for n in points.tolist()]
    rate = slope_of_means(points[-4:], exact[-4:, None])
    assert rate is not None
    three = Chain.from_matrix([[0.9, 0.08, 0.02], [0.5, 0.4, 0.1], [0.4, 0.1, 0.5]], [0, 0, 0])
    vector = chain_clt(
        three, np.eye(3)[:, 1:], 2 ** np.arange(4, 13), int(2**18 * effort), seed, metrics=_METRIC
    )
    name = "exact W₁"
    subject = f"exact W₁ of a skewed two-state chain, at n = {points[-1]}"
    return Findings(
        [
            at_most("Theorem 1 as printed", subject, printed[-1], *[exact[-1]] * 3),
            at_most_order(
                "Theorem 2", "exact W₁ of a skewed two-state chain", -0.5, vars(rate), logs=1
            ),
            equal_to(
                "Section 5's question",
                "that slope, if the log n is not real",
                -0.5,
                rate.slope,
                within=0.03,
            ),
            at_most_order(
                "Theorem 2",
                "a vector reward on three states",
                -0.5,
                vector.metrics[_METRIC]["rate"],
                logs=1,
            ),
        ],
        {
            "theorem-2": panel(
                "Theorem 2 on a skewed chain (dashed: log n/√n)",
                "W₁",
                points,
                {name: exact, "Theorem 1 as printed": printed},
                {
                    name: guide(points, exact, -0.5)
                    * np.log(points)
                    / np.log(points[len(points) // 2])
                },
            )
        },
    )


def theorem_3(seed: int, effort: float) -> Findings:
    claims, curves, floors, points = [], {}, {}, 2 ** np.arange(3, 11)
    for chain in (general_chains.autoregression(), general_chains.queue()):
        found = general_clt(chain, points, int(2**17 * effort), seed, metrics=_METRIC)
        metric, drift = found.metrics[_METRIC], found.drift
        curves[chain.name], floors[chain.name] = metric["value"], metric["floor"]
        unknown = dataclasses.replace(chain, covariance=None, lyapunov=None)
        fitted = general_clt(unknown, points[-1:], int(2**13 * effort), seed, metrics=_METRIC)
        assert drift is not None
        assert fitted.sigma_error is not None
        closed_form, reach = chain.covariance[0, 0], Z * fitted.sigma_error[0, 0]
        outcome = AGREES if drift["supported"] else FAILS
        claims += [
            at_most_order("Theorem 3", chain.name, -0.5, metric["rate"], logs=1),
            equal_to(
                "Theorem 3", f"Σ∞[0, 0] of {chain.name}", closed_form, fitted.sigma[0, 0], reach
            ),
            Claim(
                "Drift (9)",
                f"λ of {chain.name}: evidence only",
                "< 1",
                drift["rate"],
                math.nan,
                math.nan,
                outcome,
            ),
        ]
    return Findings(
        claims, {"theorem-3": panel("Theorem 3 (dashed: floors)", _METRIC, points, curves, floors)}
    )
