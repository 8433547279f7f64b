"""The commands as a user runs them, with default settings: `python benchmarks/commands.py`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from timing import show, usual_times

RLCLT = str(Path(sys.executable).with_name("rlclt"))
SOURCES = (
    "FrozenLake8x8-v1",
    "CliffWalking-v1",
    "Taxi-v4",
    "Blackjack-v1",
    "CartPole-v1",
)


def timed(words: str, most: float, label: str = "") -> Any:
    began = time.perf_counter()
    done = subprocess.run([RLCLT, *words.split(), "--json"], capture_output=True, check=True)
    seconds, found = time.perf_counter() - began, json.loads(done.stdout)
    what = f"{words}{label}: {found['verdict']['status']}; seconds"
    show(what, seconds, f"< {most}", seconds < most)
    return found


def interrupt_delay() -> float:
    """From Ctrl-C, in the middle of a long simulation, to the end of the process."""
    words = [RLCLT, "run", "FrozenLake-v1", "--steps", "1e9"]
    with subprocess.Popen(
        words,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        time.sleep(8)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
    return time.perf_counter() - began


def main() -> None:
    times = usual_times(
        {
            "help": lambda: subprocess.run([RLCLT, "--help"], capture_output=True, check=True),
            "numpy": lambda: subprocess.run([sys.executable, "-c", "import numpy"], check=True),
        },
        rounds=15,
    )
    ratio = times["help"] / times["numpy"]
    show("rlclt --help over importing NumPy", ratio, "≤ 2", ratio <= 2)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        timed("run FrozenLake-v1", 30, " (first)")
        compiled = {file: file.stat().st_mtime_ns for file in Path(cache).rglob("*.nb?")}
        worst = 100 * min(timed("run FrozenLake-v1", 30)["coverage"][-1])
        changed = sum(compiled.get(f) != f.stat().st_mtime_ns for f in Path(cache).rglob("*.nb?"))
        show(f"Of {len(compiled)} compiled files, those written again", changed, "0", not changed)
        show("Its worst state's coverage, %", worst, "≥ 92", worst >= 92)
        delay = interrupt_delay()
        show("Seconds from Ctrl-C to the prompt", delay, "< 1", delay < 1)
        timed("run FrozenLake-v1 --schedule polynomial", 30)
        for source in SOURCES:
            timed(f"run {source}", 120)
        for source in SOURCES[:3]:
            timed(f"run {source} --algorithm lstd", 120)
        timed("run FrozenLake-v1 --algorithm q-learning", 60)
        print(timed("reproduce", 600)["verdict"]["text"])


if __name__ == "__main__":
    main()
