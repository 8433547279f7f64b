"""The proof as a diagnostic: which of its terms holds a problem back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlclt.base import text
from rlclt.base.checks import as_count, as_seed
from rlclt.base.status import Status
from rlclt.base.types import Floats, Ints, Seed
from rlclt.distances.comparison import require_enough
from rlclt.distances.rates import Rate, slope_of_means
from rlclt.hooks import defaults
from rlclt.montecarlo.executors import Workers
from rlclt.paper.proof_terms import mean_square_upsilon, proof_terms
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.reports.document import Table, Verdict
from rlclt.studies.common.checkpoints import doublings, spanning
from rlclt.studies.common.reruns import experiment_of, plan_settings
from rlclt.studies.common.untyped import Result
from rlclt.studies.paper.panels import guide, panel

_BUDGET = 2**32
_FITTED = 4
_TERMS = {
    "(13) start": "θ_0, which a burn-in or tail averaging would leave out",
    "(14) Ā⁻¹(A − Ā)Δ": "noise in A acting on the error, which smaller steps would reduce",
    "(15) Υ(A − Ā)Δ": "noise in A acting on the error, which smaller steps would reduce",
    "(16) Υg": "the lag of the iterates behind the noise, which larger steps would reduce",
    "(17) Ā⁻¹g": "",
}
_APPENDICES = ("E‖Δ_n‖² (Appendix A)", "mean ‖Υ‖² (Appendix B)")


@dataclass(frozen=True, eq=False)
class _Measured:
    mean: Floats
    rate: Rate | None
    order: float | None


def decompose(
    problem: Problem,
    checkpoints: Any = None,
    replicates: int = 256,
    seed: Seed = 0,
    *,
    steps: int | None = None,
    schedule: Any = defaults.SCHEDULE,
    theta0: Any = None,
    start: Any = None,
    threads: int | None = None,
    executor: Any = None,
) -> Result:
    """The terms (13)–(17) of √n (θ̄_n − θ*), each beside the order that the paper proves.

    `result.arrays["terms"]` holds them for every trajectory, as (5, checkpoints, replicates, d).
    """
    require_enough(count := as_count(replicates, "replicates"))
    affordable = _BUDGET / (count * (problem.dimension + 4) ** 2)
    horizon = (
        2 ** int(np.clip(np.log2(affordable), 8, 20)) if steps is None else as_count(steps, "steps")
    )
    plan = spanning(
        problem, checkpoints, steps, doublings(horizon, 12), schedule, "uniform", theta0, start
    )
    key, points = as_seed(seed), plan.checkpoints
    found = proof_terms(problem, plan, count, key, Workers(threads, executor))
    with threadpool_limits(1):
        upsilon = np.array([[mean_square_upsilon(problem, plan, n)] for n in points.tolist()])
    draws = [*np.linalg.norm(found.terms, axis=-1), (found.last_error**2).sum(axis=-1), upsilon]
    measured = {
        name: _Measured(
            each.mean(axis=1), slope_of_means(points[-_FITTED:], each[-_FITTED:]), order
        )
        for name, each, order in zip([*_TERMS, *_APPENDICES], draws, _orders(plan), strict=True)
    }
    options = plan_settings(plan) | {"replicates": count, "seed": key}
    del options["averaging"]
    arrays, experiment, notices = experiment_of("decompose", problem, options, plan.schedule)
    panels = {
        "terms": _panel(points, measured, list(_TERMS), "The five terms", "mean norm"),
        "appendices": _panel(points, measured, list(_APPENDICES), "The appendices", "mean square"),
    }
    quantities = {
        name: {"mean": each.mean, "rate": each.rate and vars(each.rate), "order": each.order}
        for name, each in measured.items()
    }
    residual = float(np.abs(found.terms.sum(axis=0) - found.scaled_error).max())
    return Result(
        "proof",
        f"The proof's terms on {problem.settings['source']}",
        _verdict(measured, plan.horizon),
        problem.settings | options,
        {"checkpoints": points, "quantities": quantities, "residual": residual, "panels": panels},
        [_table(measured, plan.horizon, residual)],
        [*problem.chain.notices, *notices],
        {"n": points} | {name: each.mean for name, each in measured.items()},
        arrays | {"terms": found.terms},
        experiment,
    )


def _orders(plan: Plan) -> list[float | None]:
    """The exponents that the paper proves, without their logarithms, for the steps it covers."""
    delta = plan.decay
    if delta is None or plan.schedule.declared("expected_rate") is None:
        return [None] * 7
    return [-0.5, 0.5 - delta, 0.5 - delta, (delta - 1) / 2, 0.0, 1 - 2 * delta, delta - 1]


def _panel(
    points: Ints, measured: dict[str, _Measured], names: list[str], title: str, label: str
) -> dict[str, Any]:
    curves = {name: measured[name].mean for name in names}
    orders = {name: order for name in names if (order := measured[name].order) is not None}
    guides = {name: guide(points, curves[name], order) for name, order in orders.items()}
    return panel(
        title + " (dashed: the proved orders)" * bool(guides), label, points, curves, guides
    )


def _verdict(measured: dict[str, _Measured], n: int) -> Verdict:
    *remainders, main = _TERMS
    size = measured[main].mean[-1]
    largest = max(remainders, key=lambda name: measured[name].mean[-1])
    if size == 0:
        return Verdict(
            Status.DEGENERATE, f"There is no noise, so (17) is zero, and {largest} leads."
        )
    return Verdict(
        Status.DECOMPOSED,
        f"At n = {text.count(n)} the largest remainder is {largest}, at "
        f"{text.short(measured[largest].mean[-1] / size)} times the main term (17). It is "
        f"{_TERMS[largest]}.",
    )


def _table(measured: dict[str, _Measured], n: int, residual: float) -> Table:
    columns = {
        "": list(measured),
        f"at n = {text.count(n)}": [f"{each.mean[-1]:.3g}" for each in measured.values()],
        "slope against n": [str(each.rate or "–") for each in measured.values()],
        "proved order": ["–" if m.order is None else f"{m.order:.3g}" for m in measured.values()],
    }
    note = (
        "A term's size is its mean norm. The orders are upper bounds, up to logarithms. The terms "
        f"add up to the scaled error to within {residual:.0e}."
    )
    return Table.of("Terms and appendices", columns, note)
