"""The coverage table of docs/logs.md: `python benchmarks/intervals.py`."""

from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np

import rlclt

LOGS = 1_000
LENGTHS = [500, 2_000, 10_000, 50_000]


def problems() -> dict[str, rlclt.Problem]:
    slow = rlclt.Chain.from_env(gymnasium.make("rlclt/TwoState-v0", leave=0.02))
    return {
        "FrozenLake": rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1")),
        "Boyan": rlclt.Problem(rlclt.Chain.from_env("rlclt/Boyan-v0")),
        "slow chain": rlclt.Problem(slow, features=np.ones((2, 1))),
    }


def main() -> None:
    print(
        "| Problem | Method |", " | ".join(f"n = {n:,}" for n in LENGTHS), "| Width at the last |"
    )
    print("|---" * (len(LENGTHS) + 3) + "|")
    with ProcessPoolExecutor() as pool:
        for name, problem in problems().items():
            found = rlclt.coverage(problem, LENGTHS, LOGS, executor=pool)
            for method, score in found.methods.items():
                cells = (
                    f"{100 * held:.1f}" + f" ({given:.0%})" * bool(given < 0.995)
                    for held, given in zip(score["coverage"], score["given"], strict=True)
                )
                print(f"| {name} | `{method}` | {' | '.join(cells)} | {score['width'][-1]:.2f} |")


if __name__ == "__main__":
    main()
