"""Logs from plain simulations, and checks on intervals, for the tests of `estimate`."""

import gymnasium
import numpy as np
import pandas as pd

import rlclt

COLUMNS = ["episode", "state", "reward", "next_state", "terminated", "truncated"]


def episodes(step, starts, limit=10**6):
    """A log from step(states) -> (next states, rewards, terminated), an episode for each start."""
    state, alive, parts = np.asarray(starts), np.arange(len(starts)), []
    for clock in range(limit):
        following, reward, ended = step(state)
        parts.append((alive, state, reward, following, ended, ~ended & (clock == limit - 1)))
        state, alive = following[~ended], alive[~ended]
        if not len(alive):
            break
    log = pd.DataFrame(
        dict(zip(COLUMNS, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    )
    return log.sort_values("episode", kind="stable", ignore_index=True)


def walk(count, seed=0, *, right=0.5, starts=(3,), limit=10**6):
    """A walk that ends at 0, or at 6 with a reward of 1. With right=1/2 and γ = 1, V(s) = s/6."""
    rng = np.random.default_rng(seed)

    def step(state):
        following = state + np.where(rng.random(len(state)) < right, 1, -1)
        return following, 1.0 * (following == 6), following % 6 == 0

    return episodes(step, rng.choice(starts, count), limit)


def lake(count, limit, **options):
    """FrozenLake under the uniform policy."""
    table, rng = gymnasium.make("FrozenLake-v1", **options).unwrapped.P, np.random.default_rng(0)
    outcomes = np.array(
        [[row for a in range(4) for row in (table[s][a] * 3)[:3]] for s in range(16)]
    )

    def step(state):
        _, following, reward, ended = outcomes[state, rng.integers(12, size=len(state))].T
        return following.astype(int), reward, ended > 0

    return episodes(step, np.zeros(count, dtype=int), limit)


def single_steps(rewards, ending=True, **more):
    """One state. Each step is an episode or, without `ending`, the task never ends."""
    zeros = np.zeros(len(rewards), dtype=int)
    log = {"state": zeros, "next_state": zeros, "reward": np.asarray(rewards, dtype=float)}
    return log | {"terminated": np.full(len(rewards), ending), **more}


def replayed(problem, steps, seed=0):
    rows = problem.chain.transitions[rlclt.replay(problem, steps, seed=seed)[0]]
    return pd.DataFrame(rows.columns()).drop(columns=["probability", "action"])


def assert_near(found, truth, error, widths=(0.8, 1.3)):
    """Within four standard errors, and about as wide as that error says. `error` is independent."""
    value, low, high = (np.asarray(getattr(found, key)) for key in ("value", "low", "high"))
    assert (np.abs(value - truth) <= 4 * error).all(), (value, truth)
    ratio = (high - low) / (2 * 1.96 * error)
    assert ((widths[0] <= ratio) & (ratio <= widths[1])).all(), ratio


def assert_share(hits, expected=0.95):
    error = np.sqrt(expected * (1 - expected) / len(hits))
    assert abs(np.mean(hits) - expected) <= 3 * error, np.mean(hits)
