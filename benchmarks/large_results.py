"""Memory and JSON size on 4,000 tabular states: `python benchmarks/large_results.py`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from timing import show

STATES = 4_000


def write_chain(path: Path) -> None:
    """Four moves from each state: three at random, and one round a ring that joins them all."""
    rng = np.random.default_rng(0)
    following = rng.integers(STATES, size=(STATES, 4))
    following[:, 0] = np.roll(np.arange(STATES), -1)
    columns = {"state": np.repeat(np.arange(STATES), 4), "next_state": following.ravel()}
    rewards = rng.random(following.size).round(2)
    pd.DataFrame(columns).assign(probability=0.25, reward=rewards).to_csv(path, index=False)


def peak_gigabytes(*arguments: object) -> float:
    command = [sys.executable, "-m", "rlclt", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_chain(chain := Path(folder, "chain.csv"))
        for command in ("inspect", "run"):
            out = Path(folder, command)
            peak = peak_gigabytes(command, chain, "--gamma", 0.9, "--out", out, "--json")
            size = (out / "result.json").stat().st_size / 1e6
            show(f"{command} on {STATES:,} states: peak memory, GB", peak, "< 2", peak < 2)
            show("Its result.json, MB", size, "< 20", size < 20)


if __name__ == "__main__":
    main()
