"""What a source gives before it is checked and cut down to a chain."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.chains.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a chain came from."""

    name: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain values that a result records, such as the policy and the environment's arguments."""
    notices: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """A benchmark's own `gamma`, `features`, `theta0`, `policy` and `target`."""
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
