"""A chain with a linear recursion on it."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base import limits
from rlclt.base.checks import as_discount, as_floats
from rlclt.base.errors import RlcltError, unknown_name
from rlclt.base.types import Array, Floats, Matrix
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.problems.algorithms import Task
from rlclt.problems.features import feature_matrix
from rlclt.problems.importance import importance_ratios
from rlclt.problems.mean_field import MeanField
from rlclt.problems.recursion import Recursion
from rlclt.sources.chain import Chain

SAMPLINGS = ("markov", "iid")


class Problem:
    """Policy evaluation on a chain: θ_{k+1} = θ_k − ε_k (A(X_k) θ_k + b(X_k)).

    `gamma` and `features` default to the benchmark's own, or to 0.99 and tabular. `target` is
    the policy that an off-policy algorithm evaluates.

    >>> chain = Chain.from_matrix([[0.5, 0.5], [0.5, 0.5]], rewards=[1, 0])
    >>> problem = Problem(chain, gamma=0.5)
    >>> problem.a(1), problem.b(1)
    (array([[ 1. , -0.5],
           [ 0. ,  0. ]]), array([-1.,  0.]))
    """

    gamma: float | None = None
    features: Matrix | None = None
    algorithm: Plugin | None = None
    feature_plugin: Plugin | None = None
    target: Floats | None = None
    """The evaluated policy's (observations, actions) probabilities, where it is off-policy."""
    ratios: Floats | None = None
    """Importance weights by transition, where the problem is off-policy."""

    def __init__(
        self,
        chain: Chain,
        gamma: float | None = None,
        features: Any = None,
        *,
        sampling: str = "markov",
        algorithm: Any = defaults.ALGORITHM,
        target: Any = None,
    ) -> None:
        self._place_on(chain, sampling)
        own = chain.model.origin.defaults
        self.gamma = _discount(chain, own.get("gamma", defaults.GAMMA) if gamma is None else gamma)
        chosen = own.get("features", defaults.FEATURES) if features is None else features
        self.features, name, self.feature_plugin = feature_matrix(chain, chosen)
        self.algorithm = Plugin.resolve("algorithm", algorithm)
        self.settings.update(gamma=self.gamma, features=name, algorithm=self.algorithm.spec)
        if getattr(self.algorithm.instance, "off_policy", False):
            target = own.get("target") if target is None else target
        elif target is not None:
            raise RlcltError(
                f"{self.algorithm.name} evaluates the policy that it follows, and takes no "
                "target. Use the algorithm off-policy-td0, gtd2 or tdc."
            )
        if target is not None:
            self.ratios, self.target, self.settings["target"] = importance_ratios(
                chain, target, self.gamma
            )
        ratios = np.ones(len(chain.transitions)) if self.ratios is None else self.ratios
        task = Task(chain.transitions, self.features, self.gamma, ratios)
        self.recursion: Recursion = self.algorithm.call("recursion", task)
        if not isinstance(self.recursion, Recursion) or len(self.recursion) != len(ratios):
            raise self.algorithm.fault("must return a Recursion with one row a transition")
        self.theta0 = self.parameters(own.get("theta0", 0) if features is None else 0, "theta0")

    @classmethod
    def from_arrays(cls, chain: Chain, A: Any, b: Any, *, sampling: str = "markov") -> "Problem":
        """Any linear recursion: A is (X, d, d) and b is (X, d), by state or by transition."""
        a, b = as_floats(A, "A"), as_floats(b, "b")
        table = chain.transitions
        if b.ndim != 2 or a.shape != (*b.shape, b.shape[1]) or not b.size:
            raise RlcltError(f"A must be (X, d, d) and b (X, d), not {a.shape} and {b.shape}.")
        rows = chain.rows_for(len(b), "A and b")
        limits.require_memory(len(table) * a[0].size, "A by transition", "Use fewer parameters.")
        return cls.from_recursion(chain, Recursion.from_arrays(a[rows], b[rows]), sampling=sampling)

    @classmethod
    def from_recursion(
        cls, chain: Chain, recursion: Recursion, *, sampling: str = "markov"
    ) -> "Problem":
        problem = cls.__new__(cls)
        problem._place_on(chain, sampling)
        problem.recursion = recursion
        problem.theta0 = np.zeros(recursion.dimension)
        return problem

    def _place_on(self, chain: Chain, sampling: str) -> None:
        if not isinstance(chain, Chain):
            raise RlcltError("A problem needs a Chain. Make one with Chain.from_env(env).")
        if sampling not in SAMPLINGS:
            raise unknown_name("sampling", sampling, SAMPLINGS)
        self.chain, self.sampling = chain, sampling
        origin = chain.model.origin
        self.settings: dict[str, Any] = {"source": origin.name, **origin.details}
        self.settings["sampling"] = sampling

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"Problem({settings}, states={len(self.chain)}, d={self.dimension})"

    @property
    def dimension(self) -> int:
        return self.recursion.dimension

    @property
    def iid(self) -> bool:
        return self.sampling == "iid"

    @property
    def labels(self) -> Array:
        """What each row of the readout stands for: a state, or else a coordinate of θ."""
        if self.features is not None:
            return self.chain.states
        return np.array([f"θ[{row}]" for row in range(self.recursion.readout.shape[0])])

    def name_of(self, row: int) -> str:
        return str(self.labels[row]) if self.features is None else f"state {self.labels[row]}"

    @functools.cached_property
    def tabular(self) -> bool:
        """Whether Φ is the identity."""
        size = len(self.chain)
        if self.features is None or self.features.shape != (size, size):
            return False
        return not (sparse.csr_array(self.features) - sparse.eye_array(size)).count_nonzero()

    @property
    def theta_is_values(self) -> bool:
        """Whether it is tabular, with no second vector of parameters as GTD2 has."""
        return self.tabular and self.dimension == len(self.chain)

    @functools.cached_property
    def mean_field(self) -> MeanField:
        return MeanField(self.recursion, self.chain.frequencies)

    def a(self, rows: Any = slice(None)) -> Floats:
        """A(e) for rows of `chain.transitions`."""
        return self.recursion.a(rows)

    def b(self, rows: Any = slice(None)) -> Floats:
        """b(e) for rows of `chain.transitions`."""
        return self.recursion.b(rows)

    def columns_of(self, width: int, name: str) -> Any:
        """Which of `width` columns are θ's: all, or the kept ones of a table by observation."""
        if width == self.dimension:
            return slice(None)
        observations = len(self.chain.model.observations)
        if self.theta_is_values and width == observations:
            return self.chain.kept
        also = (
            f", or one for each of the {observations} observations" if self.theta_is_values else ""
        )
        raise RlcltError(
            f"{name} has {width} entries. Give one for each of the {self.dimension} features{also}."
        )

    def parameters(self, values: Any, name: str) -> Floats:
        """A θ from one number or a vector. An algorithm's auxiliary parameters default to 0."""
        theta = as_floats(values, name)
        own = self.dimension if self.features is None else self.features.shape[1]
        if theta.ndim > 1:
            raise RlcltError(f"{name} must be a number or a vector, not of shape {theta.shape}.")
        if theta.size in (1, own):
            return np.pad(np.broadcast_to(theta, own), (0, self.dimension - own))
        return np.array(theta[self.columns_of(len(theta), name)])


def _discount(chain: Chain, gamma: Any) -> float:
    discount = as_discount(gamma)
    if discount == 1 and not chain.episodic:
        raise RlcltError("gamma = 1 needs episodes that end, and this chain's never do. Lower it.")
    return discount
