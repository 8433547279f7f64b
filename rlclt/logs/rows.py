"""What a model makes of rows whose next state is unknown, or is never left.

Dropping those rows while keeping the terminations beside them would make terminations look
likelier than they are.
"""

import numpy as np
from scipy import sparse

from rlclt.base.types import Array, Bools, Floats, Sparse
from rlclt.logs.log import Log
from rlclt.logs.returns import clock_of
from rlclt.tables.cells import NO_LABEL


def blind_rows(log: Log) -> Bools:
    """The rows that go on to a state which the log does not show."""
    return np.asarray(~log.terminated & (log.next_state == NO_LABEL))


def row_weights(log: Log, tabular: bool) -> Array:
    """How many rows each row stands for. A blind row's weight goes to rows like it that go on.

    Rows are alike if they share a state or, with features, a step of the episode. Where all that
    go on are blind, a table keeps them, as rows into a state that is never left. Features drop
    that step from every episode, terminations included.
    """
    blind = blind_rows(log)
    if not blind.any():
        return ~blind
    group = log.state if tabular else clock_of(log)
    size = int(group.max()) + 1
    going = np.bincount(group[~log.terminated], minlength=size)
    known = going - np.bincount(group[blind], minlength=size)
    weights = (going / np.maximum(known, 1))[group]
    weights[log.terminated], weights[blind] = 1, 0
    weights[((going > 0) & (known == 0))[group]] = 1 if tabular else 0
    return np.asarray(weights)


def tabular_features(visits: Floats) -> Sparse:
    """One column for each state that was left, and one more row, last, for an unknown state.

    A state that was never left takes the mean of the others' values. Intervals then allow for
    its being worth anything else.
    """
    left = np.append(visits > 0, False)
    own = sparse.eye_array(len(left), format="csr")[:, left]
    shares = sparse.csr_array(visits[None, visits > 0] / visits.sum())
    return own + sparse.csr_array(~left[:, None], dtype=np.float64) @ shares
