"""Gymnasium's observations as rows of numbers, and those as cells of a grid."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlclt.base.errors import RlcltError, TooLargeError
from rlclt.base.types import Array, Floats, Ints
from rlclt.tables.cells import label_array

_MOST_LISTED = 200_000
_USUAL_CELLS = 256
_MOST_BINNED_AXES = 12
_MOST_EXACT_LEVELS = 1_000


@dataclass(frozen=True)
class Axis:
    """One number of an observation: `count` whole values from `low`, or continuous if None."""

    low: int = 0
    count: int | None = None


def flattener(space: spaces.Space[Any]) -> tuple[list[Axis], Callable[[Any], list[float]]]:
    """The space's axes, and the function that gives an observation's value on each."""
    if isinstance(space, spaces.Discrete):
        return [Axis(int(space.start), int(space.n))], lambda observation: [float(observation)]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys: Any = list(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        parts = [(key, *flattener(space[key])) for key in keys]
        axes = [axis for _, own, _ in parts for axis in own]
        return axes, lambda seen: [value for key, _, read in parts for value in read(seen[key])]
    if isinstance(space, spaces.MultiDiscrete):
        axes = list(map(Axis, space.start.ravel().tolist(), space.nvec.ravel().tolist()))
    elif isinstance(space, spaces.MultiBinary):
        axes = [Axis(0, 2)] * math.prod(space.shape)
    elif isinstance(space, spaces.Box):
        whole = space.dtype is not None and space.dtype.kind in "biu"
        axes = [
            Axis(int(low), int(high - low + 1))
            if whole and high - low < _MOST_EXACT_LEVELS
            else Axis()
            for low, high in zip(
                space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True
            )
        ]
    else:
        raise RlcltError(
            f"Observations in {type(space).__name__} are not supported. Map them to Discrete or "
            "Box with gymnasium.wrappers.TransformObservation."
        )
    if len(axes) > 64:
        raise TooLargeError(
            f"An observation has {len(axes):,} numbers, past the limit of 64. Reduce it with "
            "gymnasium.wrappers.TransformObservation."
        )
    return axes, lambda observation: np.ravel(observation).tolist()


@dataclass(frozen=True, eq=False)
class Grid:
    """The axes, with the continuous ones cut at `edges`."""

    axes: list[Axis]
    edges: list[Floats | None]

    @classmethod
    def fit(cls, axes: list[Axis], pilot: Floats, bins: int | None) -> "Grid":
        """Bins of equal frequency in `pilot`, since a Box may have no bounds."""
        continuous = sum(axis.count is None for axis in axes)
        if continuous > _MOST_BINNED_AXES:
            raise TooLargeError(
                f"{continuous} continuous axes are too many to bin; the limit is "
                f"{_MOST_BINNED_AXES}. Reduce the observation, or record a log and use `rlclt "
                "estimate` with features."
            )
        bins = bins or int(np.clip(_USUAL_CELLS ** (1 / max(continuous, 1)) + 1e-9, 2, 16))
        shares = np.arange(1, bins) / bins
        return cls(
            axes,
            [
                _edges(pilot[:, i], shares) if axis.count is None else None
                for i, axis in enumerate(axes)
            ],
        )

    @property
    def sizes(self) -> list[int]:
        return [
            (axis.count or 0) if edges is None else len(edges) + 1
            for axis, edges in zip(self.axes, self.edges, strict=True)
        ]

    @property
    def listed(self) -> bool:
        """Whether there are few enough cells to give each a row."""
        return math.prod(self.sizes) <= _MOST_LISTED

    def cells(self, points: Floats) -> Ints:
        """Each point's place on each axis, counted from 0."""
        if not np.isfinite(points).all():
            raise RlcltError("The environment gave an observation that is not finite. Mend it.")
        cells = np.empty(points.shape, dtype=np.int32)
        for i, (axis, edges) in enumerate(zip(self.axes, self.edges, strict=True)):
            cells[:, i] = (
                points[:, i] - axis.low if edges is None else np.searchsorted(edges, points[:, i])
            )
        outside = ((cells < 0) | (cells >= self.sizes)).any(axis=1)
        if outside.any():
            raise RlcltError(
                f"The observation {points[outside][0]} is outside the environment's "
                "observation_space. Correct the space."
            )
        return cells  # type: ignore[return-value]

    def index(self, cells: Ints) -> Ints:
        return np.asarray(np.ravel_multi_index(tuple(cells.T), self.sizes))

    def every_cell(self) -> Ints:
        return np.array(list(itertools.product(*map(range, self.sizes))))

    def labels(self, cells: Ints) -> Array:
        """Observations themselves, with the bin's number on a continuous axis."""
        values = (cells + np.array([axis.low for axis in self.axes])).tolist()
        return label_array([row[0] if len(row) == 1 else tuple(row) for row in values])


def _edges(values: Floats, shares: Floats) -> Floats:
    distinct = np.unique(values)
    if len(distinct) <= len(shares) + 1:  # a one-hot entry, say: keep every value apart
        return np.asarray((distinct[:-1] + distinct[1:]) / 2)
    return np.unique(np.quantile(values, shares))
