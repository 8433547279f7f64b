"""Richardson–Romberg extrapolation, which cancels a constant step's bias to first order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base.checks import as_number, as_seed
from rlclt.base.errors import TooLargeError
from rlclt.base.types import Floats, Ints, Seed
from rlclt.exact.forecasting import constant_step_bias
from rlclt.montecarlo.simulation import simulate
from rlclt.problems.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Extrapolation:
    checkpoints: Ints
    estimates: Floats
    """(checkpoints, replicates, d): twice the estimate at half the step, less that at the step."""
    plain: Floats
    """The estimates at the step itself."""
    bias: Floats | None
    """What `estimates` keeps as n → ∞, exactly; None for a problem too large to forecast."""
    plain_bias: Floats | None

    def __repr__(self) -> str:
        if self.bias is None or self.plain_bias is None:
            return f"Extrapolation({self.estimates.shape[1]:,} replicates)"
        before, after = np.linalg.norm(self.plain_bias), np.linalg.norm(self.bias)
        return f"Extrapolation(‖bias‖ from {before:.3g} to {after:.3g})"


def extrapolate(
    problem: Problem,
    step: float,
    checkpoints: Any,
    replicates: int = 2_000,
    seed: Seed = 0,
    **options: Any,
) -> Extrapolation:
    """Run `step` and half of it on the same transitions. `options` are those of `simulate`."""
    steps, key = (as_number(step, "step"), step / 2), as_seed(seed)
    full, half = (
        simulate(
            problem,
            checkpoints,
            replicates,
            key,
            schedule=f"constant:step={float(each)!r}",
            **options,
        )
        for each in steps
    )
    try:
        plain_bias, half_bias = (constant_step_bias(problem, each) for each in steps)
        biases: tuple[Floats | None, Floats | None] = (2 * half_bias - plain_bias, plain_bias)
    except TooLargeError:
        biases = (None, None)
    return Extrapolation(
        full.checkpoints, 2 * half.estimates - full.estimates, full.estimates, *biases
    )
