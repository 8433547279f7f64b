"""Points that are read a range at a time, so that a sample may be larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rlclt.base.types import Floats

_PIECE_ENTRIES = 2**20
_PIECE_POINTS = 2**13


@dataclass(frozen=True)
class Cloud:
    """`count` independent points in `dimension` dimensions."""

    read: Callable[[range], Floats]
    count: int
    dimension: int

    @classmethod
    def of(cls, points: Floats) -> "Cloud":
        return cls(lambda rows: points[rows.start : rows.stop], len(points), points.shape[1])

    def head(self, count: int) -> Floats:
        return self.read(range(min(count, self.count)))

    def pieces(self, rows: range | None = None, width: int = 1) -> Iterator[Floats]:
        """The points in order, in pieces that stay small when projected to `width` columns."""
        rows = range(self.count) if rows is None else rows
        size = min(_PIECE_POINTS, max(_PIECE_ENTRIES // max(self.dimension, width), 1))
        return (self.read(rows[first : first + size]) for first in range(0, len(rows), size))

    def shifted(self, by: Floats) -> "Cloud":
        return Cloud(lambda rows: self.read(rows) + by, self.count, self.dimension)

    def mean_and_covariance(self) -> tuple[Floats, Floats]:
        mean = np.sum([piece.sum(axis=0) for piece in self.pieces()], axis=0) / self.count
        squares = np.zeros((self.dimension, self.dimension))
        for piece in self.shifted(-mean).pieces():
            squares += piece.T @ piece
        return mean, squares / (self.count - 1)
