"""The verdict in plain words, with what to change."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rlclt.base import text
from rlclt.base.errors import RlcltError
from rlclt.base.normal import LEVEL
from rlclt.base.status import Status
from rlclt.base.types import Ints
from rlclt.distances import calibration
from rlclt.distances.comparison import Comparison
from rlclt.exact import forecasting
from rlclt.exact.asymptotics import Limit
from rlclt.exact.references import Reference
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.problems.steps.base import Clock
from rlclt.reports.document import Verdict
from rlclt.studies.forecast.affordable import FIRST_MOMENTS, Prediction, predict

# What got the benchmarks to honest intervals soonest; docs/step-sizes.md has the comparison.
_FORGET_THE_START = ("auto", "tail")
_SHRINK_THE_STEPS = ("auto:delta=0.85,hold=1", "tail")
_MOST_FOR_TRANSIENT = 600


@dataclass(frozen=True, eq=False)
class Case:
    problem: Problem
    plan: Plan
    limit: Limit
    reference: Reference
    comparison: Comparison
    diverged: Ints
    prediction: Prediction | None
    steps_known: bool
    """False for the user's own runs, unless they said which schedule those used."""

    def verdict(self) -> Verdict:
        comparison, reference = self.comparison, self.reference
        if self.diverged.any():
            first = int(np.argmax(self.diverged > 0))
            return Verdict(
                Status.DIVERGED,
                f"{self.diverged[first]:,} of {comparison.replicates:,} replicates had diverged "
                f"by n = {text.count(comparison.checkpoints[first])}, so no distance is given "
                "there. The steps are too large for these features: use --schedule auto, or "
                "lower its scale.",
            )
        if self.limit.degenerate:
            squares = comparison.mean[-1] ** 2 + comparison.variance[-1]
            left = np.sqrt(squares.max()) / reference.scale[-1]
            return Verdict(
                Status.DEGENERATE,
                "There is no noise in the limit (Γ = 0), so there are no error bars to trust. "
                f"What is left is transient: at n = {text.count(self.plan.horizon)} the largest "
                f"error of a value is {text.short(left)}.",
            )
        if not reference.centres and (biased := self._biased()):
            return biased
        if reference.covariance is None or not reference.centres:
            return Verdict(
                Status.UNKNOWN_LIMIT,
                f"{reference.description}. So no interval is offered; the distribution is "
                "reported as it is. For a known limit use --schedule auto with uniform or tail "
                "averaging.",
            )
        status = calibration.status_of(comparison)
        if status == "calibrated":
            return Verdict(status, self._calibrated())
        if (
            status == "too-early"
            and not self.steps_known
            and calibration.bias_has_stalled(comparison, reference.scale)
        ):
            return Verdict(
                Status.BIASED,
                f"These runs do not centre on θ*. {self._finding()} The bias has stopped "
                "shrinking, while the spread has not. A constant step does that, and so does a "
                "bug: check γ, the policy, and that a terminated transition bootstraps from "
                "nothing.",
            )
        parts = (self._finding(), self._cause(status), self._remedy(status))
        return Verdict(status, " ".join(part for part in parts if part))

    def _biased(self) -> Verdict | None:
        size = ""
        if self.plan.decay == 0 and self.plan.steps.clock is Clock.STEPS:
            with suppress(RlcltError):
                if forecasting.size_of(self.problem, second=False) < FIRST_MOMENTS:
                    step = float(self.plan.step_sizes([1e15])[0])
                    bias = self.problem.recursion.readout @ forecasting.constant_step_bias(
                        self.problem, step
                    )
                    if np.abs(bias).max() < 1e-9 * np.sqrt(self.limit.value_variances.max()):
                        return None
                    worst = int(np.argmax(np.abs(bias)))
                    size = (
                        f" Here it is exactly {bias[worst]:.3g}, for {self.problem.name_of(worst)}."
                    )
        return Verdict(
            Status.BIASED,
            f"This schedule never centres on θ*. {self.reference.description}.{size} Use steps "
            "that decay, as --schedule auto does"
            + (", or cancel the bias with rlclt.extrapolate." if self.plan.decay == 0 else "."),
        )

    def _calibrated(self) -> str:
        comparison = self.comparison
        shares = (np.nanmin(comparison.coverage[-1]), np.nanmax(comparison.coverage[-1]))
        low, high = (text.percent(share, comparison.replicates) for share in shares)
        settles = self.prediction and self.prediction.steps_needed
        since = f" {self.prediction.sentence()}" if self.prediction and settles else ""
        return (
            f"At n = {text.count(self.plan.horizon)} the limit's 95% intervals can be trusted: "
            f"every state's coverage is from {low} to {high}, within 2 points of 95% given "
            f"sampling error.{since}"
        )

    def _finding(self) -> str:
        comparison, worst = self.comparison, self.comparison.worst[-1]
        share = comparison.coverage[-1, worst]
        if abs(share - LEVEL) <= calibration.allowance(comparison.replicates):
            return (
                f"{comparison.replicates} replicates are too few to tell: use "
                f"{calibration.FEWEST_TO_CERTIFY} or more."
            )
        return (
            f"At n = {text.count(self.plan.horizon)} the limit's 95% interval for "
            f"{self.problem.name_of(worst)} holds the truth "
            f"{text.percent(share, comparison.replicates)} of the time: its bias is "
            f"{text.short(abs(comparison.bias[-1, worst]))} standard errors, and its variance "
            f"{text.short(comparison.variance_ratio[-1, worst])} times the limit's."
        )

    def _start_dominates(self) -> bool | None:
        """Whether most of the worst state's bias is what θ_0 leaves; None if that is unknown."""
        plan, problem = self.plan, self.problem
        if not self.steps_known or plan.data_dependent or problem.dimension > _MOST_FOR_TRANSIENT:
            return None
        try:
            left = (
                problem.recursion.readout
                @ forecasting.initial_transient(problem, plan.at([plan.horizon]))[0]
            )
        except RlcltError:
            return None
        worst = self.comparison.worst[-1]
        total = self.comparison.mean[-1, worst] / self.reference.scale[-1]
        return bool(abs(left[worst]) >= abs(total - left[worst]))

    def _cause(self, status: str) -> str:
        if status != "too-early":
            return ""
        return {
            True: "The bias comes mostly from θ_0, which has not been forgotten yet.",
            False: "The bias comes mostly from steps that are still too large, not from θ_0.",
            None: "The bias may come from θ_0 or from steps that are still too large.",
        }[self._start_dominates()]

    def _remedy(self, status: str) -> str:
        if not self.steps_known:
            return "Give the runs' schedule to check them against TD(0) itself."
        if self.comparison.replicates < calibration.FEWEST_TO_CERTIFY:
            return ""
        if self.prediction is not None:
            return f"{self.prediction.sentence()}{self._better_plan(self.prediction)}"
        how_many = "." if self.plan.data_dependent else "; `rlclt forecast` may tell how many."
        schedule, averaging = _SHRINK_THE_STEPS
        if status == "converging" or (
            self.plan.steps.clock is Clock.VISITS and self.plan.averaging.name == averaging
        ):
            return f"Take more steps{how_many}"
        schedule += ",clock=visits" * self.problem.theta_is_values
        return f"Try --schedule {schedule} --averaging {averaging}, and take more steps{how_many}"

    def _better_plan(self, current: Prediction) -> str:
        best, flags = current.steps_needed or math.inf, ""
        if best <= 4 * self.plan.horizon:
            return ""
        for schedule, averaging in (_FORGET_THE_START, _SHRINK_THE_STEPS):
            plan = Plan.resolve(
                self.problem,
                [self.plan.horizon],
                schedule,
                averaging,
                self.plan.theta0,
                self.plan.start,
            )
            other = predict(self.problem, plan, self.limit, rough=True)
            if other and other.steps_needed and other.steps_needed < best / 2:
                best, flags = other.steps_needed, f"--schedule {schedule} --averaging {averaging}"
            if best <= self.plan.horizon:
                break
        return f" With {flags}, about n = {text.roughly(best)} would do." if flags else ""
