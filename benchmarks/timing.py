"""Timing and printing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any


def usual_times(runs: Mapping[str, Callable[[], Any]], rounds: int = 7) -> dict[str, float]:
    """The median time of each. They take turns, so that a busy spell slows all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(each) for name, each in times.items()}


def in_fresh_process(setup: str, timed: str) -> tuple[float, float]:
    """The seconds that `timed` takes after `setup`, and the process's peak memory in MB."""
    program = (
        f"import time, numpy as np, rlclt\n{setup}\nbegan = time.perf_counter()\n{timed}\n"
        "took = time.perf_counter() - began\n"
        "peak = [line for line in open('/proc/self/status') if line.startswith('VmHWM')]\n"
        "print(took, peak[0].split()[1])"
    )
    done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    seconds, kilobytes = done.stdout.split()[-2:]
    return float(seconds), float(kilobytes) / 1e3


def show(what: str, measured: float, target: str, met: bool) -> None:
    print(f"{what:<62}{measured:>9.3g}   target {target:<8}{'met' if met else 'MISSED'}")
