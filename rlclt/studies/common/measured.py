"""A comparison as the data, tables and columns of a result."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.linalg import dense
from rlclt.base.types import Array, Floats, Matrix
from rlclt.distances.clouds import Cloud
from rlclt.distances.comparison import Comparison, Curve
from rlclt.distances.rates import Rate
from rlclt.exact.references import Reference
from rlclt.reports.document import Table

_FIELDS = ("value", "low", "high", "floor")
_PLOTTED_POINTS = 4_096


def curve_data(curve: Curve) -> dict[str, Any]:
    fitted = isinstance(curve.rate, Rate)
    return {field: curve.column(field) for field in _FIELDS} | {
        "rate": dataclasses.asdict(curve.rate) if fitted else None,
        "no_rate": None if isinstance(curve.rate, Rate) else curve.rate.reason,
    }


def of_worst(comparison: Comparison, values: Floats) -> Floats:
    return values[np.arange(len(values)), comparison.worst]


def data_of(
    comparison: Comparison,
    reference: Reference,
    clouds: Sequence[Cloud | None],
    readout: Matrix,
    name_of: Callable[[int], str],
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The JSON's keys, and the errors of the two states that the figures show."""
    spread = np.nan_to_num(comparison.limit_variance) + 1e-9 * np.nan_to_num(
        comparison.variance
    ).max(axis=0)
    usable = [i for i, cloud in enumerate(clouds) if cloud]
    worst = int(comparison.worst[usable[-1] if usable else -1])
    focus = [worst, *[int(i) for i in np.argsort(-spread, kind="stable")[:2] if i != worst][:1]]
    rows, count = dense(readout[focus]), min(comparison.replicates, _PLOTTED_POINTS)
    errors = [
        np.full((count, len(focus)), np.nan) if c is None else c.head(count) @ rows.T
        for c in clouds
    ]
    data = {
        "checkpoints": comparison.checkpoints,
        "replicates": comparison.replicates,
        "reference": {
            "scale": reference.scale,
            "covariance": reference.covariance,
            "description": reference.description,
            "expected_rate": reference.expected_rate,
        },
        "coverage": comparison.coverage,
        "worst_coverage": of_worst(comparison, comparison.coverage),
        "bias": comparison.mean / reference.scale[:, None],
        "standardised_bias": comparison.bias,
        "variance_ratio": comparison.variance_ratio,
        "rmse": np.sqrt(comparison.mean**2 + comparison.variance) / reference.scale[:, None],
        "standard_error": np.sqrt(
            comparison.variance[-1]
            if comparison.law is None
            else np.nan_to_num(comparison.limit_variance)
        )
        / reference.scale[-1],
        "metrics": {name: curve_data(curve) for name, curve in comparison.curves.items()},
        "focus": {
            "labels": [name_of(i) for i in focus],
            "covariance": comparison.law and rows @ comparison.law.covariance @ rows.T,
        },
    }
    return data, {"focus_errors": np.array(errors)}


def subsampling_notices(comparison: Comparison) -> list[str]:
    used = {
        name: max(d.points if d else 0 for d in c.distances)
        for name, c in comparison.curves.items()
    }
    return [
        f"{name} used {points:,} of the {comparison.replicates:,} replicates, and its floor is "
        "for that many."
        for name, points in used.items()
        if 0 < points < comparison.replicates
    ]


def frame_of(comparison: Comparison) -> dict[str, Any]:
    columns: dict[str, Any] = {"n": comparison.checkpoints}
    for name, curve in comparison.curves.items():
        columns |= {
            name if field == "value" else f"{name}_{field}": curve.column(field)
            for field in _FIELDS
        }
    worst = {
        "coverage": comparison.coverage,
        "bias": comparison.bias,
        "variance_ratio": comparison.variance_ratio,
    }
    return columns | {
        f"worst_{name}": of_worst(comparison, values) for name, values in worst.items()
    }


def state_columns(comparison: Comparison, rows: Any, checkpoints: Any) -> dict[str, list[str]]:
    """Coverage, bias and variance ratio, each to the digits that its sampling error supports."""
    root = np.sqrt(comparison.replicates)
    coverage, bias, ratio = (
        values[checkpoints, rows]
        for values in (comparison.coverage, comparison.bias, comparison.variance_ratio)
    )
    return {
        "coverage": [text.percent(share, comparison.replicates) for share in coverage],
        "bias/sd": [
            text.to_error(b, 2 * np.sqrt(max(r, 1)) / root)
            for b, r in zip(bias, ratio, strict=True)
        ],
        "variance ratio": [text.to_error(r, 3 * max(r, 0.01) / root) for r in ratio],
    }


def tables_of(comparison: Comparison, reference: Reference, row: str = "state") -> list[Table]:
    (lead, curve), *others = comparison.curves.items()
    count = len(comparison.checkpoints)

    def distances(name: str, curve: Curve) -> dict[str, list[str]]:
        return {
            name: [
                text.with_interval(d.value, d.low, d.high) if d else "diverged"
                for d in curve.distances
            ],
            f"{name} floor": [text.short(d.floor) if d else "–" for d in curve.distances],
        }

    def table(title: str, columns: dict[str, list[str]], note: str, brief: bool) -> Table:
        columns = {"n": [text.count(n) for n in comparison.checkpoints]} | columns
        names = ["floor" if name.endswith(" floor") else name for name in columns]
        return Table(
            title, names, [list(row) for row in zip(*columns.values(), strict=True)], note, brief
        )

    columns, note = distances(lead, curve), f"{reference.description}."
    if np.isfinite(comparison.coverage).any():
        columns |= state_columns(comparison, comparison.worst, np.arange(count))
        note += f" The last three columns are for the {row} whose coverage is furthest from 95%."
    title = "Distance to the " + ("limit" if comparison.law else "best-fitting Gaussian")
    tables = [table(title, columns, note, brief=True)]
    if others:
        rest = {key: column for pair in others for key, column in distances(*pair).items()}
        tables.append(table("Other distances", rest, "", brief=False))
    theory = reference.expected_rate
    rates = [
        [
            name,
            text.with_interval(last.value, last.low, last.high)
            if (last := curve.distances[-1])
            else "–",
            str(curve.rate),
        ]
        for name, curve in comparison.curves.items()
    ]
    note = (
        ""
        if theory is None
        else (
            f"The theory's exponent is {theory:.3g}. It is an upper bound, so a steeper slope "
            "agrees."
        )
    )
    return [*tables, Table("Rates", ["metric", "at the last n", "slope against n"], rates, note)]
