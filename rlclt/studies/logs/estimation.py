"""Values with honest intervals, from logs alone."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rlclt.base.checks import as_count, as_discount, as_floats, as_number, as_seed
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Array, Floats, Seed
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs.labels import as_entries
from rlclt.logs.log import Log
from rlclt.logs.off_policy.choosing import COLUMN
from rlclt.logs.off_policy.values import EstimatorsLike, Request, TargetValues
from rlclt.logs.reading.episodes import read_log
from rlclt.logs.traces import log_algorithm
from rlclt.logs.values import LogValues, Options, places_in, shared_time_limit
from rlclt.problems.choices import FeaturesLike, IntervalLike
from rlclt.problems.evaluation import AlgorithmLike
from rlclt.problems.steps.resolving import ScheduleLike, request_of
from rlclt.reports.storage import ARRAYS
from rlclt.sources.files import saving
from rlclt.sources.policies.forms import PolicyLike
from rlclt.studies.common.reruns import absolute, plugin_files
from rlclt.studies.logs.comparing import Standings
from rlclt.studies.logs.estimate_tables import tables_of
from rlclt.studies.logs.estimate_verdict import notices_of, verdict_of
from rlclt.studies.logs.named_logs import LogLike, Logs, named_logs
from rlclt.studies.logs.off_policy.estimation import target_result
from rlclt.studies.logs.results import AgainstReturns, Band, ByState, EstimateResult, Headline
from rlclt.tables.cells import label_of
from rlclt.tables.columns import ColumnChoices

Weights: TypeAlias = Mapping[Any, float] | ArrayLike


def estimate(
    log: Logs,
    gamma: float,
    *,
    features: FeaturesLike | None = None,
    method: IntervalLike | None = None,
    at: Sequence[object] | Array | None = None,
    functionals: Mapping[str, Weights] | None = None,
    versus: Logs | None = None,
    target: PolicyLike | None = None,
    estimators: EstimatorsLike | None = None,
    starts: Sequence[object] | Array | None = None,
    names: Sequence[str] | None = None,
    horizon: int | None = None,
    precision: float | None = None,
    reward_range: tuple[float, float] | None = None,
    columns: ColumnChoices | None = None,
    schedule: ScheduleLike = defaults.SCHEDULE,
    algorithm: AlgorithmLike = defaults.ALGORITHM,
    seed: Seed = 0,
) -> EstimateResult:
    """95% intervals for the values of the policy that wrote a log.

    The start value is the mean of the episodes' own discounted returns, with Hall's correction for
    skew (1992), so it holds whatever the observations hide. The states' values are LSTD's (Bradtke
    and Barto, 1996) where the log's returns bear that model out. docs/logs.md has the methods.

    Args:
        log: A file, "minari:ID", a data frame or a dict of arrays; or a dict of logs by name.
        gamma: The discount.
        features: What the model of the states reads. The start value needs none.
        method: The kind of interval for the model's values; by default "sandwich".
        at: The observations to report; by default every state, or the first few starts.
        functionals: Weighted sums of the states' values, by name, each as weights by state.
        versus: Other policies' logs to compare with: one, a list, or a dict by name.
        target: Another policy to evaluate from this log, in any form that `policy` takes. A log
            with a `target_prob` column brings its own. docs/off-policy.md has the methods.
        estimators: For a target, the one to answer with, or several with that one first.
        starts: For a target, equally likely first states, in place of the log's own.
        names: What to call the policies, in order; by default their files' names.
        horizon: Count only this many steps of each return.
        precision: A half-width for the headline, for which `episodes_needed` is worked out.
        reward_range: The least and the greatest possible reward. The start value's interval is
            then guaranteed at any sample size.
        columns: Which column plays which part, such as {"reward": "gain"}.
        schedule: The steps of the methods that run TD.
        algorithm: What the model is fitted by: TD with or without a trace, such as
            "td-lambda:lam=0.8". A trace brings features' values closer to the true ones.
        seed: For the bootstrap and the band.

    Returns:
        The values. One that the log cannot give has NaN ends and a `reason`. With a target it
        is a `TargetResult`, whose `start` is the target's.

    Example:
        >>> import rlclt
        >>> log = rlclt.record("rlclt/RandomWalk-v0", steps=5000)
        >>> start = estimate(log, gamma=1).start
        >>> bool(start.low < 0.5 < start.high)
        True
    """
    plugin = Plugin.resolve("interval", defaults.INTERVAL if method is None else method)
    options = Options(
        as_discount(gamma),
        features,
        plugin,
        request_of(schedule),
        as_seed(seed),
        None if horizon is None else as_count(horizon, "horizon"),
        _as_range(reward_range, gamma, horizon),
        log_algorithm(algorithm),
    )
    if precision is not None and not as_number(precision, "precision") > 0:
        raise RlcltError(f"precision is a half-width, so it must be above 0, not {precision}.")
    sources = named_logs(log, versus, names)
    logs = {n: s if isinstance(s, Log) else read_log(s, columns) for n, s in sources.items()}
    first = next(iter(logs.values()))
    if target is None and len(logs) == 1 and first.target_prob is not None:
        target = COLUMN
    if target is not None:
        if len(logs) > 1 or not (method is None and names is None):
            raise RlcltError(
                "A target is evaluated from one log, by an estimator. Leave out the other logs, "
                "the names and the method."
            )
        if options.algorithm:
            raise RlcltError("A target is evaluated without traces. Leave out the algorithm.")
        wanted = TargetValues(first, options, Request(target, estimators, at, starts, precision))
        weights = {name: _weights(wanted, name, each) for name, each in (functionals or {}).items()}
        return target_result(wanted, weights, *_experiment(sources, wanted, weights, columns))
    if not (estimators is None and starts is None):
        raise RlcltError("Estimators and starts are for a target. Give one, or leave them out.")
    standings = Standings(_values_of(logs, options, at), precision)
    found = next(iter(standings.logs.values()))
    weights = {name: _weights(found, name, each) for name, each in (functionals or {}).items()}
    sums = {name: found.sums(sparse.csr_array(row[None])).one() for name, row in weights.items()}

    states, band, fitted = found.states, found.band(), found.fitted()
    labels, own = as_entries(found.observations), next(iter(standings.policies.values()))
    named = names is not None or next(iter(sources.values())) is not log
    settings = {"gamma": options.gamma, "features": found.feature_name, "method": plugin.spec}
    settings |= {"horizon": options.horizon, "precision": precision}
    settings |= {"reward_range": options.reward_range, "seed": options.seed}
    settings["algorithm"] = options.algorithm.spec if options.algorithm else defaults.ALGORITHM
    arrays, rerun = _experiment(sources, found, weights, columns)
    rerun["name"] = list(sources) if named or len(sources) > 1 else None
    rerun["at"] = None if at is None else [str(label) for label in labels.tolist()]
    rerun["schedule"] = schedule if isinstance(schedule, str) else None
    return EstimateResult(
        title=_title(standings),
        verdict=verdict_of(standings, named),
        settings={"source": found.log.source, **settings},
        tables=tables_of(standings, band, sums),
        notices=notices_of(standings),
        frame=_frame(standings, found),
        arrays=arrays,
        experiment={
            "command": "estimate",
            **settings,
            **rerun,
            **plugin_files(plugin, options.algorithm),
        },
        **own,
        markov_start=found.markov_start,
        headline=standings.headline,
        tail=found.start_sample.tail,
        states=labels,
        **vars(states),
        visits=found.visits,
        band=Band(band.low, band.high),
        basis=found.basis,
        functionals=sums,
        fitted=None if fitted is None else ByState(**vars(fitted)),
        theta=None if found.model is None else found.fit.theta,
        columns=found.log.columns,
        drift=found.drift,
        against_returns=_against_returns(found),
        pareto_k=None if np.isnan(found.pareto_k) else found.pareto_k,
        difference=standings.difference,
        policies=standings.policies,
        contrasts=standings.contrasts,
        best=standings.best,
        episodes_needed=None if standings.headline is Headline.AVERAGE else standings.needed,
    )


def _as_range(given: Any, gamma: float, horizon: int | None) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = as_floats(given, "The reward range")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise RlcltError(f"The reward range is two numbers, the lower first, not {given}.")
    if gamma == 1 and horizon is None:
        raise RlcltError(
            "At γ = 1 a range of rewards does not bound the return. Give the most steps that an "
            "episode can take as the horizon, or lower γ."
        )
    return float(ends[0]), float(ends[1])


def _values_of(read: Mapping[str, Log], options: Options, at: Any) -> dict[str, LogValues]:
    """The later logs report the first one's states, if they have states of its kind."""
    logs: dict[str, LogValues] = {}
    limit = shared_time_limit(read.values(), options.horizon)
    options = dataclasses.replace(options, time_limit=limit)
    for name, log in read.items():
        if first := next(iter(logs.values()), None):
            alike = log.has_states and log.continuous == first.log.continuous
            at = first.observations if alike and len(first.observations) else None
        logs[name] = LogValues(log, options, at)
    return logs


