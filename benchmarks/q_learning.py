"""Averaged tabular Q-learning beside a JAX scan of it: `python benchmarks/q_learning.py`."""

import functools
import os
from typing import Any

import numpy as np

import baselines
import rlclt
from timing import show, usual_times

REPLICATES = 2048
THREADS = 2
KERNEL_STEPS, JAX_STEPS = 100_000, 3_000
TARGET = 5


def kernel(problem: rlclt.Problem, steps: int) -> rlclt.Floats:
    options = {"schedule": baselines.SCHEDULE, "threads": THREADS}
    return rlclt.simulate(problem, [steps], REPLICATES, **options).estimates[0]


def jax_scan(problem: rlclt.Problem, steps: int, generator: str) -> baselines.Run:
    """One jitted scan on each CPU device. Like the kernel, it averages only the entry it moves."""
    import jax
    import jax.numpy as jnp

    chain, devices = problem.chain, jax.local_device_count()
    table, share, block = chain.transitions, REPLICATES // devices, 100
    actions = problem.dimension // len(chain)
    t = {name: jnp.asarray(v) for name, v in baselines.walk_tables(problem).items()}
    pair, reward = jnp.asarray(table.state * actions + table.action), jnp.asarray(table.reward)
    discount, lanes = jnp.asarray(problem.gamma * ~table.terminated), jnp.arange(share)
    flags = {"unique_indices": True, "mode": "promise_in_bounds"}

    def step(carry: Any, inputs: Any) -> Any:
        (state, q, total), (size, left, u) = carry, inputs
        row, following = baselines.draw(jnp, t, state, u)
        here = lanes * problem.dimension + pair[row]
        best = q.reshape(-1, actions)[lanes * len(chain) + t["next"][row]].max(axis=1)
        change = size * (reward[row] + discount[row] * best - q[here])
        q, total = q.at[here].add(change, **flags), total.at[here].add(left * change, **flags)
        return (following, q, total), None

    def many(carry: Any, inputs: Any) -> Any:
        key, sizes, left = inputs
        u = jax.random.uniform(key, (block, 1 + (len(t["starts"]) > 1), share))
        return jax.lax.scan(step, carry, (sizes, left, u))

    def whole(key: Any) -> Any:
        keys = jax.random.split(key, steps // block + 1)
        zeros = jnp.zeros(share * problem.dimension)
        state = jax.random.choice(keys[0], t["starts"], (share,))
        sizes, left = baselines.step_sizes(steps), steps - np.arange(steps, dtype=float)
        inputs = (keys[1:], sizes.reshape(-1, block), left.reshape(-1, block))
        return jax.lax.scan(many, (state, zeros, zeros), inputs)[0][2] / steps

    compiled = jax.pmap(whole)
    keys = jax.random.split(jax.random.key(0, impl=generator), devices)
    return lambda: np.asarray(compiled(keys)).reshape(REPLICATES, problem.dimension)


def speeds(problem: rlclt.Problem) -> tuple[float, float]:
    """Millions of updates a second, for the kernel and for JAX with its faster generator."""
    runs = {name: jax_scan(problem, JAX_STEPS, name) for name in ("threefry2x32", "rbg")}
    ours = kernel(problem, JAX_STEPS).mean(axis=1)
    for name, run in runs.items():
        theirs = run().mean(axis=1)
        gap = abs(ours.mean() - theirs.mean()) / np.sqrt((ours.var() + theirs.var()) / REPLICATES)
        assert gap < 5, f"JAX with {name} disagrees with the kernel by {gap:.1f} standard errors"
    times = usual_times(runs | {"kernel": functools.partial(kernel, problem, KERNEL_STEPS)})
    millions = REPLICATES / 1e6
    return millions * KERNEL_STEPS / times.pop("kernel"), millions * JAX_STEPS / min(times.values())


def main() -> None:
    os.environ.update(JAX_ENABLE_X64="1", JAX_NUM_CPU_DEVICES=str(THREADS), JAX_PLATFORMS="cpu")
    for name in ("FrozenLake-v1", "Taxi-v4"):
        ours, theirs = speeds(rlclt.Problem(rlclt.Chain.from_env(name), algorithm="q-learning"))
        print(f"{name}, millions of updates a second: kernel {ours:.4g}, JAX {theirs:.4g}")
        ratio = ours / theirs
        show(f"Q-learning on {name}, kernel over JAX", ratio, f"≥ {TARGET}", ratio >= TARGET)


if __name__ == "__main__":
    main()
