"""What an algorithm plugin is given, and what it returns."""

from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from rlclt.base.types import Bools, Floats, Matrix
from rlclt.chains.transitions import Transitions
from rlclt.problems.recursion import Recursion
from rlclt.sources.chain import Chain


@dataclass(frozen=True, eq=False)
class Task:
    """A policy to evaluate from transitions, whose states index the rows of `features`."""

    transitions: Transitions
    features: Matrix
    gamma: float
    """1 for an algorithm that does not discount."""
    ratios: Floats
    """Each transition's importance weight, target over behaviour: all ones on-policy."""
    _: KW_ONLY
    truncated: Bools | None = None
    """Which transitions a time limit, or a gap in a log, cuts off. They still bootstrap."""
    target: Floats | None = None
    """The evaluated policy's (states, actions) probabilities, where one was given."""
    sampling: str = "markov"
    chain: Chain | None = None
    """None where the transitions are the rows of a log."""

    @property
    def continues(self) -> Bools:
        """Whether the next transition belongs to the same episode, and so inherits the trace."""
        ended = self.transitions.terminated
        return ~ended if self.truncated is None else ~(ended | self.truncated)


class Algorithm(Protocol):
    """A recursion for a task. Parameters beyond the features' own, as GTD2 has, come after them.

    Optional flags: `off_policy`, to evaluate the `target` or else the benchmark's own;
    `takes_target`, to be off-policy only when a `target` is given; `discounted = False`, to take
    no γ; and `synchronous`, to accept that sampling.
    """

    def recursion(self, task: Task) -> Recursion: ...
