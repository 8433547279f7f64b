"""A chain as an algorithm sees it: by observation, with one row of features for each."""

from dataclasses import dataclass

from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.chains.transitions import Transitions
from rlclt.sources.chain import Chain


@dataclass(frozen=True, eq=False)
class Observed:
    """Row for row the chain's transitions, with states as indices into `labels`."""

    transitions: Transitions
    """The probabilities are given the observation."""
    truncated: Bools | None
    """Which transitions a time limit cuts off."""
    kept: Ints
    """The index of each row of features among the model's observations."""
    labels: Array
    shares: Floats
    """π over the observations."""

    @classmethod
    def of(cls, chain: Chain) -> "Observed":
        return cls(chain.transitions, None, chain.kept, chain.states, chain.stationary)
