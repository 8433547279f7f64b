"""Theorem 4 of the paper, its proof and its warning about constant steps, measured."""

import math

import numpy as np

from rlclt.approximate.choosing import forecast
from rlclt.base.normal import Z
from rlclt.distances.rates import slope_of_means
from rlclt.exact.asymptotics import limit
from rlclt.exact.forecasting import constant_step_bias
from rlclt.exact.outlook import outlook_of
from rlclt.exact.references import reference_for
from rlclt.problems.problem import Problem
from rlclt.sources.chain import Chain
from rlclt.studies.common.checkpoints import doublings, log_grid
from rlclt.studies.paper.claims import Claim, Findings, at_most, at_most_order, equal_to
from rlclt.studies.paper.panels import guide, panel
from rlclt.studies.paper.proof import decompose
from rlclt.studies.run.evaluation import evaluate
from rlclt.studies.run.extrapolation import extrapolate

_METRIC = "max-sliced-w1"


def _three_states(algorithm: str = "td0") -> Problem:
    chain = Chain.from_matrix([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.3, 0.6]], [1, 0, -2])
    return Problem(chain, gamma=0.5, algorithm=algorithm)


def theorem_4(seed: int, effort: float) -> Findings:
    problem, points = _three_states(), log_grid(1e3, 1e12, 1)
    claims, curves, guides, found = [], {}, {}, limit(problem)
    for delta in (0.6, 2 / 3, 0.75):
        exact = forecast(problem, points, schedule=f"polynomial:delta={delta}")
        reference, name = reference_for(problem, exact.plan, found), f"δ = {delta:.3g}"
        curves[name] = outlook_of(exact, reference, problem.recursion.readout).w2_lower
        assert reference.expected_rate is not None
        guides[name] = guide(points, curves[name], reference.expected_rate)
        rate = slope_of_means(points[-3:], curves[name][-3:, None])
        subject = f"exact lower bound on W₂, {name}"
        assert rate is not None
        claims.append(at_most_order("Theorem 4", subject, reference.expected_rate, vars(rate), 0.5))
    for algorithm in ("td0", "tdc:ratio=1"):
        run = evaluate(
            _three_states(algorithm),
            doublings(2**17, 8),
            int(2**14 * effort),
            seed,
            schedule="polynomial",
            metrics=_METRIC,
            forecast=False,
        )
        order, rate_found = run.reference["expected_rate"], run.metrics[_METRIC]["rate"]
        claims.append(
            at_most_order("Theorem 4", f"simulated {algorithm}, δ = 2/3", order, rate_found, 0.5)
        )
    title = "Theorem 4 on three states (dashed: its order)"
    return Findings(
        [*claims, _baird()], {"theorem-4": panel(title, "W₂ is at least", points, curves, guides)}
    )


def _baird() -> Claim:
    problem = Problem(Chain.from_env("rlclt/Baird-v0"), algorithm="off-policy-td0")
    slowest = problem.mean_field.lambda_min
    subject = "λ_min of off-policy TD on Baird's problem, where the assumption must fail"
    return at_most("Assumption 3", subject, 0, slowest, slowest, slowest)


def proof(seed: int, effort: float) -> Findings:
    steps = 2 ** (20 + int(math.log2(effort)))
    found = decompose(_three_states(), None, 256, seed, steps=steps, schedule="polynomial")
    claims = [
        at_most(
            "Proof, (13)–(17)",
            "the gap between their sum and the error",
            1e-9,
            *[found.residual] * 3,
        )
    ]
    for name, each in found.quantities.items():
        logs = 1 if "Appendix A" in name else 0.5 if name.startswith(("(14)", "(15)")) else 0
        claims.append(at_most_order("Proof", name, each["order"], each["rate"], logs))
    return Findings(claims, found.panels)


def constant_step(seed: int, effort: float) -> Findings:
    problem, steps = _three_states(), 0.1 / 2.0 ** np.arange(5)
    biases = np.array([constant_step_bias(problem, step) for step in steps])
    plain = np.linalg.norm(biases[:-1], axis=1)
    cancelled = np.linalg.norm(2 * biases[1:] - biases[:-1], axis=1)
    count = int(4096 * effort)
    run = extrapolate(problem, steps[0], [2**16], count, seed, averaging="tail")
    assert run.bias is not None
    worst, source = int(np.abs(biases[0]).argmax()), "Section 1's warning"
    claims = [
        equal_to(
            source, "the bias's power of the step", 1, math.log2(plain[-2] / plain[-1]), within=0.05
        ),
        equal_to(
            source,
            "that power after extrapolation",
            2,
            math.log2(cancelled[-2] / cancelled[-1]),
            within=0.1,
        ),
    ]
    for name, estimates, exact in (
        ("plain", run.plain, biases[0]),
        ("extrapolated", run.estimates, run.bias),
    ):
        errors = estimates[-1, :, worst] - limit(problem).theta_star[worst]
        reach = Z * errors.std(ddof=1) / math.sqrt(count)
        claims.append(
            equal_to(
                source,
                f"simulated {name} bias at a step of 0.1",
                exact[worst],
                errors.mean(),
                reach,
            )
        )
    curves = {"constant step": plain, "extrapolated": cancelled}
    title = "The bias that averaging cannot remove"
    return Findings(
        claims, {"constant-step": panel(title, "‖bias‖", steps[:-1], curves, {}, "step")}
    )
