"""Steps that a schedule fixes in advance."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rlclt.base.errors import RlcltError
from rlclt.base.types import Floats
from rlclt.problems.steps.base import Clock, Request, Stepper, Steps
from rlclt.problems.steps.trends import Trend, trend_of


class Scheduled(Steps):
    """What the kinds that read ε_k from a `Schedule` share."""

    @classmethod
    def claims(cls, request: Request) -> bool:
        return request.clock is cls.clock and hasattr(request.plugin.instance, "step_sizes")

    def sizes(self, k: ArrayLike) -> Floats:
        return self.times * self.plugin.nonnegative("step_sizes", np.asarray(k, dtype=np.float64))

    def samples(self, k: Floats) -> Floats:
        return self.sizes(k)

    def trend(self, horizon: int) -> Trend:
        return trend_of(self.sizes, horizon, self.plugin.declared("decay"))


class ScalarSteps(Scheduled):
    """One ε_k for every parameter of every replicate."""

    @property
    def data_dependent(self) -> bool:
        return False

    def stepper(self, replicates: int, dimension: int) -> Stepper:
        return lambda k, direction: self.sizes([k])[0] * direction


class VisitSteps(Scheduled):
    """A state's update takes the step ε_N, where N counts the earlier visits to that state."""

    clock: ClassVar[Clock] = Clock.VISITS

    def stepper(self, replicates: int, dimension: int) -> Stepper:
        raise RlcltError("This algorithm has no count of visits. Leave out clock=visits.")
