"""From SOURCE and the flags to an environment or a problem."""

from pathlib import Path
from typing import Any

from rlclt.base.errors import RlcltError
from rlclt.base.files import is_numpy, read_arrays
from rlclt.cli.values import pairs
from rlclt.hooks.specs import names_code
from rlclt.problems.problem import Problem
from rlclt.problems.recursion import Recursion
from rlclt.sources.chain import Chain

_TABLES = (".csv", ".tsv", ".txt", ".npz", ".npy", ".parquet")
_ENVIRONMENT_ONLY = ("env_arg", "policy", "samples", "bins", "time_limit")


def environment_of(options: dict[str, Any]) -> Any:
    from rlclt.sources.gym.environments import make_env

    return make_env(options["source"], pairs(options["env_arg"], "--env-arg KEY=VALUE"))


def problem_of(options: dict[str, Any]) -> Problem:
    source = options["source"]
    is_file = not names_code(source) and (
        Path(source).is_file() or source.lower().endswith(_TABLES)
    )
    chain = _from_file(options) if is_file else _from_environment(options)
    if is_file and is_numpy(source) and "recursion/a" in (arrays := read_arrays(source)):
        recursion = Recursion.from_arrays(arrays["recursion/a"], arrays["recursion/b"])
        return Problem.from_recursion(chain, recursion, sampling=options["sampling"])
    chosen = {name: options[name] for name in ("sampling", "algorithm", "target")}
    return Problem(chain, options["gamma"], options["features"], **chosen)


def _from_environment(options: dict[str, Any]) -> Chain:
    chosen = {name: options[name] for name in ("gamma", "samples", "bins", "seed", "time_limit")}
    return Chain.from_env(environment_of(options), options["policy"], **chosen)


def _from_file(options: dict[str, Any]) -> Chain:
    for name in _ENVIRONMENT_ONLY:
        if any(options[name]) if name == "env_arg" else options[name]:
            raise RlcltError(
                f"--{name.replace('_', '-')} is for an environment, but {options['source']} is a "
                "chain, whose policy is already in it. Leave the flag out."
            )
    start = options.get("start")
    one_state = isinstance(start, str | int) and start != "stationary"
    return Chain.from_file(options["source"], start=start if one_state else None)
