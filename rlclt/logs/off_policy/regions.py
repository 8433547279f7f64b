"""Continuous observations as regions with about as many rows each, and as default features."""

import math

import numpy as np

from rlclt.base.types import Floats, Ints
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import States

_MOST_FEATURES = 320
_HIGHEST_DEGREE = 8
_MOST_MULTIPLIED = 8
_SAMPLE = 20_000


def regions_of(points: Floats, visits: Ints, most: int) -> Ints:
    """Each point's region, from halving the points[visits] along each axis in turn."""
    region = np.zeros(len(points), dtype=np.int64)
    sample = visits[:: -(-len(visits) // _SAMPLE)]
    axes = np.flatnonzero(np.ptp(points[sample], axis=0) > 0)
    for depth in range(int(math.log2(max(most, 1))) if len(axes) else 0):
        values, cuts = points[:, axes[depth % len(axes)]], np.full(2**depth, np.inf)
        seen, places = values[sample], region[sample]
        for index in np.unique(places):
            inside = seen[places == index]
            below = inside[inside < inside.max()]  # so that ties leave neither half empty
            if len(below):
                cuts[index] = min(np.median(inside), below.max())
        region = 2 * region + (values > cuts[region])
    return region


def polynomials(points: Floats, degree: int, low: Floats, high: Floats) -> Floats:
    plugin = Plugin.resolve("features", f"polynomial:degree={degree}")
    return np.asarray(plugin.call("encode", States(points, low, high)))


def default_features(points: Floats, visits: Ints, actions: int) -> tuple[Floats, str]:
    """The coordinates, and polynomials in their ranks, which stay tame in the tails.

    Their number grows as rows^(3/7), the rate that Shi, Zhang, Lu and Song use for SAVE.
    """
    sample = np.sort(points[visits[:: -(-len(visits) // _SAMPLE)]], axis=0)
    varying = np.flatnonzero(sample[-1] > sample[0])
    if not len(varying):
        return np.ones((len(points), 1)), "a constant"
    most = min((len(visits) / actions) ** (3 / 7), _MOST_FEATURES / actions)
    degrees = range(1, _HIGHEST_DEGREE + 1)
    degree = max((k for k in degrees if math.comb(k + len(varying), k) <= most), default=1)
    ranks = np.column_stack([np.searchsorted(sample[:, i], points[:, i]) for i in varying])
    ends = np.zeros(len(varying)), np.full(len(varying), float(len(sample)))
    centred = (points - sample[len(sample) // 2])[:, varying]
    # The values of linear dynamics with quadratic costs are quadratic, and so are fitted exactly.
    first, second = np.triu_indices(len(varying) * (len(varying) <= _MOST_MULTIPLIED))
    own = np.hstack([centred, centred[:, first] * centred[:, second]])
    what = "quadratics in the coordinates" if len(first) else "the coordinates"
    name = f"{what}, and polynomials of degree {degree} in their ranks"
    return np.hstack([polynomials(ranks.astype(np.float64), degree, *ends), own]), name
