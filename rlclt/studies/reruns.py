"""The arrays and options from which a saved result can be run again."""

from typing import Any

from rlclt.base.types import Array
from rlclt.chains import saving
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.reports.storage import ARRAYS


def stored_problem(problem: Problem) -> tuple[dict[str, Array], dict[str, Any]]:
    """The chain itself is stored, since an environment may draw a new map each time."""
    arrays = saving.to_arrays(problem.chain.model)
    options: dict[str, Any] = {"source": ARRAYS, "sampling": problem.sampling}
    if problem.gamma is None:
        return arrays | {"recursion/a": problem.a(), "recursion/b": problem.b()}, options
    features = problem.settings["features"]
    if problem.feature_plugin is None:
        arrays |= saving.feature_arrays(problem.features)
        features = ARRAYS
    options |= {"gamma": problem.gamma, "features": features}
    if problem.settings["algorithm"] != defaults.ALGORITHM:
        options["algorithm"] = problem.settings["algorithm"]
    if problem.target is not None:
        arrays["policy"], options["target"] = problem.target, ARRAYS
    return arrays, options


def plan_settings(plan: Plan) -> dict[str, Any]:
    return {
        "schedule": plan.schedule_spec,
        "averaging": plan.averaging.spec,
        "checkpoints": plan.checkpoints,
        "theta0": plan.theta0 if plan.theta0.any() else 0,
        "start": plan.start_choice,
    }


def plugin_files(*plugins: Plugin | None) -> dict[str, list[str]]:
    files = sorted({str(plugin.file) for plugin in plugins if plugin and plugin.file})
    return {"plugin": files} if files else {}


def experiment_of(
    command: str, problem: Problem, options: dict[str, Any], *plugins: Plugin
) -> tuple[dict[str, Array], dict[str, Any], list[str]]:
    """The arrays to store, the experiment, and a notice for what a file cannot hold."""
    arrays, own = stored_problem(problem)
    files = plugin_files(*plugins, problem.algorithm, problem.feature_plugin)
    unnamed = [p.name for p in (*plugins, problem.algorithm) if p and p.given is None]
    notices = [
        f"{name} is a Python object, which the saved experiment file can only name. Register it "
        "as a plugin to rerun it from the command line."
        for name in unnamed
    ]
    return arrays, {"command": command, **own, **options, **files}, notices
