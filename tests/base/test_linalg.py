import numpy as np
import pytest
from scipy import linalg

import rlclt


def test_bures_equals_the_trace_formula_where_the_covariances_do_not_commute():
    first, second = np.array([[9.0, 2.8], [2.8, 1.0]]), np.diag([0.1, 4.0])
    root = np.sqrt(second)
    expected = np.trace(first + second - 2 * linalg.sqrtm(root @ first @ root)) ** 0.5
    assert rlclt.bures(first, root) == pytest.approx(expected, rel=1e-9)
