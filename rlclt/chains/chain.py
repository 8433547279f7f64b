"""A finite, irreducible Markov chain of transitions."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from rlclt.base.checks import as_seed
from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Floats, Ints, Matrix, Seed, Sparse
from rlclt.chains import graph, matrices
from rlclt.chains.model import Model
from rlclt.chains.solvers import Solver, solver_for
from rlclt.chains.validation import closed_class

if TYPE_CHECKING:
    import gymnasium


class Chain:
    """The closed class that a model's start reaches. A chain that exists is valid.

    >>> chain = Chain.from_matrix([[0.9, 0.1], [0.3, 0.7]], rewards=[1, 0])
    >>> chain.stationary.round(2), chain.period
    (array([0.75, 0.25]), 1)
    """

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

    @classmethod
    def from_env(
        cls,
        env: "gymnasium.Env[Any, Any] | str",
        policy: Any = None,
        *,
        gamma: float | None = None,
        samples: int | None = None,
        bins: int | None = None,
        seed: Seed = 0,
    ) -> "Chain":
        """The chain of an environment under a policy: by default the benchmark's, or uniform.

        It is exact where the environment's `P` can be trusted. Otherwise, or if `samples` is
        given, it is estimated from that many steps (200,000 by default), with each axis of a Box
        cut into `bins`. `gamma` is the discount that `optimal` and its kin plan for.
        """
        from rlclt.chains import environments

        return cls(environments.model_of(env, policy, gamma, samples, bins, as_seed(seed)))

    @classmethod
    def from_file(cls, path: str | Path, *, start: Any = None) -> "Chain":
        """A table of transitions, an .npz with P and rewards, or a chain that `save` wrote.

        `start` is the state that follows a terminated transition, if the table has no starts.
        """
        from rlclt.chains import chain_files

        return cls(chain_files.model_of(path, start))

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write an .npz file that `from_file` and the command line read."""
        from rlclt.chains import saving

        saving.save(self.model, Path(path), overwrite)

    @classmethod
    def from_matrix(cls, P: Matrix, rewards: Any, *, start: Any = None) -> "Chain":
        """P is dense or sparse; rewards are (S,), paid on leaving a state, or (S, S)."""
        return cls(matrices.model_of(P, rewards, start))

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
