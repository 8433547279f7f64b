"""A log of a policy in the real environment."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.checks import as_count, as_seed
from rlclt.base.errors import RlcltError
from rlclt.base.files import atomically, require_new
from rlclt.base.types import Array, Floats, Seed
from rlclt.sources.gym import dynamics, environments, rollouts
from rlclt.sources.gym.sampling import Sampler
from rlclt.sources.gym.spaces import Axis, flattener

STEPS = 50_000
_WRITERS = {
    ".csv": lambda frame, file: frame.to_csv(file, index=False),
    ".parquet": lambda frame, file: frame.to_parquet(file, index=False),
    ".npz": lambda frame, file: np.savez_compressed(file, **frame),
}


def record(
    env: Any,
    policy: Any = None,
    steps: int = STEPS,
    seed: Seed = 0,
    *,
    gamma: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """One row for each step, as `estimate` reads it. `out` is a .csv, .parquet or .npz file.

    `gamma` is the discount that `optimal` and its kin plan for.

    >>> list(record("FrozenLake-v1", steps=10))
    ['episode', 'state', 'action', 'reward', 'next_state', 'terminated', 'truncated']
    """
    path = None if out is None else Path(out)
    if path is not None:
        if path.suffix.lower() not in _WRITERS:
            raise RlcltError(f"A log is written as {', '.join(_WRITERS)}. Rename {path}.")
        require_new(path, overwrite)
    env, steps, key = environments.checked_env(env), as_count(steps, "steps"), as_seed(seed)
    policy, gamma = environments.choices(env, policy, gamma)
    exact = dynamics.distrust(env) is None and dynamics.is_known_faithful(env)
    known = dynamics.read_table(env) if exact else None
    actor = Sampler(env, seed=key).actor(policy, gamma, known)[0]
    rollout = rollouts.roll_out(env, actor, steps, key)
    axes, actions = flattener(env.observation_space)[0], rollouts.discrete_actions(env)
    frame = pd.DataFrame(
        {
            "episode": np.cumsum(rollout.resets) - 1,
            **_columns("state", rollout.observation, axes),
            **({} if actions is None else {"action": actions[rollout.action]}),
            "reward": rollout.reward,
            **_columns("next_state", rollout.next_observation, axes),
            "terminated": rollout.terminated,
            "truncated": rollout.truncated,
        }
    )
    if path is not None:
        with atomically(path) as file:
            _WRITERS[path.suffix.lower()](frame, file)  # type: ignore[no-untyped-call]
    return frame


def _columns(name: str, points: Floats, axes: list[Axis]) -> dict[str, Array]:
    return {
        f"{name}_{i}" if len(axes) > 1 else name: column.astype(int) if axis.count else column
        for i, (axis, column) in enumerate(zip(axes, points.T, strict=True))
    }
