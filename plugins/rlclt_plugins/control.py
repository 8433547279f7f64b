"""Tabular action values, learnt while the chain's policy stays fixed.

θ is Q over the pairs that the policy tries, by state and then by action. Below, the next state's
value counts as 0 after a termination.
"""

from dataclasses import dataclass
from typing import ClassVar

import rlclt
from rlclt import Recursion, Task


@dataclass(frozen=True)
class QLearning:
    """Q(s, a) ← Q(s, a) + ε (r + γ max Q(s′, ·) − Q(s, a)) (Watkins, 1989)."""

    synchronous: ClassVar[bool] = True

    def recursion(self, task: Task) -> Recursion:
        return rlclt.QLearning.of(task)


@dataclass(frozen=True)
class DoubleQ:
    """A coin picks one of two tables, which picks the next action; the other one values it.

    Van Hasselt (2010). θ is the mean of the two tables.
    """

    synchronous: ClassVar[bool] = True

    def recursion(self, task: Task) -> Recursion:
        return rlclt.DoubleQLearning.of(task)


@dataclass(frozen=True)
class ZapQ:
    """Q-learning times Â⁻¹, where Â follows A(e) with steps k^−rho (Devraj and Meyn, 2017).

    By default it takes steps 1/k and no average, since its last iterate then has the covariance Γ.
    """

    rho: float = 0.85
    synchronous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0.5 < self.rho < 1:
            raise rlclt.RlcltError(f"zap-q's rho must lie between 0.5 and 1, not {self.rho}.")

    def recursion(self, task: Task) -> Recursion:
        return rlclt.ZapQLearning.of(task, rho=self.rho)


@dataclass(frozen=True)
class ExpectedSarsa:
    """Q(s, a) ← Q(s, a) + ε (r + γ Σ target(a′ | s′) Q(s′, a′) − Q(s, a)).

    Van Seijen et al. (2009). Without a target it evaluates the policy that it follows.
    """

    off_policy: ClassVar[bool] = True
    synchronous: ClassVar[bool] = True

    def recursion(self, task: Task) -> Recursion:
        return rlclt.ExpectedSarsa.of(task)


@rlclt.hookimpl
def rlclt_algorithms() -> dict[str, type]:
    return {
        "q-learning": QLearning,
        "double-q": DoubleQ,
        "zap-q": ZapQ,
        "expected-sarsa": ExpectedSarsa,
    }
