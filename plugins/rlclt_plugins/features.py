"""Feature maps: Φ, with one row for each state."""

from dataclasses import dataclass

from scipy import sparse

import rlclt


@dataclass(frozen=True)
class Tabular:
    """One feature for each state, so that θ holds the values themselves."""

    def encode(self, states: rlclt.States) -> rlclt.Matrix:
        return sparse.eye_array(len(states.coordinates), format="csr")


@rlclt.hookimpl
def rlclt_features() -> dict[str, type]:
    return {"tabular": Tabular}
