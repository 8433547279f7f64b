"""Steps that a rule works out from the directions that it has seen."""

import numpy as np

from rlclt.base.types import Floats
from rlclt.problems.steps.base import Clock, Request, Stepper, Steps


class RuleSteps(Steps):
    """The steps of a `StepRule`: one for each replicate, or for each of its parameters.

    They multiply the direction itself, or what the rule's `momentum` makes of it.
    """

    @classmethod
    def claims(cls, request: Request) -> bool:
        return request.clock is Clock.STEPS and hasattr(request.plugin.instance, "steps")

    def stepper(self, replicates: int, dimension: int) -> Stepper:
        rule = self.plugin
        memory = rule.call("start", replicates, dimension)
        has_momentum = callable(getattr(rule.instance, "momentum", None))

        def step(k: int, direction: Floats) -> Floats:
            with rule.blamed():
                steps = np.asarray(rule.instance.steps(memory, k, direction), np.float64)
            if steps.shape not in (direction.shape, (len(direction), 1)):
                raise rule.fault(f"returned steps of shape {steps.shape} for {direction.shape}")
            # A replicate that has diverged may have NaN steps.
            if not steps.min() >= 0 and (~(steps >= 0) & (np.abs(direction) < 1e100)).any():
                raise rule.fault(f"returned a step that is negative or NaN at k = {k}")
            if has_momentum:
                along = np.asarray(rule.call("momentum", memory, k, direction), np.float64)
                if along.shape != direction.shape:
                    raise rule.fault(
                        f"returned momentum of shape {along.shape}, not (replicates, d)"
                    )
                direction = along
            return self.times * steps * direction

        return step
