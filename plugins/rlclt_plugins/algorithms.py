"""Linear recursions for policy evaluation, in the signs θ ← θ − ε (A θ + b).

Below, φ = φ(s), φ' = [not terminated]·φ(s'), δ = reward + γ φ'ᵀθ − φᵀθ, and ρ is the
importance weight of the transition's action.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

import rlclt
from rlclt import Floats, Ints, Recursion, Task, Term
from rlclt_plugins import preconditioners, traces
from rlclt_plugins.average_reward import AverageRewardLSTD, AverageRewardTD

Parts = list[tuple[Ints, Floats]]


def _minus_error(task: Task, scale: float = 1.0) -> tuple[Parts, Floats]:
    """−scale·ρδ, as its weights on θ and its offset."""
    table, rho = task.transitions, scale * task.ratios
    parts = [(table.state, rho), (table.next_state, -task.gamma * rho * ~table.terminated)]
    return parts, -rho * table.reward


@dataclass(frozen=True)
class TD0:
    """θ ← θ + ε δ φ (Sutton, 1988), so A(e) = φ (φ − γφ')ᵀ and b(e) = −reward·φ."""

    def recursion(self, task: Task) -> Recursion:
        return task.one_step()


@dataclass(frozen=True)
class OffPolicyTD0(TD0):
    """θ ← θ + ε ρ δ φ. With features it can be unstable, as on Baird's problem."""

    off_policy: ClassVar[bool] = True


@dataclass(frozen=True)
class GTD2:
    """θ ← θ + ε ρ (φ − γφ') φᵀw, and w ← w + ratio·ε (ρδ − φᵀw) φ (Sutton et al., 2009).

    The parameters are θ followed by w. With `fast`, a schedule, w takes its steps in place of
    ratio·ε; one that scales itself, as auto does, starts `ratio` times as large as ε.
    """

    ratio: float = 1.0
    fast: "str | rlclt.Schedule | None" = None
    off_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.ratio > 0:
            raise rlclt.RlcltError(f"The ratio of step sizes must be above 0, not {self.ratio}.")

    def _along_phi(self, task: Task, w_here: Ints) -> tuple[Parts, Floats]:
        return [(w_here, -task.ratios)], np.zeros(len(w_here))

    def recursion(self, task: Task) -> Recursion:
        table, phi = task.transitions, sparse.csr_array(task.features)
        size, w_here = 2 * phi.shape[0], table.state + phi.shape[0]
        onward = task.gamma * task.ratios * ~table.terminated
        ratio = self.ratio if self.fast is None else 1.0
        error, offset = _minus_error(task, ratio)
        terms = (
            Term.of(table.state, *self._along_phi(task, w_here), size),
            Term.of(np.maximum(table.next_state, 0), [(w_here, onward)], 0.0, size),
            Term.of(w_here, [*error, (w_here, ratio)], offset, size),
        )
        basis = sparse.block_diag([phi, phi], format="csr")
        readout = sparse.hstack([phi, sparse.csr_array(phi.shape)], format="csr")
        both = Recursion(basis, terms, readout, 2 * max(self.ratio, 1) * task.one_step().gain)
        if self.fast is None:
            return both
        return rlclt.TwoScaleRecursion.of(both, phi.shape[1], self.fast, head_start=self.ratio)


@dataclass(frozen=True)
class TDC(GTD2):
    """θ ← θ + ε ρ (δφ − γφ' φᵀw), with w as in GTD2 (Sutton et al., 2009)."""

    ratio: float = 10.0

    def _along_phi(self, task: Task, w_here: Ints) -> tuple[Parts, Floats]:
        return _minus_error(task)


@rlclt.hookimpl
def rlclt_algorithms() -> dict[str, type]:
    return {
        "td0": TD0,
        "off-policy-td0": OffPolicyTD0,
        "td-lambda": traces.TDLambda,
        "off-policy-td-lambda": traces.OffPolicyTDLambda,
        "n-step": traces.NStep,
        "emphatic-td": traces.EmphaticTD,
        "average-reward-td": AverageRewardTD,
        "average-reward-lstd": AverageRewardLSTD,
        "gtd2": GTD2,
        "tdc": TDC,
        "lstd": traces.LSTD,
        "zap": traces.Zap,
    }


@rlclt.hookimpl
def rlclt_preconditioners() -> dict[str, type]:
    return {
        "newton": preconditioners.Newton,
        "natural": preconditioners.Natural,
        "jacobi": preconditioners.Jacobi,
    }
