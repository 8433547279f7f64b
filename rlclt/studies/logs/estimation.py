"""Values with honest intervals, from one log and no model."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import text
from rlclt.base.checks import as_discount, as_seed
from rlclt.base.records import typed_fields
from rlclt.base.status import Status
from rlclt.base.types import Array, Seed
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs.estimates import Intervals
from rlclt.logs.reading.episodes import read_log
from rlclt.reports.document import Table, Verdict
from rlclt.reports.storage import ARRAYS
from rlclt.sources.files import saving
from rlclt.studies.common.reruns import absolute, plugin_files
from rlclt.studies.logs.log_values import LogValues, Question, places_in
from rlclt.studies.logs.results import EstimateResult


def estimate(
    log: Any,
    gamma: float,
    *,
    features: Any = None,
    method: Any = defaults.INTERVAL,
    at: Any = None,
    functionals: Mapping[str, Any] | None = None,
    versus: Any = None,
    schedule: Any = defaults.SCHEDULE,
    seed: Seed = 0,
) -> EstimateResult:
    """95% intervals for the discounted values of the policy that wrote `log`.

    The result has `.states`, `.value`, `.low` and `.high`, with NaN and a `.reason` where the log
    cannot tell. `at` lists the observations to report. Each of `functionals` is a dict of weights
    by state. `versus` is a second, independent log, whose values are subtracted. `schedule`
    serves the methods that run TD.

    >>> import rlclt
    >>> log = rlclt.record("rlclt/RandomWalk-v0", steps=5000)
    >>> start = estimate(log, gamma=1).start
    >>> bool(start["low"] < 0.5 < start["high"])
    True
    """
    plugin = Plugin.resolve("interval", method)
    question = Question(as_discount(gamma), features, plugin, schedule, as_seed(seed))
    found = LogValues(read_log(log), question, at)
    sums = {name: found.functional(weights, name) for name, weights in (functionals or {}).items()}
    overall = {"discounted start value": found.start, "mean episode return": found.mean_return}
    data = _data_of(found) | {"functionals": {name: _plain(each) for name, each in sums.items()}}
    data["difference"], notices = None, _notices(found)
    tables = [_overall_table(overall | sums), _states_table(found)]
    verdict = _verdict(found, question.gamma)
    if versus is not None:
        other = LogValues(read_log(versus), question, found.observations)
        data["difference"], table, verdict = _difference(found, other, verdict)
        tables.append(table)
        notices += [f"In the second log: {notice}" for notice in _notices(other)]
    settings = {"gamma": question.gamma, "features": found.feature_name, "method": plugin.spec}
    settings["seed"] = question.seed
    arrays, experiment = _experiment(log, versus, question, found, at, functionals)
    return EstimateResult(
        title=f"Values from {found.log.source}",
        verdict=verdict,
        settings={"source": found.log.source, **settings},
        tables=tables,
        notices=notices,
        frame={"state": found.labels} | {k: data[k] for k in ("value", "low", "high", "reason")},
        arrays=arrays,
        experiment=experiment,
        **typed_fields(EstimateResult, data),
    )


def _plain(intervals: Intervals) -> dict[str, Any]:
    return {key: part if np.ndim(part) else part.item() for key, part in vars(intervals).items()}


def _data_of(found: LogValues) -> dict[str, Any]:
    check = found.against_returns
    return {
        "states": found.labels,
        **_plain(found.states),
        "visits": found.visits(),
        "band": {"low": found.band.low, "high": found.band.high},
        "start": _plain(found.start),
        "mean_return": _plain(found.mean_return),
        "transitions": len(found.log),
        "episodes": len(found.log.firsts),
        "theta": found.fit.spread.centre,
        "drift": found.drift,
        "against_returns": check and dataclasses.asdict(check),
    }


def _said(interval: Intervals) -> str:
    return interval.texts()[0] + (f" (no interval: {interval.reason})" if interval.reason else "")


def _verdict(found: LogValues, gamma: float) -> Verdict:
    said = (
        f"The policy that wrote this log has a discounted start value (γ = {gamma:g}) of "
        f"{_said(found.start)}."
    )
    if np.isfinite(found.mean_return.value):
        said += f" Its mean episode return, undiscounted, is {_said(found.mean_return)}."
    if check := found.against_returns:
        said += " The intervals are for Φθ*, the values that these features settle on"
        if not check.agrees:
            said += (
                ", which miss the log's own Monte Carlo returns by up to "
                f"{text.short(abs(check.largest_gap))} ({check.standard_errors:.0f} standard "
                "errors). Use richer features."
            )
        elif np.isfinite(check.largest_gap):
            said += ", which agree with the log's own Monte Carlo returns."
        else:
            said += "; the log is too short to check them against Monte Carlo returns."
    if found.drift:
        return Verdict(
            Status.DRIFTING,
            f"The behaviour drifts along this log: from its first half to its second, "
            f"{found.drift}. So it is no one policy's log, and these intervals do not hold: "
            f"record the final policy with `rlclt record`. {said}",
        )
    return Verdict(Status.TOO_SHORT if found.start.reason else Status.ESTIMATED, said)


def _notices(found: LogValues) -> list[str]:
    notices = list(found.log.notices)
    if found.drift:
        notices.append(f"The behaviour drifts: {found.drift}.")
    if found.unused:
        notices.append(f"{found.unused:,} rows lead to no known state, and are not used.")
    if reasons := Counter(reason for reason in found.states.reason.tolist() if reason):
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        notices.append(
            f"{reasons.total():,} of {len(found.labels):,} states get no interval: {listed}."
        )
    return notices


def _overall_table(intervals: Mapping[str, Intervals]) -> Table:
    rows = [[name, _said(interval)] for name, interval in intervals.items()]
    return Table("The policy", ["", "estimate [95% interval]"], rows)


def _states_table(found: LogValues) -> Table:
    band = [text.partition(" ")[2] or "–" for text in found.band.texts()]
    columns = {"state": [str(label) for label in found.labels.tolist()]}
    if (visits := found.visits()) is not None:
        columns["visits"] = [f"{count:,}" for count in visits]
    columns |= {"value [95% interval]": found.states.texts(), "band": band}
    if (found.states.reason != "").any():
        columns["no interval, as"] = found.states.reason.tolist()
    note = "The band holds for all of these states at once, 95% of the time."
    return Table.of("By state", columns, note)


def _difference(
    first: LogValues, second: LogValues, verdict: Verdict
) -> tuple[dict[str, Any], Table, Verdict]:
    start = first.start[None] - second.start[None]
    states = first.states - second.states[places_in(second.labels, first.labels.tolist())]
    returns = first.mean_return[None] - second.mean_return[None]
    data = {"start": _plain(start[0]), "mean_return": _plain(returns[0]), **_plain(states)}
    rows = [["discounted start value", _said(start[0])], ["mean episode return", _said(returns[0])]]
    rows += [[f"state {label}", _said(states[i])] for i, label in enumerate(first.labels.tolist())]
    table = Table("The first log's policy less the second's", ["", "difference"], rows)
    finding = "so the logs do not show which is better"
    if start.low[0] > 0 or start.high[0] < 0:
        finding = f"so the {'first' if start.low[0] > 0 else 'second'} is better"
    said = (
        f"The first policy's start value less the second's is {_said(start[0])}, {finding}. "
        f"The second's own is {_said(second.start)}."
    )
    if second.drift:
        return (
            data,
            table,
            Verdict(Status.DRIFTING, f"The second log drifts: {second.drift}. {said}"),
        )
    return data, table, Verdict(verdict.status, f"{verdict.text} {said}")


def _experiment(
    log: Any, versus: Any, question: Question, found: LogValues, at: Any, functionals: Any
) -> tuple[dict[str, Array], dict[str, Any]]:
    """A log or a function that exists only in memory must be given again on the command line."""

    def named(choice: Any) -> str | None:
        return absolute(choice) if isinstance(choice, str | Path) else None

    options = {
        "command": "estimate",
        "log": named(log),
        "versus": named(versus),
        "gamma": question.gamma,
        "features": named(question.features) or found.feature_name,
        "method": question.method.spec,
        "schedule": named(question.schedule),
        "seed": question.seed,
        "at": None if at is None else [str(label) for label in found.labels.tolist()],
        "functional": [
            ",".join(f"{state}={weight}" for state, weight in _pairs(weights, found) if weight)
            for weights in (functionals or {}).values()
        ]
        or None,
        **plugin_files(question.method),
    }
    if isinstance(question.features, list | np.ndarray) or sparse.issparse(question.features):
        table = (
            question.features
            if sparse.issparse(question.features)
            else np.asarray(question.features)
        )
        return saving.feature_arrays(table), options | {"features": ARRAYS}
    return {}, options


def _pairs(weights: Any, found: LogValues) -> Any:
    if isinstance(weights, Mapping):
        return weights.items()
    return zip(found.labels.tolist(), weights, strict=True)
