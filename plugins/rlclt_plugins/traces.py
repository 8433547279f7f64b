"""Algorithms that credit a TD error to earlier states too. `algorithms.py` has the notation."""

from dataclasses import dataclass
from typing import ClassVar

import rlclt
from rlclt import Floats, FollowOn, Recursion, Task, TraceRecursion


def _onward(task: Task) -> Floats:
    """γρ, or 0 where the episode ends."""
    return task.gamma * task.ratios * task.continues


@dataclass(frozen=True)
class TDLambda:
    """z ← z + φ, θ ← θ + ε ρ δ z, z ← γλρ z (Sutton, 1988; Precup, Sutton and Singh, 2000).

    The trace accumulates, and is cleared when an episode ends. It is off-policy given a target.
    """

    lam: float = 0.9
    takes_target: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0 <= self.lam <= 1:
            raise rlclt.RlcltError(f"lam must lie between 0 and 1, not {self.lam}.")

    def recursion(self, task: Task) -> Recursion:
        if self.lam == 0:
            return task.one_step()
        return TraceRecursion.of(task.one_step(), decay=self.lam * _onward(task))


@dataclass(frozen=True)
class OffPolicyTDLambda(TDLambda):
    """TD(λ) for the target policy, which defaults to the benchmark's own."""

    off_policy: ClassVar[bool] = True


@dataclass(frozen=True)
class EmphaticTD(OffPolicyTDLambda):
    """TD(λ) with φ weighed by λ + (1 − λ) F, where F ← γρF + 1 (Sutton, Mahmood and White, 2016).

    Its mean is stable off-policy with any features, but its variance is often infinite.
    """

    lam: float = 0.0

    def recursion(self, task: Task) -> Recursion:
        follow_on = FollowOn(decay=_onward(task), interest=1.0, emphasis=1 - self.lam)
        return TraceRecursion.of(task.one_step(), self.lam * _onward(task), follow_on=follow_on)


@dataclass(frozen=True)
class NStep:
    """θ ← θ + ε (G − φᵀθ) φ, with G the n-step return from the state n − 1 steps ago.

    When an episode ends, its last states are updated in turn (Sutton and Barto, §9.4).
    """

    n: int = 4
    takes_target: ClassVar[bool] = True

    def recursion(self, task: Task) -> Recursion:
        if self.n == 1:
            return task.one_step()
        return rlclt.WindowRecursion.of(task.one_step(), _onward(task), self.n)


@dataclass(frozen=True)
class LSTD(TDLambda):
    """The θ at which TD(λ)'s updates so far sum to zero (Bradtke and Barto, 1996; Boyan, 2002).

    It needs no steps and no averaging, and has the limit of averaged TD(λ).
    """

    lam: float = 0.0

    def recursion(self, task: Task) -> Recursion:
        return rlclt.LeastSquares.of(super().recursion(task))


@dataclass(frozen=True)
class Zap(TDLambda):
    """TD(λ) with the gain Â⁻¹/(k + 1), where Â has steps (k + 1)^−rho (Devraj and Meyn, 2017).

    It needs no averaging. With rho = 1 it is LSTD, one transition at a time.
    """

    lam: float = 0.0
    rho: float = 0.85

    def recursion(self, task: Task) -> Recursion:
        return rlclt.MatrixGain.of(super().recursion(task), self.rho)
