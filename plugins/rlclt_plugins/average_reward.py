"""TD for tasks that never end, where what counts is the reward a step."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

import rlclt
from rlclt import Quantities, Recursion, Task, Term


@dataclass(frozen=True)
class AverageRewardTD:
    """r̄ ← r̄ + eta·ε δ and v ← v + ε δ φ, with δ = reward − r̄ + φ'ᵀv − φᵀv (Wan et al., 2021).

    θ is r̄ and then v. Differential values are known only up to a constant, so they are read out
    relative to the commonest state.
    """

    eta: float = 1.0
    discounted: ClassVar[bool] = False
    takes_target: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.eta > 0:
            raise rlclt.RlcltError(f"eta must be above 0, not {self.eta}.")

    def recursion(self, task: Task) -> Recursion:
        table, phi, rho = task.transitions, sparse.csr_array(task.features), task.ratios
        if table.terminated.any():
            raise rlclt.RlcltError(
                "The average reward is for tasks that never end, and this one has episodes. Use "
                "td0 with gamma = 1 for an episode's return."
            )
        # Each state's row is (eta, φ), and a last row picks out r̄.
        size, first = phi.shape[0], sparse.eye_array(1, phi.shape[1] + 1)
        basis = sparse.vstack([sparse.hstack([np.full((size, 1), self.eta), phi]), first], "csr")
        parts = [(table.state, rho), (table.next_state, -rho), (np.full(len(rho), size), rho)]
        term = Term.of(table.state, parts, -rho * table.reward, size + 1)
        shares = task.shares
        anchor = int(np.argmax(shares.round(12)))
        relative = basis[:size] - basis[np.full(size, anchor)]
        names = [f"state {label} − state {task.labels[anchor]}" for label in task.labels.tolist()]
        quantities = Quantities(
            np.array(["average reward", *names]),
            shares=np.append(1, shares),  # every step informs r̄
            truth=functools.partial(rlclt.differential_values, table, rho, anchor),
        )
        gain = float((phi * phi).sum(axis=1).max() + self.eta) * float(rho.max())
        readout = sparse.vstack([first, relative], "csr")
        return Recursion(basis, (term,), readout, gain, quantities=quantities, conserved=1)


@dataclass(frozen=True)
class AverageRewardLSTD:
    """The θ at which `AverageRewardTD`'s updates so far sum to zero. It has the same limit."""

    discounted: ClassVar[bool] = False
    takes_target: ClassVar[bool] = True

    def recursion(self, task: Task) -> Recursion:
        return rlclt.LeastSquares.of(AverageRewardTD().recursion(task))
