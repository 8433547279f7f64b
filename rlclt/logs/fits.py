"""A log made ready for interval methods: its features, and the rows that it can learn from."""

from typing import Any

import numpy as np

from rlclt.base import limits
from rlclt.base.types import Floats, Matrix
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.logs.intervals import Fit, TabularView, known_rows, spread_of
from rlclt.logs.log import Log
from rlclt.logs.summaries import StoredLog


class LogFits:
    """`features` has a row for each of the log's states; None is tabular."""

    def __init__(
        self, log: Log, features: Matrix | None, gamma: float, schedule: Any = defaults.SCHEDULE
    ) -> None:
        self.visits: Floats | None = None
        """How often each state was left, where that limits what can be said of it."""
        if features is None:
            limits.require_within(
                len(log.labels), limits.MAX_FEATURES, "states", "Give features, such as tiles."
            )
            view = TabularView(log)
            features, usable, self.visits = view.features, view.usable, view.visits()
        else:
            usable = known_rows(log)
        self.features = features
        self.summary = StoredLog(log, usable, features, gamma, schedule)

    def by(self, method: Plugin, seed: int) -> Fit:
        summary = self.summary
        spread = spread_of(method, summary, seed, len(summary.lstd))
        subspace = np.asarray(summary.field.subspace)
        return Fit(method, spread, summary.iid_covariance, subspace, summary.count)
