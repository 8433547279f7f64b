"""Step sizes that depend on the data. They run in NumPy, batched over replicates."""

from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Kesten:
    """Each coordinate steps by scale·(1 + K/offset)^−delta, where K counts its changes of sign.

    The steps stay large while θ is still travelling, and fall once it only jitters. By default
    `scale` is 0.5/max‖φ‖². Kesten (1958) has delta = 1, for which averaging does not reach Γ.

    >>> rule = Kesten(delta=1, scale=1, offset=1)
    >>> state = rule.start(1, 1)
    >>> [rule.steps(state, k, np.array([[x]])).item() for k, x in enumerate([2.0, 1.0, 0.0, -3.0])]
    [1.0, 1.0, 1.0, 0.5]
    """

    delta: float = 0.8
    scale: float | None = None
    offset: float = 10.0

    def __post_init__(self) -> None:
        if not (self.delta > 0 and self.offset > 0 and (self.scale is None or self.scale > 0)):
            raise rlclt.RlcltError("kesten's delta, scale and offset must be above 0.")

    @property
    def decay(self) -> float:
        """Near θ* a fixed share of the steps change sign, so K grows as k does."""
        return self.delta

    def bind(self, facts: rlclt.Facts) -> "Kesten":
        return replace(self, scale=self.scale or float(f"{0.5 / facts.max_gain:.6g}"))

    def start(self, replicates: int, dimension: int) -> Floats:
        """The last direction that was not zero, K, and the step, for each coordinate."""
        if self.scale is None:
            raise rlclt.RlcltError("Without a problem to scale to, kesten needs its scale.")
        state = np.zeros((3, replicates, dimension))
        state[2] = self.scale
        return state

    def steps(self, state: Floats, k: int, direction: Floats) -> Floats:
        last, changes, steps = state
        turned = np.flatnonzero(last * direction < 0)
        np.copyto(last, direction, where=direction != 0)
        changes.flat[turned] += 1
        steps.flat[turned] = self.scale * (1 + changes.flat[turned] / self.offset) ** -self.delta
        return np.asarray(steps)


@dataclass(frozen=True)
class RMSProp:
    """Each coordinate steps by scale/(damping + the root of its recent mean squared direction).

    The mean forgets at the rate 1 − `beta`. With `delta`, scale falls as (1 + k/offset)^−delta.
    A step depends on the direction that it multiplies, which moves the point that θ settles at, so
    no decay is declared. Tieleman and Hinton (2012).

    >>> rule = RMSProp(scale=1, beta=0.75, damping=1)
    >>> rule.steps(rule.start(1, 1), 0, np.array([[2.0]]))
    array([[0.5]])
    """

    scale: float = 0.01
    beta: float = 0.99
    damping: float = 1e-8
    delta: float = 0.0
    offset: float = 1000.0

    def __post_init__(self) -> None:
        _require_ranges("rmsprop", self, self.beta)

    def start(self, replicates: int, dimension: int) -> Floats:
        return np.zeros((replicates, dimension))

    def steps(self, state: Floats, k: int, direction: Floats) -> Floats:
        state += (1 - self.beta) * (direction**2 - state)
        return np.asarray(_scale_at(self, k) / (np.sqrt(state) + self.damping))


@dataclass(frozen=True)
class Adam:
    """RMSProp along the recent mean direction, with both means corrected for their start at 0.

    With `delta`, scale falls as (1 + k/offset)^−delta. Kingma and Ba (2015), Algorithm 1.

    >>> rule, direction = Adam(scale=0.1), np.array([[4.0]])
    >>> state = rule.start(1, 1)
    >>> (rule.steps(state, 0, direction) * rule.momentum(state, 0, direction)).round(6)
    array([[0.1]])
    """

    scale: float = 0.01
    beta1: float = 0.9
    beta2: float = 0.999
    damping: float = 1e-8
    delta: float = 0.0
    offset: float = 1000.0

    def __post_init__(self) -> None:
        _require_ranges("adam", self, self.beta1, self.beta2)

    def start(self, replicates: int, dimension: int) -> Floats:
        """The mean direction, and the mean of its square."""
        return np.zeros((2, replicates, dimension))

    def steps(self, state: Floats, k: int, direction: Floats) -> Floats:
        state[1] += (1 - self.beta2) * (direction**2 - state[1])
        size = np.sqrt(state[1] / (1 - self.beta2 ** (k + 1)))
        return np.asarray(_scale_at(self, k) / (size + self.damping))

    def momentum(self, state: Floats, k: int, direction: Floats) -> Floats:
        state[0] += (1 - self.beta1) * (direction - state[0])
        return np.asarray(state[0] / (1 - self.beta1 ** (k + 1)))


def _scale_at(rule: RMSProp | Adam, k: int) -> float:
    return float(rule.scale * (1 + k / rule.offset) ** -rule.delta)


def _require_ranges(name: str, rule: RMSProp | Adam, *betas: float) -> None:
    if not (min(rule.scale, rule.damping, rule.offset) > 0 and rule.delta >= 0):
        raise rlclt.RlcltError(
            f"{name}'s scale, damping and offset must be above 0, and its delta 0 or more."
        )
    if not all(0 <= beta < 1 for beta in betas):
        raise rlclt.RlcltError(f"{name}'s beta must be at least 0 and below 1.")


@rlclt.hookimpl
def rlclt_step_rules() -> dict[str, type]:
    return {"adagrad": AdaGrad, "kesten": Kesten, "rmsprop": RMSProp, "adam": Adam}
