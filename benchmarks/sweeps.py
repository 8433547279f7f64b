"""What seven more schedules add to a simulated sweep: `python benchmarks/sweeps.py`."""

import functools

import rlclt
from timing import show, usual_times

EIGHT = "auto:delta=0.55,0.6,0.65,0.7,0.75,0.8,0.85,0.9"
PROBLEMS = (
    ("FrozenLake-v1", None),
    ("CliffWalking-v1", None),
    ("rlclt/Boyan-v0", None),
    ("FrozenLake8x8-v1", "fourier"),
)


def main() -> None:
    for source, features in PROBLEMS:
        problem = rlclt.Problem(rlclt.Chain.from_env(source), 0.9, features)
        sweep = functools.partial(rlclt.sweep, problem, averaging="uniform", method="simulation")
        for schedules in ("auto", EIGHT):  # compiles both kernels
            sweep(schedules, steps=100)
        runs = {each: functools.partial(sweep, each) for each in ("auto", EIGHT)}
        times = usual_times(runs, rounds=3)
        ratio = times[EIGHT] / times["auto"]
        show(
            f"8 schedules over 1, {source}, {problem.dimension} features", ratio, "≤ 5", ratio <= 5
        )


if __name__ == "__main__":
    main()
