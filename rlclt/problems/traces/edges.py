"""The chain as a graph along which a trace is carried, and sums of vectors over its edges."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.linalg import dense
from rlclt.base.sparse import one_hot
from rlclt.base.types import Floats, Ints, Matrix, Sparse
from rlclt.chains.chain import FiniteChain
from rlclt.chains.resolvent import Resolvent

_BLOCK_ENTRIES = 2**21


class Edges:
    """The transitions, and then the draws of a first state, which leave one extra node.

    A terminated transition leads to that node. Its edges take no time and leave a trace as it is.
    """

    def __init__(self, chain: FiniteChain) -> None:
        self.chain, table, restart = chain, chain.transitions, len(chain)
        self._start = chain.start if chain.episodic and chain.start is not None else np.zeros(0)
        firsts = np.flatnonzero(self._start)
        self.nodes = restart + 1
        self.source = np.append(table.state, np.full(len(firsts), restart))
        self.following = np.append(np.where(table.terminated, restart, table.next_state), firsts)
        self.chance = np.append(table.probability, self._start[firsts])
        self.mass = np.append(chain.stationary, chain.frequencies[table.terminated].sum())
        """How often each node is passed, for each step."""

    def __len__(self) -> int:
        return len(self.source)

    def padded(self, by_transition: Floats, fill: float = 0.0) -> Floats:
        """A value for every edge, with `fill` on the draws of a first state."""
        return np.append(by_transition, np.full(len(self) - len(by_transition), fill))

    def given(self, factor: Floats | float = 1.0) -> Sparse:
        """The (nodes, edges) matrix that takes x(e) to E[factor·x | the edge's source]."""
        return self._gathering(self.source, factor)

    def into(self, factor: Floats) -> Sparse:
        """As `given`, but summed at the node that the edge leads to."""
        return self._gathering(self.following, factor)

    def _gathering(self, node: Ints, factor: Floats | float) -> Sparse:
        entries = (self.chance * factor, (node, np.arange(len(self))))
        return sparse.csr_array(entries, shape=(self.nodes, len(self)))

    def carrying(self, factor: Floats) -> Resolvent:
        """Sums along paths, where each edge multiplies by its `factor`."""
        entries = (self.chance * factor, (self.source, self.following))
        matrix = sparse.csr_array(entries, shape=(self.nodes, self.nodes))
        matrix.eliminate_zeros()
        return Resolvent(matrix)

    def rows(self, table: Matrix, index: Ints) -> "Vectors":
        """Row index[e] of `table` on each edge, and zero on the edges past the end of `index`."""
        limits.require_memory(
            self.nodes * table.shape[1], "The trace's mean in each state", "Use fewer features."
        )
        picks = one_hot(index, table.shape[0])
        picks.resize((len(self), table.shape[0]))
        return Vectors(((picks, table),))

    def centred(self, noise: "Vectors") -> tuple["Vectors", Floats]:
        """noise(e) + h(next) − h(s), which has mean zero given s, and Poisson's solution h."""
        h = self.chain.poisson(noise.summed(self.given())[:-1])
        after_end = self._start @ h if len(self._start) else np.zeros(h.shape[1])
        every = np.vstack([h, after_end])
        moves = one_hot(self.following, self.nodes) - one_hot(self.source, self.nodes)
        return noise + Vectors(((moves, every),)), h

    @functools.cached_property
    def frequency(self) -> Floats:
        return np.asarray(self.chance * self.mass[self.source])

    def shares_of(self, visits: Floats) -> Floats:
        """Each edge's weight in the error of a model that was estimated from `visits` a state."""
        by_state = self.chain.stationary / visits
        table = self.chain.transitions
        ending = (self.chain.frequencies * by_state[table.state])[table.terminated].sum()
        return np.asarray(self.chance * np.append(self.mass[:-1] * by_state, ending)[self.source])

    def per_visit(self, totals: Floats) -> Floats:
        """From E[x; node] to E[x | node]."""
        return np.asarray((totals.T / np.where(self.mass > 0, self.mass, 1)).T)


@dataclass(frozen=True, eq=False)
class Vectors:
    """A vector on each edge, as Σ coefficients @ table, which is never built whole."""

    parts: tuple[tuple[Sparse, Matrix], ...]

    def __add__(self, other: "Vectors") -> "Vectors":
        return Vectors(self.parts + other.parts)

    def times(self, factor: Floats) -> "Vectors":
        scaling = sparse.diags_array(factor, format="csr")
        return Vectors(tuple((scaling @ picks, table) for picks, table in self.parts))

    def summed(self, gathering: Sparse) -> Floats:
        """`gathering`, which has a column for each edge, times the vectors."""
        return np.asarray(sum(dense((gathering @ picks) @ table) for picks, table in self.parts))

    def products(self, other: "Vectors", weights: Floats) -> Floats:
        """Σ_e weights[e]·self(e)·other(e)ᵀ."""
        dimension = self.parts[0][1].shape[1]
        total, size = np.zeros((dimension, dimension)), max(1, _BLOCK_ENTRIES // dimension)
        for first in range(0, len(weights), size):
            block = slice(first, first + size)
            left = self._block(block)
            total += (weights[block, None] * left).T @ (
                left if other is self else other._block(block)
            )
        return total

    def _block(self, block: slice) -> Floats:
        return np.asarray(sum(dense(picks[block] @ table) for picks, table in self.parts))


def both_ways(product: Floats) -> Floats:
    """x yᵀ + y xᵀ, from x yᵀ."""
    return product + product.T
