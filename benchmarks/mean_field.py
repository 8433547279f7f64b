"""The approximate forecast against the exact one and simulation: `python benchmarks/mean_field.py`.

A sampling error is that of the worst of all states, at 95%, from each state's own fourth moment.
"""

import sys

import gymnasium
import numpy as np
from scipy import stats

import rlclt
from timing import show

SMALL = [
    "FrozenLake-v1",
    "CliffWalking-v1",
    *(f"rlclt/{name}-v0" for name in ("RandomWalk", "Boyan", "Garnet", "GridWorld", "TwoState")),
]
PLANS = [("auto", "uniform"), ("auto", "tail"), ("polynomial", "uniform"), ("auto", "last")]
POINTS = [10**4, 10**5, 10**6, 10**8, 10**10]
GRID = {"rows": 40, "columns": 50}
# Each is an environment, its arguments, γ, the checkpoints and the replicates.
LARGE = {
    "Taxi": ("Taxi-v4", {}, 0.9, [10**6, 4 * 10**6, 16 * 10**6], 2_048),
    "CliffWalking": ("CliffWalking-v1", {}, 0.9, [10**6, 4 * 10**6, 16 * 10**6], 2_048),
    "Gridworld-0.9": ("rlclt/GridWorld-v0", GRID, 0.9, [4 * 10**6, 32 * 10**6], 512),
    "Gridworld-0.99": ("rlclt/GridWorld-v0", GRID, 0.99, [10**6, 32 * 10**6], 512),
}


def against_exact() -> None:
    worst = 0.0
    for name in SMALL:
        problem, gaps = rlclt.Problem(rlclt.Chain.from_env(name), 0.9), []
        for schedule, averaging in PLANS:
            exact, found = (
                rlclt.forecast(problem, POINTS, schedule=schedule, averaging=averaging, method=way)
                for way in ("exact", "mean-field")
            )
            # A variance that is only rounding beside the largest has nothing to get wrong.
            floor = 1e-10 * exact.value_variances.max(axis=1, keepdims=True)
            missed = np.abs(found.value_variances - exact.value_variances)
            gaps += (missed / (exact.value_variances + floor)).max(axis=1)[~found.withheld].tolist()
        given = f"given at {len(gaps)} of {len(PLANS) * len(POINTS)}"
        print(f"{name:<24}{given}, worst state off by {max(gaps, default=0):.1%}", flush=True)
        worst = max([worst, *gaps])
    show("Worst variance against the exact forecast", worst, "≤ 0.15", worst <= 0.15)


def against_simulation(name: str) -> None:
    env, arguments, gamma, points, replicates = LARGE[name]
    problem = rlclt.Problem(
        rlclt.Chain.from_env(gymnasium.make(env, **arguments)), gamma, "tabular"
    )
    found = rlclt.forecast(problem, points, method="mean-field")
    sample = rlclt.simulate(problem, points, replicates)
    for n, variances, values in zip(points, found.value_variances, sample.estimates, strict=True):
        if np.isnan(variances).any():
            print(f"{name} at n = {n:.1e}: withheld")
            continue
        squares = (values - values.mean(axis=0)) ** 2
        ratios = variances / squares.mean(axis=0)
        errors = squares.std(axis=0) / squares.mean(axis=0) / np.sqrt(replicates)
        beyond = np.abs(np.log(ratios)) - stats.norm.isf(0.025 / len(ratios)) * errors
        excess = max(float(np.expm1(beyond.max())), 0)
        what = f"{name} at n = {n:.1e}: ratios {ratios.min():.2f} to {ratios.max():.2f}, excess"
        show(what, excess, "≤ 0.15", excess <= 0.15)


def main() -> None:
    for part in sys.argv[1:] or ["exact", *LARGE]:
        against_exact() if part == "exact" else against_simulation(part)


if __name__ == "__main__":
    main()
