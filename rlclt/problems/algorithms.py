"""What an algorithm plugin is given, and what it returns."""

from dataclasses import dataclass
from typing import Protocol

from rlclt.base.types import Floats, Matrix
from rlclt.chains.transitions import Transitions
from rlclt.problems.recursion import Recursion


@dataclass(frozen=True, eq=False)
class Task:
    """A policy to evaluate from transitions, with one row of `features` a state."""

    transitions: Transitions
    features: Matrix
    gamma: float
    ratios: Floats
    """Each transition's importance weight, target over behaviour: all ones on-policy."""


class Algorithm(Protocol):
    """A linear recursion. One that sets `off_policy = True` gets the target policy's ratios.

    Parameters beyond the features' own, such as GTD2's second vector, come after them.
    """

    def recursion(self, task: Task) -> Recursion: ...
