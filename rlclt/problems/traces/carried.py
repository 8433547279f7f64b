"""What traces and n-step returns share: one error a transition, credited to earlier features."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.linalg import dense
from rlclt.base.types import Floats, Matrix
from rlclt.chains.chain import FiniteChain
from rlclt.problems.recursion import Recursion
from rlclt.problems.traces.edges import Edges, Vectors


@dataclass(frozen=True, eq=False)
class Carried(Recursion, ABC):
    """One term, whose u(e) is also credited with the residuals of later transitions."""

    decay: Floats
    """What the credit is multiplied by after each transition."""
    increment: Floats
    """What u(e) is multiplied by."""

    plain: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.terms) != 1:
            raise RlcltError(f"A trace needs a recursion of one term, not {len(self.terms)}.")
        if (self.decay < 0).any():
            raise RlcltError("A trace's decay must not be negative.")

    @classmethod
    def _from(cls, one_step: Recursion, decay: ArrayLike, increment: Matrix, **more: Any) -> Self:
        fields, count = one_step.shared_fields(), len(one_step)
        if np.ndim(increment) == 2:
            fields |= _along_vectors(one_step, increment)
            increment = 1.0
        decay = by_transition(decay, count, "decay")
        return cls(
            **fields, decay=decay, increment=by_transition(increment, count, "increment"), **more
        )

    def a(self, rows: Any = slice(None)) -> Floats:
        raise _depends_on_the_past()

    def b(self, rows: Any = slice(None)) -> Floats:
        raise _depends_on_the_past()

    def placed_on(self, chain: FiniteChain, iid: bool) -> Recursion:
        if iid:
            raise RlcltError(
                "A trace or an n-step return follows a trajectory, and independent draws have "
                "none. Use markov sampling, or a one-step algorithm such as td0."
            )
        return self._scaled_to(Edges(chain))

    @abstractmethod
    def _scaled_to(self, edges: Edges) -> Recursion:
        """With a gain that allows for the size of what is carried."""

    def _features(self, edges: Edges) -> Vectors:
        return edges.rows(self.basis, self.terms[0].direction)

    def _residuals(self, edges: Edges, theta: Floats) -> Floats:
        return edges.padded(self.at(theta).residuals()[0])

    def _mean_with(self, edges: Edges, added: Floats, carried: Floats) -> tuple[Floats, Floats]:
        """Ā and b̄, from E[increment; source] on each edge and E[what is carried in; node]."""
        count, term = len(self), self.terms[0]
        a_bar, b_bar = self.mean((edges.chance * added)[:count])
        given = edges.given()[:, :count]
        a_bar += carried.T @ dense((given @ term.weights) @ self.basis)
        return a_bar, b_bar + carried.T @ (given @ term.offset)

    def _squares(self, weights: Floats) -> Floats:
        """Σ_e weights[e]·u(e) u(e)ᵀ."""
        direction, size = self.terms[0].direction, self.basis.shape[0]
        totals = np.bincount(direction, weights[: len(self)], size)
        return dense(self.basis.T @ (sparse.diags_array(totals) @ self.basis))


def by_transition(values: ArrayLike, count: int, name: str) -> Floats:
    array = as_floats(values, f"A trace's {name}")
    if array.shape not in ((), (count,)):
        raise RlcltError(
            f"A trace's {name} has shape {array.shape}. Give one number, or one for each of the "
            f"{count} transitions."
        )
    return np.full(count, array)


def _along_vectors(one_step: Recursion, vectors: Matrix) -> dict[str, Any]:
    """The basis and term of `one_step`, with u(e) replaced by row e of `vectors`."""
    shape, size = (len(one_step), one_step.dimension), one_step.basis.shape[0]
    vectors = sparse.csr_array(vectors, dtype=np.float64)
    if vectors.shape != shape or not np.isfinite(vectors.data).all():
        raise RlcltError(f"A trace's increments must be finite, and as vectors of shape {shape}.")
    term = one_step.terms[0]
    weights = sparse.csr_array(term.weights, copy=True)
    weights.resize((len(one_step), size + len(one_step)))
    moved = dataclasses.replace(term, direction=size + np.arange(len(one_step)), weights=weights)
    basis = sparse.vstack([sparse.csr_array(one_step.basis), vectors], format="csr")
    largest = [(rows * rows).sum(axis=1).max() for rows in (vectors, one_step.basis)]
    gain = one_step.gain * float(np.sqrt(largest[0] / largest[1]))
    return {"basis": basis, "terms": (moved, *one_step.terms[1:]), "gain": gain}


def _depends_on_the_past() -> RlcltError:
    return RlcltError(
        "With a trace, A and b depend on the whole episode so far, not on one transition. Their "
        "means are limit(problem).a_bar and .b_bar."
    )
