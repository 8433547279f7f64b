"""Averaged TD(0) as researchers write it today: an env.step loop, batched NumPy, and JAX.

Each function returns a callable that runs the job and gives (replicates, d) averages, so that
set-up and compilation stay out of the timing.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from scipy import sparse

import rlclt

Run = Callable[[], Any]


def step_sizes(steps: int) -> rlclt.Floats:
    return np.asarray(0.1 * (1 + np.arange(steps) / 1000) ** (-2 / 3))


SCHEDULE = "polynomial:delta=2/3,scale=0.1,offset=1000"


def env_step_loop(problem: rlclt.Problem, steps: int) -> Run:
    env = gymnasium.make(problem.settings["source"], max_episode_steps=-1)
    phi = np.zeros((len(problem.chain.model.observations), problem.dimension))
    phi[problem.chain.kept] = sparse.csr_array(problem.features).toarray()

    def run() -> Any:
        state, _ = env.reset(seed=0)
        theta, total = np.zeros((2, problem.dimension))
        actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
        for size, action in zip(step_sizes(steps), actions, strict=True):
            following, reward, ended, _, _ = env.step(action)
            target = reward + (0 if ended else problem.gamma * phi[following] @ theta)
            theta += size * (target - phi[state] @ theta) * phi[state]
            total += theta
            state = env.reset()[0] if ended else following
        return total[None] / steps

    return run


def walk_tables(problem: rlclt.Problem) -> dict[str, Any]:
    """Padded cumulative rows to sample from, and the update's operands for each transition."""
    chain = problem.chain
    table, counts = chain.transitions, np.bincount(chain.transitions.state)
    first = np.cumsum(counts) - counts
    padded = np.zeros((len(chain), counts.max()))
    padded[table.state, np.arange(len(table)) - first[table.state]] = table.probability
    cumulative = padded.cumsum(axis=1)
    cumulative[np.arange(counts.max()) >= counts[:, None] - 1] = 2
    starts = np.flatnonzero(chain.start)
    assert np.ptp(chain.start[starts]) < 1e-12
    tables = {"first": first, "cumulative": cumulative, "starts": starts}
    tables |= {"next": np.maximum(table.next_state, 0), "ended": table.terminated}
    if problem.features is None:
        return tables | {"a": problem.a(), "b": problem.b()}
    tables |= {"reward": table.reward, "discount": problem.gamma * ~table.terminated}
    if sparse.issparse(problem.features):
        return tables | {"active": problem.features.indices.reshape(len(chain), -1).astype(int)}
    return tables | {"phi": problem.features}


def draw(xp: Any, t: dict[str, Any], state: Any, u: Any) -> tuple[Any, Any]:
    row = t["first"][state] + (u[0, :, None] >= t["cumulative"][state]).sum(axis=1)
    restart = t["starts"][(u[-1] * len(t["starts"])).astype(int)]
    return row, xp.where(t["ended"][row], restart, t["next"][row])


def _dense_change(xp: Any, t: dict[str, Any], state: Any, row: Any, theta: Any) -> Any:
    if "a" in t:
        return -((t["a"][row] * theta[:, None, :]).sum(axis=2) + t["b"][row])
    here = t["phi"][state]
    gap = t["discount"][row, None] * t["phi"][t["next"][row]] - here
    return (t["reward"][row] + xp.einsum("rd,rd->r", gap, theta))[:, None] * here


def _sparse_change(
    t: dict[str, Any], base: Any, state: Any, row: Any, flat: Any
) -> tuple[Any, Any]:
    here, there = base + t["active"][state], base + t["active"][t["next"][row]]
    error = t["reward"][row] + t["discount"][row] * flat[there].sum(axis=1)
    return here, (error - flat[here].sum(axis=1))[:, None]


def batched_numpy(problem: rlclt.Problem, steps: int, replicates: int) -> Run:
    t, dimension = walk_tables(problem), problem.dimension
    base = dimension * np.arange(replicates)[:, None]

    def run() -> Any:
        rng = np.random.default_rng(0)
        state = rng.choice(t["starts"], replicates)
        theta, total = np.zeros((2, replicates, dimension))
        for k, size in enumerate(step_sizes(steps)):
            u = rng.random((1 + (len(t["starts"]) > 1), replicates))
            row, following = draw(np, t, state, u)
            if "active" in t:  # the same O(nonzeros) average that the kernel uses
                here, change = _sparse_change(t, base, state, row, theta.ravel())
                theta.ravel()[here] += size * change
                total.ravel()[here] += (steps - k) * size * change
            else:
                theta += size * _dense_change(np, t, state, row, theta)
                total += theta
            state = following
        return total / steps

    return run


def jax_scan(problem: rlclt.Problem, steps: int, replicates: int, generator: str) -> Run:
    """One jitted scan on each CPU device, with the replicates shared out between them."""
    import jax
    import jax.numpy as jnp

    t = {name: jnp.asarray(values) for name, values in walk_tables(problem).items()}
    devices, dimension = jax.local_device_count(), problem.dimension
    share, block = replicates // devices, 100
    base = dimension * jnp.arange(share)[:, None]
    flags = {"unique_indices": True, "mode": "promise_in_bounds"}

    def step(carry: Any, inputs: Any) -> Any:
        (state, theta, total), (size, left, u) = carry, inputs
        row, following = draw(jnp, t, state, u)
        if "active" in t:
            here, change = _sparse_change(t, base, state, row, theta)
            theta = theta.at[here].add(size * change, **flags)
            return (following, theta, total.at[here].add(left * size * change, **flags)), None
        theta = theta + size * _dense_change(jnp, t, state, row, theta)
        return (following, theta, total + theta), None

    def many(carry: Any, inputs: Any) -> Any:
        key, sizes, left = inputs
        u = jax.random.uniform(key, (block, 1 + (len(t["starts"]) > 1), share))
        return jax.lax.scan(step, carry, (sizes, left, u))

    def whole(key: Any) -> Any:
        keys = jax.random.split(key, steps // block + 1)
        zeros = jnp.zeros(share * dimension if "active" in t else (share, dimension))
        state = jax.random.choice(keys[0], t["starts"], (share,))
        sizes, left = step_sizes(steps), steps - np.arange(steps, dtype=float)
        inputs = (keys[1:], sizes.reshape(-1, block), left.reshape(-1, block))
        return jax.lax.scan(many, (state, zeros, zeros), inputs)[0][2] / steps

    compiled = jax.pmap(whole)
    keys = jax.random.split(jax.random.key(0, impl=generator), devices)

    def run() -> Any:
        return np.asarray(compiled(keys)).reshape(replicates, dimension)

    run()
    return run
