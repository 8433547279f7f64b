"""Algorithms that estimate Ā as they go, and so need neither a schedule nor averaging."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats
from rlclt.chains.chain import FiniteChain
from rlclt.chains.long_run import LongRun
from rlclt.problems.recursion import Recursion
from rlclt.problems.traces.accumulating import TraceRecursion


@dataclass(frozen=True, eq=False)
class Solved(Recursion):
    """Another way to the θ* of `inner`, whose last iterate has the limit of `inner` averaged."""

    inner: Recursion

    plain: ClassVar[bool] = False
    own_steps: ClassVar[bool] = True

    @classmethod
    def _around(cls, inner: Recursion, **more: Any) -> Self:
        if len(inner.terms) != 1 or not (inner.plain or isinstance(inner, TraceRecursion)):
            raise RlcltError(f"{cls.__name__} needs one linear term, with or without a trace.")
        return cls(**inner.shared_fields(), inner=inner, **more)

    def a(self, rows: Any = slice(None)) -> Floats:
        return self.inner.a(rows)

    def b(self, rows: Any = slice(None)) -> Floats:
        return self.inner.b(rows)

    def placed_on(self, chain: FiniteChain, iid: bool) -> Recursion:
        inner = self.inner.placed_on(chain, iid)
        return dataclasses.replace(
            self, inner=inner, gain=inner.gain, infinite_variance=inner.infinite_variance
        )

    def mean_on(self, chain: FiniteChain) -> tuple[Floats, Floats]:
        return self.inner.mean_on(chain)

    def noise_on(self, chain: FiniteChain, theta: Floats, iid: bool) -> LongRun:
        return self.inner.noise_on(chain, theta, iid)

    def model_noise(self, chain: FiniteChain, theta: Floats, visits: Floats) -> Floats:
        return self.inner.model_noise(chain, theta, visits)


@dataclass(frozen=True, eq=False)
class LeastSquares(Solved):
    """θ_n solves Σ_{k<n} (A_k θ + b_k) = 0. What the data leaves open stays at θ_0."""

    @classmethod
    def of(cls, inner: Recursion) -> "LeastSquares":
        """The least-squares form of a recursion (Bradtke and Barto, 1996).

        Args:
            inner: A recursion of one term, with or without a trace.

        Returns:
            The recursion, for an algorithm plugin to return.

        >>> import rlclt
        >>> class Mine:
        ...     def recursion(self, task):
        ...         return LeastSquares.of(task.one_step())
        >>> chain = rlclt.Chain.from_matrix([[0.5, 0.5], [0.5, 0.5]], rewards=[1, 0])
        >>> rlclt.limit(rlclt.Problem(chain, 0.5, algorithm=Mine())).values
        array([1.5, 0.5])
        """
        return cls._around(inner)


@dataclass(frozen=True, eq=False)
class MatrixGain(Solved):
    """θ ← θ − Â⁻¹ (A θ + b)/(k + 1), where first Â ← Â + (k + 1)^−rho (A − Â)."""

    rho: float

    @classmethod
    def of(cls, inner: Recursion, rho: float) -> "MatrixGain":
        """The Zap form of a recursion (Devraj and Meyn, 2017).

        Args:
            inner: A recursion of one term, with or without a trace.
            rho: The exponent of Â's steps, above ½ and at most 1.

        Returns:
            The recursion, for an algorithm plugin to return.

        >>> import rlclt
        >>> class Mine:
        ...     def recursion(self, task):
        ...         return MatrixGain.of(task.one_step(), rho=0.85)
        >>> chain = rlclt.Chain.from_matrix([[0.5, 0.5], [0.5, 0.5]], rewards=[1, 0])
        >>> rlclt.limit(rlclt.Problem(chain, 0.5, algorithm=Mine())).values
        array([1.5, 0.5])
        """
        if not 0.5 < rho <= 1:
            raise RlcltError(f"Zap's rho must be above 0.5 and at most 1, not {rho}.")
        return cls._around(inner, rho=rho)