def _weights(found: LogValues | TargetValues, name: str, given: Weights) -> Floats:
    """One weight for each reported state."""
    labels = as_entries(found.observations)
    if isinstance(given, Mapping):
        places = places_in(labels, [label_of(state) for state in given])
        if (places < 0).any():
            missing = [state for state, place in zip(given, places, strict=True) if place < 0]
            raise RlcltError(
                f"{name} weighs {some_of(missing)}, which the reported states do not include. "
                f"They are {some_of(labels) or 'none'}."
            )
        given = np.bincount(places, as_floats(list(given.values()), name), len(labels))
    weights = as_floats(given, name)
    if weights.shape != (len(labels),) or not weights.any():
        raise RlcltError(
            f"{name} must be a dict of weights by state, or {len(labels)} weights, not all zero."
        )
    return weights


def _against_returns(found: LogValues) -> AgainstReturns | None:
    if (check := found.check) is None:
        return None
    agrees = not check.refuted
    return AgainstReturns(check.largest_gap, check.standard_errors, agrees, check.p_value)


def _title(standings: Standings) -> str:
    if len(standings.logs) == 1:
        return f"Values from {next(iter(standings.logs.values())).log.source}"
    return f"Policies compared: {some_of(standings.logs)}"


def _frame(standings: Standings, found: LogValues) -> dict[str, Any]:
    """A row for each state or, without states, for each policy."""
    if len(found.observations):
        return {"state": as_entries(found.observations), **vars(found.states)}
    values = [standings.value(name) for name in standings.logs]
    rows = {key: np.array([value[key] for value in values]) for key in values[0]}
    return {"policy": np.array(list(standings.logs)), **rows}


