"""Scaled sums against N(0, Σ∞), as a result with the main job's metrics, rates and figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.checks import as_count, as_seed
from rlclt.base.status import Status
from rlclt.base.types import Floats, Ints, Seed
from rlclt.distances import calibration
from rlclt.distances.clouds import Cloud
from rlclt.distances.comparison import Comparison, compare_clouds, require_enough, resolve_metrics
from rlclt.distances.measuring import gaussian
from rlclt.exact.references import LimitKind, Reference
from rlclt.hooks.protocols import Gaussian
from rlclt.problems.plan import as_checkpoints
from rlclt.reports.document import Verdict
from rlclt.studies.common import measured
from rlclt.studies.common.untyped import Result

CHECKPOINTS = tuple(2**power for power in range(2, 12))
REPLICATES = 16_384


@dataclass(frozen=True, eq=False)
class SumStudy:
    name: str
    checkpoints: Ints
    replicates: int
    seed: int
    metrics: Any

    @classmethod
    def of(
        cls, name: str, checkpoints: Any, replicates: int, seed: Seed, metrics: Any
    ) -> "SumStudy":
        require_enough(as_count(replicates, "replicates"))
        resolve_metrics(metrics, 1)  # a misspelt name is refused before the long part
        return cls(name, as_checkpoints(checkpoints), int(replicates), as_seed(seed), metrics)

    def result(
        self, clouds: Sequence[Cloud], covariance: Any, plausible: Sequence[Gaussian] = ()
    ) -> Result:
        """`clouds` hold the sums over √n. The figure's guide is the paper's log n/√n."""
        points, dimension = self.checkpoints, clouds[0].dimension
        law, readout = gaussian(covariance, dimension), np.eye(dimension)
        metrics = resolve_metrics(self.metrics, dimension)
        comparison = compare_clouds(
            points, clouds, self.replicates, law, readout, metrics, self.seed, 0, plausible
        )
        reference = Reference(np.sqrt(points), law.covariance, LimitKind.SUM)
        data, arrays = measured.data_of(
            comparison, reference, clouds, readout, "coordinate {}".format
        )
        lead = next(iter(comparison.curves.values())).column("value")
        order = np.log(np.maximum(points, 3)) / np.sqrt(points)
        beside: dict[str, Floats] = {"log n/√n, at any height": 1.5 * lead[0] * order / order[0]}
        settings = {
            "source": self.name,
            "checkpoints": points,
            "replicates": self.replicates,
            "seed": self.seed,
        }
        return Result(
            "clt",
            f"The central limit theorem for {self.name}",
            _verdict(comparison),
            settings | {"metric": [metric.spec for metric in metrics.values()]},
            data | {"sigma": law.covariance, "beside": beside},
            measured.tables_of(comparison, reference, "coordinate"),
            measured.subsampling_notices(comparison),
            measured.frame_of(comparison),
            arrays,
        )


def _verdict(comparison: Comparison) -> Verdict:
    if not np.isfinite(comparison.limit_variance).any():
        return Verdict(
            Status.DEGENERATE, "Σ∞ is zero, so the scaled sum has no spread in the limit."
        )
    name, curve = next(iter(comparison.curves.items()))
    last = curve.distances[-1]
    assert last is not None
    share = text.percent(comparison.coverage[-1, comparison.worst[-1]], comparison.replicates)
    return Verdict(
        calibration.status_of(comparison),
        f"At n = {text.count(comparison.checkpoints[-1])} the distance to N(0, Σ∞) is "
        f"{text.with_interval(last.value, last.low, last.high)} in {name}, with a floor of "
        f"{text.short(last.floor)}, and the limit's 95% interval holds {share} of the sums in the "
        f"worst coordinate. Its slope against n: {curve.rate}. The paper's order is log n/√n.",
    )
