"""How often the verdict is `calibrated` on Gaussian samples whose true coverage is known."""

import numpy as np
from scipy import sparse, special, stats

from rlclt.base.normal import Z
from rlclt.distances import calibration
from rlclt.distances.clouds import Cloud
from rlclt.distances.comparison import compare_clouds
from rlclt.distances.measuring import gaussian
from rlclt.studies.run.budget import REPLICATES

SEEDS = 200
COUNTS = (30, 100, 200, 400, 700, 1_300, REPLICATES)
BAD = (0.9, 0.995)


def share_calibrated(states: int, first: float, replicates: int) -> float:
    """The first state's true coverage is `first`, and every other's is 95%."""
    law, readout = gaussian(np.eye(states), states), sparse.eye_array(states, format="csr")
    deviations = np.append(Z / special.ndtri((1 + first) / 2), np.ones(states - 1))
    passed = 0
    for seed in range(SEEDS):
        errors = deviations * np.random.default_rng(seed).standard_normal((replicates, states))
        found = compare_clouds(np.array([1]), [Cloud.of(errors)], replicates, law, readout, {}, 0)
        passed += calibration.status_of(found, calibration.judge_last(found)) == "calibrated"
    return passed / SEEDS


def chance_to_pass(coverage: float, replicates: int) -> float:
    """The exact chance that one state passes, which bounds the chance that all do."""
    hits = np.arange(int(0.9 * replicates), replicates + 1)
    low, high = calibration.coverage_interval(hits / replicates, replicates)
    passing = hits[(low >= 0.95 - calibration.MARGIN) & (high <= 0.95 + calibration.MARGIN)]
    return float(stats.binom.pmf(passing, replicates, coverage).sum())


def main() -> None:
    print(f"Share of {SEEDS} seeds that end calibrated, by replicates: {COUNTS}")
    for states in (5, 400):
        for first in (*BAD, 0.95):
            shares = " ".join(f"{share_calibrated(states, first, count):6.1%}" for count in COUNTS)
            print(f"{states:3} states, one at {first:.1%}: {shares}", flush=True)
    for coverage in BAD:
        worst = max(chance_to_pass(coverage, count) for count in range(4, 5_001))
        print(f"A state at {coverage:.1%} passes at most {worst:.2%} of the time, at 4 to 5,000.")


if __name__ == "__main__":
    main()
