"""What `evaluate`, `compare` and `evaluate_real` return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from rlclt.base.types import Ints
from rlclt.studies.common.measured import MeasuredResult
from rlclt.studies.common.problem_result import ProblemResult
from rlclt.studies.control.records import Control, Greedy, Settling, TieBias
from rlclt.studies.run.cross_check import CrossCheck
from rlclt.studies.run.diagnosis import Cause, Diagnosis
from rlclt.studies.run.findings import Split
from rlclt.studies.run.forecast_check import RunForecast

if TYPE_CHECKING:
    from rlclt.reports.figures.style import Drawing


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RunResult(MeasuredResult, ProblemResult):
    """How the error is distributed at each checkpoint, and whether the limit's intervals hold."""

    kind: ClassVar[str] = "run"

    diverged: Ints
    """How many replicates had diverged, at each checkpoint."""
    forecast: RunForecast | None
    """None where it was not asked for, or would take more than seconds."""
    split: Split | None
    """The distance as bias, covariance and shape; None without a forecast."""
    diagnosis: Diagnosis | None = None
    """The verdict's cause and numbers. Results of 0.1.0 have none."""
    cross_check: CrossCheck | None = None
    """For your own runs with their schedule: whether they are distributed as rlclt's."""
    control: Control | None = None
    """For Q-learning and its kin: the gaps, the ties, and the pairs never tried."""
    greedy: Greedy | None = None
    """For Q-learning: how often the greedy policy is optimal, its loss, and max Q's excess."""
    tie_bias: TieBias | None = None
    """Where there are noisy ties: the bias that they leave."""
    settling: Settling | None = None
    """For `Problem.from_function`: the roots that the runs head for."""

    @property
    def disagrees(self) -> bool:
        """Whether your own runs are shown to be wrong, for which `rlclt compare` exits with 1."""
        if self.cross_check is not None:
            return not self.cross_check.agrees
        causes = (Cause.STALLED_BIAS, Cause.DIVERGENCE)
        return self.diagnosis is not None and self.diagnosis.cause in causes

    def drawings(self) -> "Mapping[str, Drawing]":
        from rlclt.reports.figures import comparisons, control, states

        errors = control.FIRST | comparisons.DRAWINGS | control.DRAWINGS
        return errors | {"values": states.values, "map": states.value_map}
