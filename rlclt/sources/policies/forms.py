"""The forms in which a policy may be given."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from rlclt.sources.policies.policy_tables import EpsilonGreedy, Softmax


class Agent(Protocol):
    """An object with a `predict`, as Stable-Baselines3's models have."""

    def predict(self, observation: Any, /) -> Any: ...


PolicyLike: TypeAlias = (
    str
    | Path
    | ArrayLike
    | Mapping[Any, Any]
    | EpsilonGreedy
    | Softmax
    | Agent
    | Callable[[Any], Any]
)
"""A spec such as "epsilon-greedy:epsilon=0.1", a file, a table by state, or code."""
