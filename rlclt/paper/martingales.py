"""The martingale behind the sum of a reward along a finite chain (Srikant, section 3.1)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.sparse import one_hot
from rlclt.base.types import Floats, Ints
from rlclt.chains.long_run import long_run
from rlclt.paper.stein import MartingaleMoments
from rlclt.problems.choices import StartLike
from rlclt.problems.plan import start_distribution
from rlclt.sources.chain import Chain

_MOST_EARLY_ENTRIES = 2**22
_MOST_EARLY_STEPS = 20_000


def rewards_by_transition(chain: Chain, rewards: ArrayLike | None = None) -> Floats:
    """(transitions, d), from a reward by state or by transition; None is the chain's own."""
    if not isinstance(chain, Chain):
        raise RlcltError("This needs a Chain. Make one with Chain.from_matrix or Chain.from_env.")
    if rewards is None:
        return np.array(chain.transitions.reward)[:, None]
    table = as_floats(rewards, "rewards")
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not table.size:
        raise RlcltError(f"rewards must be (X,) or (X, d), not of shape {table.shape}.")
    limits.require_within(table.shape[1], limits.MAX_FEATURES, "rewards", "Use fewer.")
    return table[chain.rows_for(len(table), "The rewards")]


@dataclass(frozen=True, eq=False, repr=False)
class ChainMartingale:
    """Σ (r − r̄) = Σ m_k + V(X_0) − V(X_n). There is one row of `differences` for each move."""

    chain: Chain
    mean: Floats
    poisson: Floats
    """V, with r̄ = E[r | s] + PV − V and πᵀV = 0."""
    covariance: Floats
    """Σ∞."""
    state: Ints
    next_state: Ints
    probability: Floats
    differences: Floats

    def __repr__(self) -> str:
        return f"ChainMartingale(d={len(self.mean)}, trace Σ∞={np.trace(self.covariance):.6g})"

    @property
    def boundary(self) -> float:
        """2·max‖V‖: U_n and the martingale's W_n are within this over √n."""
        return 2 * float(np.linalg.norm(self.poisson, axis=1).max())

    def moments(self, start: StartLike | None = None) -> MartingaleMoments:
        """What Theorem 1 needs, for each k until the start is forgotten."""
        size = len(self.chain)
        values, vectors = np.linalg.eigh(self.covariance)
        spread = values > 1e-10 * values[-1]
        white = self.differences @ (vectors[:, spread] / np.sqrt(values[spread]))
        rank = white.shape[1]
        limits.require_memory(
            len(white) * rank**2, "The conditional covariances", "Use fewer rewards."
        )
        given = sparse.csr_array(one_hot(self.state, size).T * self.probability)
        squares = (white[:, :, None] * white[:, None, :]).reshape(len(white), -1)
        gaps = given @ squares - np.eye(rank).ravel()
        laws, left = self._laws(start, size + rank**2)

        def nuclear(flat: Floats) -> Floats:
            return np.asarray(
                np.abs(np.linalg.eigvalsh(flat.reshape(len(flat), rank, rank))).sum(axis=1)
            )

        def expected(by_state: Floats) -> Floats:
            later = self.chain.stationary @ by_state + left * np.ptp(by_state)
            return np.append(laws @ by_state, later)

        lengths, sizes = np.linalg.norm(white, axis=1), nuclear(gaps)
        return MartingaleMoments(
            self.covariance,
            lambda power: expected(given @ lengths**power),
            expected(sizes),
            np.append(nuclear(laws @ gaps), 2 * left * sizes.max()),
        )

    def _laws(self, start: StartLike | None, width: int) -> tuple[Floats, float]:
        """The laws of X_0, X_1, …, and a bound on every later one's total variation from π."""
        laws, matrix = [start_distribution(self.chain, start)], self.chain.matrix()
        most = min(max(_MOST_EARLY_ENTRIES // width, 1), _MOST_EARLY_STEPS)
        while (left := np.abs(laws[-1] - self.chain.stationary).sum() / 2) > 1e-13 and len(
            laws
        ) < most:
            laws.append(laws[-1] @ matrix)
        return np.array(laws), float(left)


def chain_martingale(chain: Chain, rewards: ArrayLike | None = None) -> ChainMartingale:
    """Poisson's solution, Σ∞ and the martingale differences of any vector reward.

    Args:
        chain: The chain.
        rewards: Numbers or vectors, by state or by transition. By default, the chain's own.

    Returns:
        The martingale of Srikant's section 3.1, whose `moments` feed `martingale_bound`.

    >>> chain = Chain.from_matrix([[0.75, 0.25], [0.25, 0.75]], rewards=[1, -1])
    >>> chain_martingale(chain).differences.ravel().round(9)
    array([ 1., -3.,  3., -1.])
    """
    g = rewards_by_transition(chain, rewards)
    found, moves = long_run(chain, g), sparse.coo_array(chain.successors())
    rows, following = moves.coords
    limits.require_memory(len(rows) * g.shape[1], "The differences", "Use fewer rewards.")
    state = chain.transitions.state[rows]
    probability = chain.transitions.probability[rows] * moves.data
    differences = g[rows] - found.mean + found.poisson[following] - found.poisson[state]
    return ChainMartingale(
        chain,
        found.mean,
        found.poisson,
        found.covariance,
        state,
        following,
        probability,
        differences,
    )
