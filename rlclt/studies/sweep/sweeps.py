"""A fair contest between schedules and averaging schemes, on one problem or several."""

import itertools
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlclt.base import limits
from rlclt.base.checks import as_count, as_list, as_seed
from rlclt.base.errors import RlcltError, unknown_name
from rlclt.base.types import Array, Ints, Seed
from rlclt.distances.comparison import require_enough
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import limit
from rlclt.montecarlo.executors import Workers
from rlclt.problems.plan import Plan, as_checkpoints
from rlclt.problems.problem import Problem
from rlclt.studies.common.checkpoints import log_grid, once_averaging, require_consistent
from rlclt.studies.common.description import notices_of
from rlclt.studies.common.reruns import plugin_files, several_problems, unnamed_notices
from rlclt.studies.common.untyped import Result
from rlclt.studies.forecast.affordable import SECOND_MOMENTS
from rlclt.studies.sweep.contestants import Contestant, Judge, Score, expanded
from rlclt.studies.sweep.rankings import Ranking, conclusion

SCHEDULES = ("auto:delta=0.55,0.6,2/3,0.75,0.8,0.9",)
AVERAGING = ("uniform", "tail")
STEPS = 10**6
REPLICATES = 512
METHODS, OBJECTIVES = ("forecast", "simulation"), ("mse", "distance")


def sweep(
    problems: Any,
    schedules: Any = SCHEDULES,
    averaging: Any = AVERAGING,
    *,
    steps: int | None = None,
    checkpoints: Any = None,
    objective: str = "mse",
    method: str | None = None,
    tune: bool = False,
    replicates: int = REPLICATES,
    seed: Seed = 0,
    theta0: Any = None,
    start: Any = None,
    threads: int | None = None,
    executor: Any = None,
) -> Result:
    """Rank every pair of a schedule and a scheme at n = `steps`, and recommend one.

    `problems` is one, a list, or a dict by name. An option with several values, as in
    `polynomial:delta=0.6,0.75`, is a grid. The `method` is the forecast wherever that is quick and
    covers every rule. With `tune`, each rule's steps are first scaled by the best power of two.
    """
    for kind, name, known in (("objective", objective, OBJECTIVES), ("method", method, METHODS)):
        if name is not None and name not in known:
            raise unknown_name(kind, name, known)
    named = _named(problems)
    require_consistent(checkpoints, steps)
    horizon = STEPS if steps is None else as_count(steps, "steps")
    grid = log_grid(max(min(1_000, horizon / 100), 1), horizon, 2)
    points = grid if checkpoints is None else as_checkpoints(checkpoints)
    rules, schemes = (
        [spec for each in as_list(given) for spec in expanded(each)]
        for given in (schedules, averaging)
    )
    if not rules or not schemes:
        raise RlcltError("Give at least one schedule and one averaging scheme.")
    count = len(named) * len(rules) * len(schemes)
    limits.require_within(count, limits.MAX_CONTESTANTS, "combinations", "Use a coarser grid.")
    fields = {
        name: _contestants(problem, points, rules, schemes, theta0, start)
        for name, problem in named.items()
    }
    everyone = [contestant for field in fields.values() for contestant in field]
    method = method or ("forecast" if all(map(_quick_to_forecast, everyone)) else "simulation")
    options: dict[str, Any] = {
        "checkpoints": points,
        "objective": objective,
        "method": method,
        "tune": tune,
    }
    if method == "forecast":
        # Forecasts hold the interpreter's lock, so only other processes can share them out.
        judge, workers = Judge(objective, tune), Workers(1, executor)
    else:
        require_enough(as_count(replicates, "replicates"))
        options |= {"replicates": int(replicates), "seed": as_seed(seed)}
        judge = Judge(objective, tune, int(replicates), options["seed"], Workers(threads, executor))
        workers = Workers(1)
    with (
        threadpool_limits(1),
        closing(workers.run(judge, everyone, "Sweeping", lambda _: 1)) as done,
    ):
        scores: dict[Contestant, Score] = dict(done)
    rankings = [
        Ranking(name, field, [scores[c] for c in field], points, objective)
        for name, field in fields.items()
    ]
    options |= {"theta0": theta0, "start": start}
    return _result(rankings, named, options)


def _named(problems: Any) -> dict[str, Problem]:
    listed = list(problems.values()) if isinstance(problems, Mapping) else as_list(problems)
    if not listed or not all(isinstance(problem, Problem) for problem in listed):
        raise RlcltError(
            "A sweep needs a Problem or several. Make one with Problem(chain, gamma=...)."
        )
    if isinstance(problems, Mapping):
        return {str(name): problem for name, problem in problems.items()}
    names = [str(problem.settings["source"]) for problem in listed]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({place})": problem
        for place, (name, problem) in enumerate(zip(names, listed, strict=True), start=1)
    }


def _contestants(
    problem: Problem, points: Ints, rules: list[Any], schemes: list[Any], theta0: Any, start: Any
) -> list[Contestant]:
    found, contestants = limit(problem, theta0), []
    for rule, scheme in itertools.product(rules, schemes):
        plan = once_averaging(Plan.resolve(problem, points, rule, scheme, theta0, start))
        schedule = rule if isinstance(rule, str) else plan.schedule_spec
        averaging = scheme if isinstance(scheme, str) else plan.averaging.spec
        contestants.append(Contestant(problem, found, plan, schedule, averaging))
    return contestants


def _quick_to_forecast(contestant: Contestant) -> bool:
    problem, plan = contestant.problem, contestant.plan
    size = forecasting.size_of(problem, second=True) * problem.chain.period
    # Beyond a hundred million steps, even a slow forecast beats simulation.
    return not plan.data_dependent and (size <= SECOND_MOMENTS or plan.horizon > 10**8)


def _result(rankings: list[Ranking], named: dict[str, Problem], options: dict[str, Any]) -> Result:
    first = rankings[0].contestants
    options = {
        "schedule": list(dict.fromkeys(contestant.schedule for contestant in first)),
        "averaging": list(dict.fromkeys(contestant.averaging for contestant in first)),
    } | options
    plugins = [plugin for each in first for plugin in (each.plan.schedule, each.plan.averaging)]
    arrays, own = several_problems(list(named.values()))
    plugins += [p for each in named.values() for p in (each.algorithm, each.feature_plugin) if p]
    verdict, recommended, overall = conclusion(rankings, options["method"])
    frames = [ranking.frame() for ranking in rankings]
    frame: dict[str, Array] = {
        key: np.concatenate([each[key] for each in frames]) for key in frames[0]
    }
    settings = (
        rankings[0].contestants[0].problem.settings if len(named) == 1 else {"source": list(named)}
    )
    notices = [
        f"{ranking.name}: {notice}" if len(named) > 1 else notice
        for ranking in rankings
        for notice in notices_of(ranking.contestants[0].problem, ranking.contestants[0].limit)
    ]
    return Result(
        "sweep",
        f"Schedules on {', '.join(named)}",
        verdict,
        settings | {key + "s" * (key == "schedule"): value for key, value in options.items()},
        {
            "checkpoints": options["checkpoints"],
            "objective": options["objective"],
            "recommended": recommended,
            "problems": {ranking.name: ranking.data() for ranking in rankings},
        },
        [*(ranking.table() for ranking in rankings), *overall],
        notices + unnamed_notices(*plugins),
        frame,
        arrays,
        {"command": "sweep", **own, **options, **plugin_files(*plugins)},
    )
