"""What a source gives before it is checked and cut down to a chain."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlclt.base.checks import as_count, as_distribution
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.chains.transitions import Transitions
from rlclt.tables.cells import label_of


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a chain came from."""

    name: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain values that a result records, such as the policy and the environment's arguments."""
    notices: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """A benchmark's own `gamma`, `features`, `theta0`, `policy`, `target` and `time_limit`."""
    grid: tuple[int, int] | None = None
    """The map's rows and columns, where observation i is cell i in reading order."""
    first_action: int = 0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What an estimated model rests on."""

    visits: Ints
    """How many draws each observation's transitions were estimated from."""
    trajectory: Transitions | None = None
    """The environment's own steps, in order; None where only the policy was sampled."""
    resets: Bools | None = None
    """Whether each step began an episode."""
    markov_p_value: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Transitions between all of a source's observations, reachable or not."""

    transitions: Transitions
    observations: Array
    """A label for each observation: a number, a word or a tuple."""
    origin: Origin
    start: Floats | None = None
    coordinates: Floats | None = None
    """(observations, axes) positions for feature maps; the index, where there are none."""
    policy: Floats | None = None
    """(observations, actions) probabilities."""
    dynamics: Transitions | None = None
    """Transitions whose probability is given state and action, to plan other policies on."""
    evidence: Evidence | None = None
    """None for an exact model."""
    time_limit: int | None = None
    """The number of steps after which an episode is cut short and the walk starts again."""

    def noting(self, *notices: str, **details: Any) -> "Model":
        """The model with more for a result to say and to record."""
        origin = dataclasses.replace(
            self.origin,
            notices=self.origin.notices + notices,
            details={**self.origin.details, **details},
        )
        return dataclasses.replace(self, origin=origin)

    def limited_to(self, steps: int | None) -> "Model":
        """The model with episodes of at most `steps`; with None, as it is."""
        if steps is None:
            return self
        steps = as_count(steps, "time_limit")
        return dataclasses.replace(self.noting(time_limit=steps), time_limit=steps)


def start_in(observations: Array, start: Any) -> Floats:
    """A start distribution, from one state's label or from a probability for each state."""
    names = [str(label) for label in observations.tolist()]
    for name in (str(start), str(label_of(start))):
        if name in names:
            return np.eye(1, len(names), names.index(name)).ravel()
    if isinstance(start, list | tuple | np.ndarray) and len(start) == len(names):
        return as_distribution(start, len(names), "The start distribution")
    raise RlcltError(
        f"The start {start!r} is not among the states: {some_of(names)}. Give one of those, or a "
        f"probability for each of the {len(names):,}."
    )
