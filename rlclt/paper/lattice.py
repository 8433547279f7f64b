"""The exact law of a scalar sum on a lattice, and so an exact W₁, with no floor."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from rlclt.base.errors import RlcltError, TooLargeError
from rlclt.base.sparse import one_hot
from rlclt.base.types import Floats, Ints
from rlclt.chains.long_run import long_run
from rlclt.paper.martingales import rewards_by_transition
from rlclt.problems.choices import CheckpointsLike, StartLike
from rlclt.problems.plan import as_checkpoints, start_distribution
from rlclt.sources.chain import Chain

MAX_LATTICE_WORK = 2e10
_MOST_LEVELS = 1_000
_NEGLIGIBLE = 1e-25


@dataclass(frozen=True, eq=False, repr=False)
class LatticeLaw:
    """U_n = Σ (r − r̄)/√n takes `values` with `probabilities`, and tends to N(0, variance)."""

    n: int
    values: Floats
    probabilities: Floats
    variance: float

    def __repr__(self) -> str:
        return f"LatticeLaw(n={self.n:,}, {len(self.values):,} atoms, W₁={self.w1:.6g})"

    @property
    def w1(self) -> float:
        """Each atom is matched with its own slice of the normal law's quantiles."""
        if self.variance == 0:
            return float(self.probabilities @ np.abs(self.values))
        sigma = math.sqrt(self.variance)
        shares = np.append(0, np.cumsum(self.probabilities)) / self.probabilities.sum()
        edges, z = special.ndtri(shares.clip(0, 1)), self.values / sigma
        crossing = z.clip(edges[:-1], edges[1:])
        density, at_crossing = (
            np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi) for x in (edges, crossing)
        )
        balance = 2 * special.ndtr(crossing) - shares[:-1] - shares[1:]
        return sigma * float((z * balance + 2 * at_crossing - density[:-1] - density[1:]).sum())


def lattice_laws(
    chain: Chain,
    checkpoints: CheckpointsLike,
    rewards: ArrayLike | None = None,
    *,
    start: StartLike | None = None,
    most_work: float = MAX_LATTICE_WORK,
) -> list[LatticeLaw]:
    """The exact law of a scalar reward's sum, by dynamic programming over the state and the sum.

    Args:
        chain: The chain.
        checkpoints: The n at which to look.
        rewards: By state or by transition, on a lattice. By default, the chain's own.
        start: The first state, a distribution, or "stationary".
        most_work: Longer jobs are refused. The default is about a minute.

    Returns:
        The law at each checkpoint, with its exact `w1` from the limit.

    >>> coin = Chain.from_matrix([[0.5, 0.5], [0.5, 0.5]], rewards=[0, 1])
    >>> lattice_laws(coin, [2])[0].probabilities
    array([0.25, 0.5 , 0.25])
    """
    g, points = rewards_by_transition(chain, rewards), as_checkpoints(checkpoints)
    if g.shape[1] != 1:
        raise RlcltError("The exact law is for a scalar reward. Give one column.")
    levels, spacing = _on_lattice(g[:, 0])
    found, last = long_run(chain, g), int(points[-1])
    variance, drift = float(found.covariance[0, 0]), float(g.min() - found.mean[0])
    arrivals = sparse.csr_array(chain.successors() * chain.transitions.probability[:, None])
    moves = {
        int(level): sparse.csr_array(
            arrivals[levels == level].T
            @ one_hot(chain.transitions.state[levels == level], len(chain))
        )
        for level in np.unique(levels)
    }
    width = 25 * math.sqrt(variance * last) / spacing + levels.max() + 1
    if last * ((arrivals.nnz + len(moves) * len(chain)) * width + 2e4 * len(moves)) > most_work:
        raise TooLargeError(
            f"The exact law at n = {last:,} takes too long here. Ask for a smaller n."
        )
    mass, lowest = start_distribution(chain, start)[:, None], 0
    laws: list[LatticeLaw] = []
    for n in range(1, last + 1):
        moved = np.zeros((len(chain), mass.shape[1] + levels.max()))
        for level, move in moves.items():
            moved[:, level : level + mass.shape[1]] += move @ mass
        kept = np.flatnonzero(moved.sum(axis=0) > _NEGLIGIBLE)
        mass, lowest = moved[:, kept[0] : kept[-1] + 1], lowest + kept[0]
        if n == points[len(laws)]:
            sums = n * drift + spacing * (lowest + np.arange(mass.shape[1]))
            laws.append(LatticeLaw(n, sums / math.sqrt(n), mass.sum(axis=0), variance))
    return laws


def _on_lattice(rewards: Floats) -> tuple[Ints, float]:
    """Whole numbers k and a spacing, with rewards = their least + spacing·k."""
    span = float(np.ptp(rewards)) or 1.0
    shares = (rewards - rewards.min()) / span
    distinct = np.unique(shares)[: _MOST_LEVELS + 2]
    parts = math.lcm(
        *(Fraction(share).limit_denominator(_MOST_LEVELS).denominator for share in distinct)
    )
    if parts > _MOST_LEVELS or np.abs(shares * parts - np.round(shares * parts)).max() > 1e-9:
        raise RlcltError(
            f"The rewards do not lie on a lattice of at most {_MOST_LEVELS:,} equal steps. Round "
            "them, or measure the distance by simulation."
        )
    return np.round(shares * parts).astype(np.int64), span / parts
