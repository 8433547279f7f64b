"""Step sizes that depend on the data. They run in NumPy, batched over replicates."""

from dataclasses import dataclass

import numpy as np

import rlclt
from rlclt import Floats


@dataclass(frozen=True)
class AdaGrad:
    """Each coordinate steps by scale/√(damping + the sum of its squared directions so far).

    Duchi, Hazan and Singer (2011).

    >>> rule = AdaGrad(scale=1, damping=9)
    >>> rule.steps(rule.start(1, 1), 0, np.array([[4.0]]))
    array([[0.2]])
    """

    scale: float = 0.5
    damping: float = 1.0

    def __post_init__(self) -> None:
        if not (self.scale > 0 and self.damping > 0):
            raise rlclt.RlcltError("adagrad's scale and damping must be above 0.")

    def start(self, replicates: int, dimension: int) -> Floats:
        return np.full((replicates, dimension), float(self.damping))

    def steps(self, state: Floats, k: int, direction: Floats) -> Floats:
        state += direction**2
        return self.scale / np.sqrt(state)


@rlclt.hookimpl
def rlclt_step_rules() -> dict[str, type]:
    return {"adagrad": AdaGrad}
