"""TD(λ)'s kernel beside a JAX scan of it: `python benchmarks/traces.py`."""

import functools
import os
from typing import Any

import numpy as np

import baselines
import rlclt
from kernel import REPLICATES, THREADS, kernel
from timing import show, usual_times

LAM = 0.9
STEPS = {"kernel": 50_000, "JAX": 1_000}
LEAST_RATIO = 5


def workloads() -> dict[str, rlclt.Problem]:
    posed = functools.partial(rlclt.Problem, gamma=0.9, algorithm=f"td-lambda:lam={LAM}")
    small, large = (rlclt.Chain.from_env(name) for name in ("FrozenLake-v1", "FrozenLake8x8-v1"))
    dense = np.random.default_rng(0).normal(size=(64, 16)) / 4
    return {
        "FrozenLake, tabular": posed(small),
        "FrozenLake8x8, tabular": posed(large),
        "FrozenLake8x8, 16 dense": posed(large, features=dense),
    }


def jax_scan(problem: rlclt.Problem, steps: int, generator: str) -> baselines.Run:
    """Averaged TD(λ), as one jitted scan on each CPU device."""
    import jax
    import jax.numpy as jnp

    t = {name: jnp.asarray(values) for name, values in baselines.walk_tables(problem).items()}
    devices, dimension, block = jax.local_device_count(), problem.dimension, 100
    share = REPLICATES // devices

    def features_and_error(state: Any, row: Any, theta: Any) -> tuple[Any, Any]:
        reward, discount, following = t["reward"][row], t["discount"][row], t["next"][row]
        if "phi" in t:
            here = t["phi"][state]
            gap = discount[:, None] * t["phi"][following] - here
            return here, reward + jnp.einsum("rd,rd->r", gap, theta)
        lanes = jnp.arange(share)
        error = reward + discount * theta[lanes, following] - theta[lanes, state]
        return jax.nn.one_hot(state, dimension), error

    def step(carry: Any, inputs: Any) -> Any:
        (state, theta, trace, total), (size, u) = carry, inputs
        row, following = baselines.draw(jnp, t, state, u)
        here, error = features_and_error(state, row, theta)
        trace = trace + here
        theta = theta + size * error[:, None] * trace
        return (following, theta, LAM * t["discount"][row, None] * trace, total + theta), None

    def many(carry: Any, inputs: Any) -> Any:
        key, sizes = inputs
        u = jax.random.uniform(key, (block, 1 + (len(t["starts"]) > 1), share))
        return jax.lax.scan(step, carry, (sizes, u))

    def whole(key: Any) -> Any:
        keys, zeros = jax.random.split(key, steps // block + 1), jnp.zeros((share, dimension))
        state = jax.random.choice(keys[0], t["starts"], (share,))
        inputs = (keys[1:], baselines.step_sizes(steps).reshape(-1, block))
        return jax.lax.scan(many, (state, zeros, zeros, zeros), inputs)[0][3] / steps

    compiled = jax.pmap(whole)
    keys = jax.random.split(jax.random.key(0, impl=generator), devices)
    return lambda: np.asarray(compiled(keys)).reshape(REPLICATES, dimension)


def speeds(problem: rlclt.Problem) -> dict[str, float]:
    """Millions of updates a second, after checking that both compute the same thing."""
    runs = {f"JAX {rng}": jax_scan(problem, STEPS["JAX"], rng) for rng in ("threefry2x32", "rbg")}
    ours = kernel(problem, STEPS["JAX"]).mean(axis=1)
    for name, run in runs.items():
        theirs = run().mean(axis=1)
        gap = abs(ours.mean() - theirs.mean()) / np.sqrt((ours.var() + theirs.var()) / REPLICATES)
        assert gap < 5, f"{name} disagrees with the kernel by {gap:.1f} standard errors"
    runs["kernel"] = functools.partial(kernel, problem, STEPS["kernel"])
    best = dict.fromkeys(STEPS, 0.0)
    for name, seconds in usual_times(runs, rounds=5).items():
        family = name.split()[0]
        best[family] = max(best[family], STEPS[family] * REPLICATES / seconds / 1e6)
    return best


def main() -> None:
    os.environ.update(JAX_ENABLE_X64="1", JAX_NUM_CPU_DEVICES=str(THREADS), JAX_PLATFORMS="cpu")
    table = {name: speeds(problem) for name, problem in workloads().items()}
    print(f"{'Millions of updates a second':<30}" + "".join(f"{name:>10}" for name in STEPS))
    for name, speed in table.items():
        print(f"{name:<30}" + "".join(f"{speed[who]:>10.4g}" for who in STEPS))
    for name, speed in table.items():
        ratio = speed["kernel"] / speed["JAX"]
        show(f"TD(λ) on {name}, kernel over JAX", ratio, f"≥ {LEAST_RATIO}", ratio >= LEAST_RATIO)


if __name__ == "__main__":
    main()