def _experiment(
    sources: Mapping[str, LogLike],
    found: LogValues | TargetValues,
    weights: Mapping[str, Floats],
    columns: ColumnChoices | None,
) -> tuple[dict[str, Array], dict[str, Any]]:
    """A log or a function that exists only in memory must be given again on the command line."""

    def path_of(choice: object) -> str | None:
        return absolute(choice) if isinstance(choice, str | Path) else None

    paths, labels = list(map(path_of, sources.values())), as_entries(found.observations).tolist()
    features: Any = found.options.features
    options = {
        "log": paths[0],
        "versus": paths[1:] if paths[1:] and all(paths[1:]) else None,
        "features": path_of(features) or found.feature_name,
        "functional": [
            ",".join(
                f"{state}={weight}" for state, weight in zip(labels, row, strict=True) if weight
            )
            for row in weights.values()
        ]
        or None,
        "column": [
            f"{part}={name}"
            for part, chosen in (columns or {}).items()
            for name in ([chosen] if isinstance(chosen, str) else chosen)
        ]
        or None,
    }
    if isinstance(features, list | np.ndarray) or sparse.issparse(features):
        table = features if sparse.issparse(features) else np.asarray(features)
        return saving.feature_arrays(table), options | {"features": ARRAYS}
    return {}, options
