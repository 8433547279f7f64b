"""Sums of a piecewise smooth sequence over ranges too long to visit."""

from collections.abc import Callable, Iterable

import numpy as np

from rlclt.base.types import Floats

_DIRECT = 2**20
_SHORT = 64
_MOST_PANELS = 20_000


def long_sum(
    terms: Callable[[Floats], Floats], first: int, last: int, jumps: Iterable[int] = ()
) -> float:
    """Σ terms(k) for k = first … last. Past a million terms it is good to about 1e-9.

    Panels double in length away from both ends and each jump. One is halved until the rule on
    its nine nodes agrees with the rule on five of them, which also finds undeclared jumps.

    >>> round(long_sum(lambda k: k**-2, 1, 10**12) * 6 / np.pi**2, 8)
    1.0
    """
    if last - first < _DIRECT:
        return float(terms(np.arange(first, last + 1, dtype=np.float64)).sum())
    anchors = np.array([first, last + 1, *jumps], dtype=np.int64)
    reach = np.append(0, _SHORT * 2 ** np.arange(48))
    edges = np.unique((anchors[:, None] + np.append(reach, -reach)).clip(first, last + 1))
    starts, stops = edges[:-1], edges[1:]
    total = 0.0
    while len(starts):
        # Each panel is cut to nine evenly spaced integers; the few terms left over are summed.
        strides = np.where(stops - starts > _SHORT, (stops - starts - 1) // 8, 0)
        ends = np.where(strides > 0, starts + 8 * strides, starts - 1)
        left_over = np.concatenate([np.arange(*span) for span in zip(ends + 1, stops, strict=True)])
        total += float(terms(left_over.astype(np.float64)).sum()) if len(left_over) else 0.0
        starts, strides = starts[strides > 0], strides[strides > 0]
        if not len(starts):
            break
        nodes = starts[:, None] + strides[:, None] * np.arange(9)
        values = terms(nodes.ravel().astype(np.float64)).reshape(nodes.shape)
        fine, coarse = _simpson(values, strides), _simpson(values[:, ::2], 2 * strides)
        settled = np.abs(fine - coarse) <= 1e-10 * (abs(total) + np.abs(fine).sum())
        settled |= len(starts) > _MOST_PANELS
        total += float(fine[settled].sum())
        starts, middles, stops = nodes[~settled, 0], nodes[~settled, 4], nodes[~settled, 8] + 1
        starts, stops = np.append(starts, middles), np.append(middles, stops)
    return total


def _simpson(values: Floats, stride: np.ndarray) -> Floats:
    """The sum over all integers of the parabolas through each three nodes, ends included."""
    h = stride.astype(np.float64)
    left, middle, right = values[:, :-2:2], values[:, 1::2], values[:, 2::2]
    integral = h * (left + 4 * middle + right).sum(axis=1) / 3
    curvature = (left - 2 * middle + right).sum(axis=1) / (6 * h)
    return np.asarray(integral + curvature + (values[:, 0] + values[:, -1]) / 2)
