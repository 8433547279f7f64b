"""Φ for a chain's states, from a spec, a file, a callable or an array."""

from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Ints, Matrix
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import States
from rlclt.hooks.registry import import_object
from rlclt.hooks.specs import names_code, names_file
from rlclt.problems.centring import require_centred
from rlclt.sources.chain import Chain


def feature_matrix(chain: Chain, features: Any) -> tuple[Matrix, str, Plugin | None]:
    """Φ with one row for each kept state, a name for it, and the plugin that a spec named."""
    return features_for(features, chain.model.observations, chain.observed.kept, states_of(chain))


def features_for(
    features: Any, labels: Array, kept: Ints, states: States
) -> tuple[Matrix, str, Plugin | None]:
    """Φ for the observations labels[kept], whose positions are `states`."""
    if names_code(features):
        features = import_object(features)
    if names_file(features):
        from rlclt.tables.state_tables import read_features

        return (
            _checked(read_features(features, labels, kept), len(labels), kept),
            str(features),
            None,
        )
    if isinstance(features, str | Plugin) or hasattr(features, "encode"):
        plugin = Plugin.resolve("features", features)
        with plugin.blamed():
            matrix = plugin.instance.encode(states)
            if np.shape(matrix)[:1] != (len(kept),):
                raise plugin.fault(f"must return {len(kept)} rows, not shape {np.shape(matrix)}")
        return _checked(matrix, len(labels), kept), plugin.spec, plugin if plugin.given else None
    if callable(features):
        with Plugin("features", "callable", features).blamed():
            rows = [
                features(state)
                for state in (labels[kept] if labels.ndim == 2 else labels[kept].tolist())
            ]
        return _checked(rows, len(labels), kept), "callable", None
    return _checked(features, len(labels), kept), "array", None


def states_of(chain: Chain) -> States:
    every = chain.model.coordinates
    if every is None:
        every = np.arange(len(chain.model.observations), dtype=np.float64)[:, None]
    return States(every[chain.observed.kept], every.min(axis=0), every.max(axis=0))


def _checked(features: Any, observations: int, kept: Ints) -> Matrix:
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=np.float64)
        as_floats(matrix.data, "The features")
    else:
        matrix = as_floats(features, "The features")
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.shape[0] not in (len(kept), observations) or not matrix.shape[1]:
        raise RlcltError(
            f"The features have shape {matrix.shape}. Give one row for each of the "
            f"{observations} observations, or of the {len(kept)} kept states."
        )
    limits.require_within(
        matrix.shape[1], limits.MAX_FEATURES, "features", "Use fewer, such as tiles or fourier."
    )
    matrix = matrix if matrix.shape[0] == len(kept) else matrix[kept]
    require_centred(matrix)
    return matrix
