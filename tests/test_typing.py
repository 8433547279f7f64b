import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """\
import rlclt

problem = rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1"), gamma=0.9)
result = rlclt.evaluate(problem, schedule="auto", averaging="tail")
print(result.coverage.min(), rlclt.evaluate(problem, schedule=lambda k: 1 / (k + 1)))
print(result.covrage)
rlclt.evaluate(problem, schedule=[3])
print(rlclt.estimate("log.csv", gamma=0.9).strat)
"""


@pytest.mark.slow
def test_mypy_finds_a_users_slips_and_nothing_else(write):
    command = [sys.executable, "-m", "mypy", str(write("script.py", SCRIPT))]
    said = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    lines = [
        int(line.partition(": error:")[0].rpartition(":")[2])
        for line in said.stdout.splitlines()
        if ": error:" in line
    ]
    assert lines == [6, 7, 8], said.stdout
