"""What the rows of a readout stand for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlclt.base.types import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Quantities:
    """The things that get intervals: states' values, action values, or the entries of θ."""

    labels: Array
    noun: str = ""
    """What goes before a label in a sentence, as in "state 3"."""
    shares: Floats | None = None
    """The share of steps spent in each, which weighs the gap from the true values."""
    truth: Callable[[], Floats | None] | None = None
    """Computes the values that the readout of θ* approximates. It must be picklable."""
    table_size: int | None = None
    """The length of a user's whole table, which may have entries that θ leaves out."""
    table_entries: Ints | None = None
    """Where in that table each entry of θ is."""

    @classmethod
    def parameters(cls, count: int) -> "Quantities":
        """The entries of θ themselves."""
        return cls(np.array([f"θ[{row}]" for row in range(count)]))

    def name_of(self, row: int) -> str:
        return f"{self.noun} {self.labels[row]}".lstrip()
