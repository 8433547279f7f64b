"""What every result says about its problem: the chain, the limit, and how far to trust a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.linalg import row_variances
from rlclt.base.types import Floats
from rlclt.chains.long_run import long_run
from rlclt.exact.asymptotics import Limit
from rlclt.exact.values import true_values
from rlclt.problems.problem import Problem
from rlclt.reports.document import Table
from rlclt.sources.gym.counting import THIN_VISITS
from rlclt.studies.common.real_log import real_log

_NOT_MARKOV = 1e-3
MOST_ROWS = 2_000


@dataclass
class Description:
    data: dict[str, Any]
    tables: list[Table] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    caveat: str = ""
    """A sentence that the verdict must end with."""


def describe(problem: Problem, limit: Limit) -> Description:
    chain, origin = problem.chain, problem.chain.model.origin
    found = Description(
        {
            "states": chain.states,
            "stationary": chain.stationary,
            "period": chain.period,
            "theta_star": limit.theta_star,
            "covariance": limit.covariance,
            "lambda_min": limit.lambda_min,
            "labels": problem.labels,
            "values": limit.values,
            "value_variance": limit.value_variances,
            "approximation": _approximation(problem, limit),
            "assumptions": [vars(assumption) for assumption in limit.assumptions],
            "grid": (
                origin.grid
                and problem.gamma is not None
                and {"shape": origin.grid, "cells": chain.kept}
            )
            or None,
            "model": None,
        },
        notices=notices_of(problem, limit),
    )
    rows = [[a.name, "yes" if a.holds else "no", a.finding] for a in limit.assumptions]
    found.tables.append(
        Table("The paper's assumptions", ["assumption", "holds", "finding"], rows, brief=False)
    )
    approximation = found.data["approximation"]
    if approximation and approximation["rms"] > 1e-9 * np.abs(limit.values).max():
        found.notices.append(
            f"The features cannot fit the values: Φθ* is {approximation['rms']:.3g} from them in "
            f"root mean square under π, and {approximation['largest']:.3g} at worst. Intervals "
            "are for Φθ*."
        )
    if chain.model.evidence is not None:
        _add_model(found, problem, limit)
    return found


def notices_of(problem: Problem, limit: Limit) -> list[str]:
    failed = [a for a in limit.assumptions if not a.holds and "Σ∞" not in a.name]
    return [*problem.chain.notices, *(f"Not met: {a.name.lower()} ({a.finding})." for a in failed)]


def _approximation(problem: Problem, limit: Limit) -> dict[str, Any] | None:
    truth = true_values(problem)
    if truth is None:
        return None
    error = limit.values - truth
    rms = float(np.sqrt(problem.chain.stationary @ error**2))
    return {"true_values": truth, "error": error, "rms": rms, "largest": float(np.abs(error).max())}


def _add_model(found: Description, problem: Problem, limit: Limit) -> None:
    chain, evidence = problem.chain, problem.chain.model.evidence
    assert evidence is not None
    visits, inverse = evidence.visits[chain.kept], problem.mean_field.inverse
    # Each state's transitions were estimated from its own visits, independently of the others'.
    noise = long_run(
        chain, problem.recursion.at(limit.theta_star), weights=chain.stationary / visits
    )
    covariance = inverse @ noise.covariance @ inverse.T
    errors = np.sqrt(row_variances(problem.recursion.readout, covariance))
    thin, p_value = chain.states[visits < THIN_VISITS], evidence.markov_p_value
    samples = int(visits.sum()) if evidence.trajectory is None else len(evidence.trajectory)
    model = found.data["model"] = {
        "samples": samples,
        "visits": visits,
        "thin_states": thin,
        "theta_star_error": np.sqrt(np.diag(covariance).clip(0)),
        "value_error": errors,
        "markov_p_value": p_value,
        "markov": None if p_value is None else p_value >= _NOT_MARKOV,
        "real": _real(problem),
    }
    unit = "calls of the policy" if evidence.trajectory is None else "steps"
    rows = [
        ["sample", f"{samples:,} {unit}"],
        [
            f"states with under {THIN_VISITS} visits",
            f"{len(thin):,}{': ' * bool(len(thin))}{some_of(thin, 3)}",
        ],
        [
            "standard error of the values",
            f"median {text.short(np.median(errors))}, largest {text.short(errors.max())}",
        ],
    ]
    found.caveat = f" All of this is about a model, estimated from {samples:,} {unit}."
    if evidence.trajectory is not None:
        outcome = {None: "too few steps to test", True: "not rejected", False: "rejected"}[
            model["markov"]
        ]
        rows.append(
            [
                "the observations are Markov",
                outcome + ("" if p_value is None else f" ({text.p_value(p_value)})"),
            ]
        )
    found.tables.append(Table("The chain is an estimate", ["evidence", "finding"], rows))
    if model["real"]:
        ratio = _side_by_side(found, problem, limit, errors, visits)
        if model["markov"] is False and np.isfinite(ratio):
            found.caveat += (
                " Its observations are not Markov, so its Γ is not the real one: standard errors "
                f"on the real trajectories are {text.short(ratio)} times the model's, in the "
                "median well-visited state."
            )


def _real(problem: Problem) -> dict[str, Floats] | None:
    try:
        summary = real_log(problem)
        sums, psi = summary.iterates[0], summary.influence
    except RlcltError:
        return None
    readout = problem.recursion.readout
    return {
        "td_value": np.asarray(readout @ sums.sum(axis=0) / summary.count),
        "value_error": np.sqrt(row_variances(readout, psi.T @ psi)),
        "covariance": summary.count * psi.T @ psi,
    }


def _side_by_side(
    found: Description, problem: Problem, limit: Limit, errors: Floats, visits: Any
) -> float:
    real, common = found.data["model"]["real"], np.argsort(-visits, kind="stable")
    shown = common[:5]
    columns = {
        "state": [str(label) for label in problem.labels[shown]],
        "visits": [f"{count:,}" for count in visits[shown]],
        "Φθ*": [text.to_error(limit.values[s], errors[s]) for s in shown],
        "± by the model": [text.short(error) for error in errors[shown]],
        "± on real steps": [text.short(error) for error in real["value_error"][shown]],
        "averaged TD on them": [text.to_error(real["td_value"][s], errors[s]) for s in shown],
    }
    note = (
        "± is one standard error over the whole sample, from the model's Σ∞ and from the real one. "
        "Averaged TD may still be far from Φθ*, as at any small n."
    )
    title = "Model and real trajectories, in the commonest states"
    found.tables.append(Table.of(title, columns, note))
    used = (visits >= THIN_VISITS) & (errors > 0)
    return float(np.median(real["value_error"][used] / errors[used])) if used.any() else np.nan


def states_table(
    problem: Problem, data: dict[str, Any], extra: dict[str, list[str]], brief: bool, note: str = ""
) -> Table:
    """One row for each state: its share of the steps, its value, and `extra` columns."""
    shown, approximation = slice(MOST_ROWS), data["approximation"]
    columns = {"state": [str(label) for label in data["labels"][shown]]}
    if problem.gamma is not None:
        columns["π"] = [f"{share:.3g}" for share in data["stationary"][shown]]
    errors = data["model"]["value_error"] if data["model"] else np.zeros(len(data["values"]))
    columns["value Φθ*"] = [
        text.to_error(*pair) if pair[1] else f"{pair[0]:.6g}"
        for pair in zip(data["values"][shown], errors, strict=False)
    ]
    if data["model"]:
        columns["± from the model"] = [text.short(error) for error in errors[shown]]
    if approximation and not problem.tabular:
        gaps = np.where(
            np.abs(approximation["error"]) > 1e-9 * np.abs(data["values"]).max(),
            approximation["error"],
            0,
        )
        columns["Φθ* − true value"] = [f"{gap:.3g}" for gap in gaps[shown]]
    columns |= extra
    return Table.of("By state", columns, note, brief)
