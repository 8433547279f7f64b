"""Everything that one log says about its policy's values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.linalg import dense
from rlclt.base.types import Array, Floats, Ints, Matrix
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs import checks
from rlclt.logs.estimates import Intervals
from rlclt.logs.features import log_features, observations_like
from rlclt.logs.fits import LogFits
from rlclt.logs.intervals import Fit, start_value
from rlclt.logs.log import Log
from rlclt.tables.cells import label_of

_STARTS_SHOWN = 10


@dataclass(frozen=True)
class Question:
    gamma: float
    features: Any
    method: Plugin
    schedule: Any
    seed: int

    @property
    def tabular(self) -> bool:
        return self.features is None or (
            isinstance(self.features, str) and self.features.lower() == defaults.FEATURES
        )


class LogValues:
    """Intervals at the observations `at`: by default every state, or the first few starts."""

    def __init__(self, log: Log, question: Question, at: Any = None) -> None:
        self.log = log = log.without_terminals()
        asked = None if at is None else observations_like(log, at)
        if asked is None and log.continuous:
            asked = log.labels[log.state[log.firsts[:_STARTS_SHOWN]]]
        self.observations: Array = log.labels if asked is None else asked
        self.feature_name, phi = defaults.FEATURES, None
        if not question.tabular:
            others = log.labels[:0] if asked is None else asked
            phi, rows, self.feature_name = log_features(log, question.features, others)
        elif log.continuous:
            raise RlcltError(
                "The log's observations are continuous, so they need features. Give a spec such "
                "as fourier or tiles, or a function of an observation."
            )
        fits = LogFits(log, phi, question.gamma, question.schedule)
        self.fit: Fit = fits.by(question.method, question.seed)
        self._rows: Matrix = fits.features
        self._visits = fits.visits
        if asked is not None:
            self._rows, self._visits = self._picked(asked) if phi is None else (rows, None)
        self.states = self.fit.intervals(self._rows, self._visits)
        self.band = self.fit.band(self._rows, self._visits, question.seed)
        self.start = start_value(self.fit, log, fits.features, fits.visits)
        self.mean_return = checks.mean_of(checks.episode_returns(log))
        self.drift = checks.drift(log)
        self.unused = len(log) - fits.summary.count
        self.against_returns = None
        if phi is not None:
            values = np.asarray(phi @ self.fit.spread.centre)
            self.against_returns = checks.check_against_returns(
                log, values, question.gamma, fits.summary.cuts
            )

    @property
    def labels(self) -> Array:
        """The observations, with each vector as one entry."""
        if self.observations.ndim == 1:
            return self.observations
        return np.fromiter(map(tuple, self.observations.tolist()), object, len(self.observations))

    def visits(self) -> Ints | None:
        if self.log.continuous:
            return None
        counts = np.bincount(self.log.state, minlength=len(self.log.labels))
        return np.append(counts, 0)[places_in(self.log.labels, self.observations)]

    def _picked(self, asked: Array) -> tuple[Matrix, Floats]:
        assert self._visits is not None
        places = places_in(self.log.labels, asked)
        padded = sparse.vstack([self._rows, sparse.csr_array((1, self._rows.shape[1]))], "csr")
        return padded[places], np.append(self._visits, 0)[places]

    def functional(self, weights: Any, name: str) -> Intervals:
        """Σ weight·value, for weights by state or one for each of the reported states."""
        if isinstance(weights, Mapping):
            places = places_in(self.labels, [label_of(state) for state in weights])
            if (places < 0).any():
                missing = [state for state, place in zip(weights, places, strict=True) if place < 0]
                raise RlcltError(
                    f"{name} weighs {some_of(missing)}, which the reported states do not include. "
                    f"They are {some_of(self.labels)}."
                )
            given = as_floats(list(weights.values()), name)
            weights = np.bincount(places, given, len(self.labels))
        weights = as_floats(weights, name)
        if weights.shape != (len(self.labels),) or not weights.any():
            raise RlcltError(
                f"{name} must be a dict of weights by state, or {len(self.labels)} weights, not "
                "all zero."
            )
        fewest = None if self._visits is None else self._visits[weights != 0].min(keepdims=True)
        return self.fit.intervals(dense(weights @ self._rows)[None], fewest)[0]


def places_in(labels: Array, wanted: Any) -> Ints:
    """Where each of `wanted` is among `labels`, or -1."""
    place = {label: index for index, label in enumerate(labels.tolist())}
    return np.array([place.get(label, -1) for label in wanted], dtype=np.int64)
