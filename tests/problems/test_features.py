import numpy as np
import pytest

import rlclt
from support import frozen_lake, gap

TRUTH = rlclt.limit(frozen_lake()).values


@pytest.mark.parametrize(
    "features",
    [
        "aggregation:groups=4",
        "polynomial:degree=6",
        "fourier:order=3",
        "rbf:centres=4",
        "tiles:tilings=2,tiles=4",
        "random:count=11",
    ],
)
def test_rich_features_fit_the_values_exactly(features):
    assert gap(rlclt.limit(frozen_lake(features=features)).values, TRUTH) < 1e-8


def test_features_follow_the_map():
    problem = frozen_lake(features="fourier:order=1")
    row, column = np.divmod(problem.chain.states, 4)
    waves = [np.cos(np.pi * (a * row + b * column) / 3) for a in (0, 1) for b in (0, 1)]
    assert gap(problem.features, np.transpose(waves)) < 1e-12
    assert (frozen_lake(features="tiles:tilings=3").features.sum(axis=1) == 3).all()


def test_the_approximation_error_is_reported_by_state():
    found = rlclt.inspect(frozen_lake(features="aggregation"))
    assert gap(found.values - found.approximation["error"], TRUTH) < 1e-9
    assert any("cannot fit" in notice for notice in found.notices)
