"""A finite, irreducible Markov chain of transitions."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Floats, Ints, Sparse
from rlclt.chains import graph
from rlclt.chains.model import Model
from rlclt.chains.solvers import Solver, solver_for
from rlclt.chains.validation import closed_class


class FiniteChain:
    """The closed class that a model's start reaches. A chain that exists is valid."""

    def __init__(self, model: Model) -> None:
        found = closed_class(model)
        self.model = model
        self.kept = found.kept
        """The index of each state among the model's observations."""
        self.states: Array = model.observations[found.kept]
        self.transitions = found.transitions
        """Sorted by state, with states as indices into `states`."""
        self.start = found.start
        """Where an episode begins, and where the walk goes on after a terminated transition."""
        self.notices = model.origin.notices + found.notices

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} states, {len(self.transitions):,} transitions"
        return f"Chain({self.model.origin.name}: {sizes})"

    def __getstate__(self) -> dict[str, Any]:
        # LU factors cannot be pickled.
        return {key: value for key, value in vars(self).items() if key != "_solver"}

    @property
    def episodic(self) -> bool:
        return bool(self.transitions.terminated.any())

    @functools.cached_property
    def _graph(self) -> Sparse:
        return graph.with_restart_node(self.transitions, len(self), self.start)

    @functools.cached_property
    def _solver(self) -> Solver:
        return solver_for(self._graph)

    @functools.cached_property
    def stationary(self) -> Floats:
        """π over the states."""
        weights = self._solver.stationary[: len(self)]
        return np.asarray(weights / weights.sum())

    @functools.cached_property
    def frequencies(self) -> Floats:
        """π over the transitions."""
        return self.stationary[self.transitions.state] * self.transitions.probability

    @functools.cached_property
    def phases(self) -> Ints:
        """Each state's cyclic class: all zeros for an aperiodic chain."""
        return graph.phases(self._graph, len(self))

    @property
    def period(self) -> int:
        return int(self.phases.max()) + 1

    @functools.cached_property
    def given_state(self) -> Sparse:
        """The (states, transitions) matrix that takes g(e) to E[g | s]."""
        table = self.transitions
        entries = (table.probability, (table.state, np.arange(len(table))))
        return sparse.csr_array(entries, shape=(len(self), len(table)))

    def rows_for(self, count: int, name: str) -> Ints:
        """Each transition's row in a table of `count` rows, by state or by transition."""
        table, observations = self.transitions, len(self.model.observations)
        if count == len(self):
            return table.state
        if count == observations != len(table):
            return self.kept[table.state]
        if count == len(table) != observations:
            return np.arange(len(table))
        raise RlcltError(
            f"{name} have {count} rows. Give one for each of the {len(self)} kept states, or for "
            f"each of the {len(table)} rows of chain.transitions."
        )

    def successors(self) -> Sparse:
        """The (transitions, states) law of the state visited next, a restart included."""
        table, size = self.transitions, len(self)
        entries = (np.ones(len(table)), (np.arange(len(table)), table.next_state % (size + 1)))
        restart = np.zeros((1, size)) if self.start is None else self.start[None]
        landing = sparse.vstack([sparse.eye_array(size), sparse.csr_array(restart)], format="csr")
        return sparse.csr_array(entries, shape=(len(table), size + 1)) @ landing

    def matrix(self) -> Sparse:
        """P between states, restarts included."""
        return self.given_state @ self.successors()

    def poisson(self, by_state: Floats) -> Floats:
        """The h with (I − P) h = f − πᵀf and πᵀh = 0, for f of shape (states, d)."""
        centred = np.zeros((self._graph.shape[0], by_state.shape[1]))
        centred[: len(self)] = by_state - self.stationary @ by_state
        solution = self._solver.poisson(centred)[: len(self)]
        return np.asarray(solution - self.stationary @ solution)
