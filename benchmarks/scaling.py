"""How time and memory grow with the job: `python benchmarks/scaling.py`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import rlclt
from timing import in_fresh_process, show

LAKE = "problem = rlclt.Problem(rlclt.Chain.from_env('FrozenLake-v1'), 0.9)\n"
WARM = LAKE + "rlclt.simulate(problem, [10], 64)"
LARGE = {
    "gridworld": "'rlclt/GridWorld-v0', rows=317",
    "Garnet": "'rlclt/Garnet-v0', n_states=100_000",
}


def tenfold(what: str, setup: str, call: str, size: int, flat_memory: bool) -> tuple[float, float]:
    (short, little), (long, much) = (
        min(in_fresh_process(setup, call.format(n)) for _ in range(2)) for n in (size, 10 * size)
    )
    print(f"{what}: {short:.2f} s and {little:.0f} MB, then {long:.2f} s and {much:.0f} MB")
    show(f"Ten times the {what}: time", long / short, "≤ 12", long <= 12 * short)
    if flat_memory:  # peak memory moves by a few percent from run to run
        show(f"Ten times the {what}: memory", much / little, "≤ 1.05", much <= 1.05 * little)
    return long, much


def write_log(path: Path, length: int) -> None:
    problem = rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1"))
    steps = problem.chain.transitions[rlclt.replay(problem, length)[0]]
    states = problem.chain.states
    columns = {
        "episode": np.cumsum(steps.terminated) - steps.terminated,
        "state": states[steps.state],
        "action": steps.action,
        "reward": steps.reward,
        "next_state": np.where(steps.terminated, 15, states[steps.next_state]),
        "terminated": steps.terminated,
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def main() -> None:
    tenfold("steps", WARM, "rlclt.simulate(problem, [{}], 2048)", 200_000, flat_memory=True)
    evaluate = "rlclt.evaluate(problem, [200, 2000], {}, forecast=False)"
    tenfold("replicates", WARM, evaluate, 100_000, flat_memory=True)
    with tempfile.TemporaryDirectory() as folder:
        for length in (10**6, 10**7):
            write_log(Path(folder) / f"{length}.csv", length)
        estimate = f"rlclt.estimate({folder!r} + '/{{}}.csv', 0.9)"
        seconds, memory = tenfold("transitions", "rlclt.estimate", estimate, 10**6, False)
    show("A CSV log of 10 million transitions: seconds", seconds, "< 30", seconds < 30)
    show("A CSV log of 10 million transitions: MB", memory, "< 1000", memory < 1000)
    for name, arguments in LARGE.items():
        seconds, memory = in_fresh_process(
            "import gymnasium, rlclt_envs",
            f"chain = rlclt.Chain.from_env(gymnasium.make({arguments}))\n"
            "rlclt.limit(rlclt.Problem(chain, features='random:count=32'))",
        )
        show(f"limit on a {name} of 100,000 states: seconds", seconds, "< 60", seconds < 60)
        show(f"limit on a {name} of 100,000 states: MB", memory, "< 2000", memory < 2000)


if __name__ == "__main__":
    main()
