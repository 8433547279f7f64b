"""Theorem 2: the sum of any vector reward along a finite chain, on the compiled path."""

import dataclasses
import functools
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import text
from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats, Ints, Seed
from rlclt.distances.clouds import Cloud
from rlclt.exact.outlook import local_slopes
from rlclt.montecarlo.executors import Workers
from rlclt.montecarlo.simulation import run_plan
from rlclt.paper.lattice import lattice_laws
from rlclt.paper.martingales import ChainMartingale, chain_martingale, rewards_by_transition
from rlclt.paper.mixing import mixing_constants
from rlclt.paper.stein import martingale_bound
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.problems.recursion import Recursion, Term
from rlclt.reports.document import Table
from rlclt.sources.chain import Chain
from rlclt.studies.common.untyped import Result
from rlclt.studies.paper.clt_results import CHECKPOINTS, REPLICATES, SumStudy

_QUICK_LATTICE_WORK = 2e9


def chain_clt(
    chain: Chain,
    rewards: Any = None,
    checkpoints: Any = CHECKPOINTS,
    replicates: int = REPLICATES,
    seed: Seed = 0,
    *,
    start: Any = None,
    metrics: Any = None,
    threads: int | None = None,
    executor: Any = None,
) -> Result:
    """How far U_n = Σ (r − r̄)/√n is from N(0, Σ∞). `rewards` is by state or by transition.

    The result also has `poisson`, `mixing`, Theorem 1's `bounds` and, for a scalar reward on a
    lattice, `exact_w1`.
    """
    martingale = chain_martingale(chain, rewards)
    study = SumStudy.of(chain.model.origin.name, checkpoints, replicates, seed, metrics)
    problem = _summing(chain, rewards_by_transition(chain, rewards) - martingale.mean)
    points = study.checkpoints
    plan = Plan.resolve(problem, points, np.ones_like, "last", None, start)
    store = run_plan(problem, plan, study.replicates, study.seed, Workers(threads, executor)).store

    def scaled(index: int, rows: range) -> Floats:
        return np.asarray(store.read(index, rows) / np.sqrt(points[index]))

    clouds = [
        Cloud(functools.partial(scaled, i), study.replicates, problem.dimension)
        for i in range(len(points))
    ]
    result, notices = study.result(clouds, martingale.covariance), list(chain.notices)
    data: dict[str, Any] = {
        "mean": martingale.mean,
        "poisson": martingale.poisson,
        "mixing": None,
        "exact_w1": None,
    }
    data["bounds"] = _bounds(martingale, points, start) if martingale.covariance.any() else None
    try:
        data["mixing"] = dataclasses.asdict(mixing_constants(chain))
    except RlcltError as error:
        notices.append(f"There are no mixing constants. {error}")
    with suppress(RlcltError):
        laws = lattice_laws(chain, points, rewards, start=start, most_work=_QUICK_LATTICE_WORK)
        data["exact_w1"] = np.array([law.w1 for law in laws])
        data["beside"] = {**result.data["beside"], "exact W₁": data["exact_w1"]}
    return dataclasses.replace(
        result,
        data={**result.data, **data},
        tables=[*result.tables, *_exact_tables(points, data)],
        notices=result.notices + notices,
    )


def _summing(chain: Chain, centred: Floats) -> Problem:
    """With A = 0, b = −(r − r̄) and unit steps, θ_n is the sum itself."""
    count, dimension = centred.shape
    nothing = sparse.csr_array((count, dimension))
    identity = sparse.eye_array(dimension, format="csr")
    terms = tuple(Term(np.full(count, i), nothing, -centred[:, i]) for i in range(dimension))
    return Problem.from_recursion(chain, Recursion(identity, terms, identity, 0.0))


def _bounds(martingale: ChainMartingale, points: Ints, start: Any) -> dict[str, Floats]:
    moments, boundary = martingale.moments(start), martingale.boundary / np.sqrt(points)
    bounds = [martingale_bound(moments, n) for n in points.tolist()]
    return {
        name: boundary + [getattr(bound, name) for bound in bounds] for name in ("printed", "safe")
    }


def _exact_tables(points: Ints, data: dict[str, Any]) -> list[Table]:
    columns = {"n": [text.count(n) for n in points]}
    if (exact := data["exact_w1"]) is not None:
        columns["exact W₁"] = [f"{value:.4g}" for value in exact]
        columns["its slope"] = [
            text.to_error(slope, 0.004) for slope in local_slopes(points, exact)
        ]
    note = ""
    if bounds := data["bounds"]:
        columns["Theorem 1 as printed"] = [f"{value:.3g}" for value in bounds["printed"]]
        columns["safe bound"] = [f"{value:.3g}" for value in bounds["safe"]]
        note = "Both include 2·max‖V‖/√n. Only the safe one is a guarantee."
    if mixing := data["mixing"]:
        note += f" The chain mixes with K₁ = {mixing['k1']:.3g} and ρ = {mixing['rho']:.6g}."
    return [Table.of("Without sampling", columns, note.strip())] if len(columns) > 1 else []
