"""The tables of docs/logs.md: `python benchmarks/intervals.py [--share 0.1] [PROBLEM …]`.

It exits with 1 if a start value or a state is shown to get a wrong interval in over 7% of logs.
`methods` and `scale` may be named like problems.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
from scipy import stats

import rlclt
import rollouts
from rlclt.logs.reading.episodes import read_log
from rlclt.logs.values import LogValues, Options

LOGS = 1_000
ALLOWED = 0.07

# Each has the environment, whether its time limit applies, and the lengths.
EXACT = {
    "FrozenLake": ("FrozenLake-v1", True, (2_000, 10_000, 50_000)),
    "FrozenLake8x8": ("FrozenLake8x8-v1", True, (10_000, 50_000, 100_000)),
    "CliffWalking": ("CliffWalking-v1", False, (10_000, 50_000, 100_000)),
}


class Case(NamedTuple):
    task: rollouts.Task
    logs: int = LOGS
    lengths: tuple[int, ...] = (1_000, 4_000, 16_000)
    features: str | None = None


def lognormal(sigma: float) -> rollouts.Task:
    return rollouts.walk(noise=lambda rng, n: rng.lognormal(-(sigma**2) / 2, sigma, n))


LONG = (3_000, 10_000, 30_000)
SIMULATED = {
    "inventory": Case(rollouts.INVENTORY),
    "aliased walk": Case(rollouts.walk([0, 1, 2, 3, 4, 3, 2, 7, 8])),
    "slightly aliased walk": Case(rollouts.walk([0, 1, 2, 3, 3, 5, 6, 7, 8])),
    "lognormal, σ = 1": Case(lognormal(1), 300),
    "lognormal, σ = 3": Case(lognormal(3), 200),
    "Pareto, 1.5": Case(rollouts.walk(noise=lambda rng, n: (rng.pareto(1.5, n) + 1) / 3), 200),
    "MountainCar": Case(rollouts.MOUNTAIN_CAR, 500, LONG),
    "CartPole": Case(rollouts.CART_POLE, 500, LONG),
    "Pendulum": Case(rollouts.PENDULUM, 500, LONG),
    "MountainCar, tiles": Case(rollouts.MOUNTAIN_CAR, 100, LONG, "tiles"),
    "CartPole, tiles": Case(rollouts.CART_POLE, 100, LONG, "tiles"),
    "Pendulum, polynomial": Case(rollouts.PENDULUM, 100, LONG, "polynomial"),
}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percent(share: float) -> str:
    return f"{100 * share:.1f}" if np.isfinite(share) else "–"


def ratio(width: float) -> str:
    return f"{width:.2f}" if np.isfinite(width) else "–"


def widths(by_state: np.ndarray) -> str:
    """The median and the widest."""
    known = by_state[np.isfinite(by_state)]
    if len(known) <= 1:
        return ratio(known[0]) if len(known) else "–"
    return f"{np.median(known):.2f}, {known.max():.2f}"


def passes(wrong: float, logs: int, states: int) -> bool:
    """The worst of many states is high by chance, so the test is Bonferroni's."""
    return bool(stats.binom.sf(round(wrong * logs) - 1, logs, ALLOWED) > 0.025 / max(states, 1))


def exact(name: str, share: float) -> bool:
    (env, limited, lengths), logs = EXACT[name], int(LOGS * share)
    problem = rlclt.Problem(rlclt.Chain.from_env(env, time_limit=limited), rollouts.GAMMA)
    found = rlclt.coverage(problem, lengths, logs, methods="sandwich", threads=1)
    start, states = found.start, found.methods["sandwich"]
    for place, n in enumerate(lengths):
        cells = [
            (
                percent(each.wrong[place]),
                f"{each.given[place]:.0%}",
                widths(each.width_by_state[place]),
            )
            for each in (start, states)
        ]
        row(name, f"{n:,}", f"{logs:,}", *cells[0], *cells[1])
    return passes(start.wrong.max(), logs, 1) and passes(
        states.wrong.max(), logs, len(found.states)
    )


