"""Φ for a chain's states, from a spec, a callable or an array."""

from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.types import Matrix
from rlclt.chains.chain import Chain
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import States


def feature_matrix(chain: Chain, features: Any) -> tuple[Matrix, str]:
    """Φ with one row for each kept state, and a name for it."""
    if isinstance(features, str) or hasattr(features, "encode"):
        plugin = Plugin.resolve("features", features)
        return _checked(chain, plugin.call("encode", states_of(chain))), plugin.spec
    if callable(features):
        return _checked(chain, [features(state) for state in chain.states.tolist()]), "callable"
    return _checked(chain, features), "array"


def states_of(chain: Chain) -> States:
    every = chain.model.coordinates
    if every is None:
        every = np.arange(len(chain.model.observations), dtype=np.float64)[:, None]
    return States(every[chain.kept], every.min(axis=0), every.max(axis=0))


def _checked(chain: Chain, features: Any) -> Matrix:
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=np.float64)
        as_floats(matrix.data, "The features")
    else:
        matrix = as_floats(features, "The features")
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    observations = len(chain.model.observations)
    if matrix.ndim != 2 or matrix.shape[0] not in (len(chain), observations) or not matrix.shape[1]:
        raise RlcltError(
            f"The features have shape {matrix.shape}. Give one row for each of the "
            f"{observations} observations, or of the {len(chain)} kept states."
        )
    limits.require_within(
        matrix.shape[1], limits.MAX_FEATURES, "features", "Use fewer, such as tiles or fourier."
    )
    return matrix if matrix.shape[0] == len(chain) else matrix[chain.kept]
