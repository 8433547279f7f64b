"""Two sparse matrices that sums over groups are built from."""

import numpy as np
from scipy import sparse

from rlclt.base.types import Ints, Sparse


def one_hot(index: Ints, size: int) -> Sparse:
    """Row i has a single 1, in column index[i]."""
    entries = (np.ones(len(index)), index, np.arange(len(index) + 1))
    return sparse.csr_array(entries, shape=(len(index), size))


def row_products(left: Sparse, right: Sparse) -> Sparse:
    """The Kronecker product of each row of `left` with the same row of `right`."""
    entries, width = sparse.coo_array(left), right.shape[1]
    repeated = sparse.coo_array(right[entries.row])
    columns = entries.col[repeated.row].astype(np.int64) * width + repeated.col
    values = (entries.data[repeated.row] * repeated.data, (entries.row[repeated.row], columns))
    return sparse.csr_array(values, shape=(left.shape[0], left.shape[1] * width))