def truths(task: rollouts.Task, features: str | None) -> tuple[float, object, np.ndarray]:
    """The start value, the observations to report, and their values."""
    rng = np.random.default_rng(0)
    starts = task.reset(rng, 20_000 if task is rollouts.PENDULUM else 200_000)
    start = task.mean_return(rng, starts)
    if starts.dtype.kind == "i":
        values = task.returns_by_observation(rng, 200_000)
        return start, list(values), np.array(list(values.values()))
    if features is None:
        return start, None, np.zeros(0)
    values = [task.mean_return(rng, np.tile(state, (2_000, 1))) for state in starts[:10]]
    return start, task.observe(starts[:10]), np.array(values)


def simulated(name: str, share: float) -> bool:
    task, logs, lengths, features = SIMULATED[name]
    logs = int(logs * share)
    start, at, values = truths(task, features)
    truth, options = np.append(start, values), Options(rollouts.GAMMA, features)
    given, wrong = np.zeros((2, len(lengths), len(truth)))
    for index in range(logs):
        log = task.log(np.random.default_rng([1, index]), lengths[-1])
        for place, n in enumerate(lengths):
            # This is `estimate` without its band, tables and sentences.
            found = LogValues(read_log({key: log[key][:n] for key in log}), options, at)
            low, high = (
                np.append(found.start[e], getattr(found.states, e)) for e in ("low", "high")
            )
            given[place] += np.isfinite(low)
            wrong[place] += (truth < low) | (truth > high)
    given, wrong = given / logs, wrong / logs
    for n, offered, missed in zip(lengths, given, wrong, strict=True):
        states = (percent(missed[1:].max()), f"{offered[1:].mean():.0%}") if len(values) else "––"
        row(name, f"{n:,}", f"{logs:,}", percent(missed[0]), f"{offered[0]:.0%}", "", *states, "")
    return passes(wrong[:, 0].max(), logs, 1) and passes(wrong.max(), logs, len(values))


def methods(logs: int) -> None:
    slow = rlclt.Chain.from_env(gymnasium.make("rlclt/TwoState-v0", leave=0.02))
    problems = {
        "FrozenLake": rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1")),
        "Boyan": rlclt.Problem(rlclt.Chain.from_env("rlclt/Boyan-v0")),
        "slow chain": rlclt.Problem(slow, features=np.ones((2, 1))),
    }
    found = [rlclt.coverage(each, [10_000], logs, threads=1).methods for each in problems.values()]
    row("Method", *problems)
    row(*["---"] * (len(problems) + 1))
    for name in found[0]:
        cells = (f"{percent(each[name].worst[0])} ({ratio(each[name].width[0])})" for each in found)
        row(f"`{name}`", *cells)


def scale(rows: int) -> None:
    """The command's time and memory on a long Parquet log."""
    part = pd.DataFrame(rollouts.walk().log(np.random.default_rng(0), 10**6))
    part = part[: np.flatnonzero(part["terminated"])[-1] + 1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.parquet"
        pd.concat([part] * max(round(rows / len(part)), 1)).to_parquet(path, index=False)
        command = [sys.executable, "-m", "rlclt", "estimate", str(path), "--gamma", "0.99"]
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{rows:,} rows: {time.perf_counter() - began:.1f} s, of which "
        f"{used.ru_utime + used.ru_stime:.1f} s on the CPU, and {used.ru_maxrss / 1e6:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["scale", *EXACT, *SIMULATED, "methods"])
    parser.add_argument("--share", type=float, default=1, help="of the usual number of logs")
    chosen = parser.parse_args()
    rollouts.check_against_gymnasium()
    if "scale" in chosen.names:
        scale(int(1e7 * chosen.share))
    row(
        "Problem",
        "Rows",
        "Logs",
        "Start: wrong, %",
        "given",
        "width",
        "Worst state: wrong, %",
        "given",
        "width",
    )
    row(*["---"] * 9)
    failed = []
    for name in (name for name in chosen.names if name not in ("methods", "scale")):
        if not (exact if name in EXACT else simulated)(name, chosen.share):
            failed.append(name)
    if "methods" in chosen.names:
        methods(int(400 * chosen.share))
    sys.exit(f"Wrong too often: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
