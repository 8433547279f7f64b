"""From a sample of estimates to the result of the main job."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.linalg import bures
from rlclt.distances.clouds import Cloud
from rlclt.distances.comparison import Comparison, compare_clouds
from rlclt.distances.measuring import gaussian
from rlclt.exact.asymptotics import Limit
from rlclt.exact.references import Reference
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.hooks.protocols import Gaussian
from rlclt.montecarlo.simulation import Sample
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem
from rlclt.problems.sums import long_sum
from rlclt.reports.document import Table, Verdict
from rlclt.reports.storage import ARRAYS
from rlclt.studies.common import measured
from rlclt.studies.common.description import MOST_ROWS, describe, states_table
from rlclt.studies.common.reruns import experiment_of, plan_settings
from rlclt.studies.common.untyped import Result
from rlclt.studies.forecast.affordable import Prediction, predict
from rlclt.studies.run.advice import Case

# θ_0 counts as forgotten once the slowest direction has shrunk by e^-3.
_FORGOTTEN = 3.0


def clouds_of(sample: Sample, limit: Limit, reference: Reference) -> list[Cloud | None]:
    """The scaled errors at each checkpoint, or None where a replicate had diverged."""

    def cloud(index: int) -> Cloud:
        def read(rows: range) -> Any:
            return reference.scale[index] * (sample.store.read(index, rows) - limit.theta_star)

        return Cloud(read, sample.replicates, len(limit.theta_star))

    return [None if lost else cloud(index) for index, lost in enumerate(sample.diverged)]


@dataclass(frozen=True, eq=False)
class Assessment:
    problem: Problem
    plan: Plan
    limit: Limit
    reference: Reference
    metrics: dict[str, Plugin]
    seed: int
    replicates: int
    own_runs: bool = False
    steps_known: bool = True
    plausible: Sequence[Gaussian] = ()

    def settings(self) -> dict[str, Any]:
        return self.problem.settings | self._options()

    def _options(self) -> dict[str, Any]:
        options = plan_settings(self.plan) | {"replicates": self.replicates, "seed": self.seed}
        options["metric"] = [metric.spec for metric in self.metrics.values()]
        return options if self.steps_known else options | {"schedule": None}

    def _settled_from(self) -> float:
        if not self.steps_known or self.plan.data_dependent:
            return 0
        for n in self.plan.checkpoints.tolist():
            travelled = long_sum(self.plan.step_sizes, 0, n - 1, self.plan.step_breakpoints(n))
            if travelled * self.limit.lambda_min >= _FORGOTTEN:
                return float(n)
        return np.inf

    def comparison(self, clouds: list[Cloud | None]) -> Comparison:
        covariance, readout = self.reference.covariance, self.problem.recursion.readout
        law = None if covariance is None else gaussian(covariance, len(covariance))
        common = (self.metrics, self.seed, self._settled_from(), self.plausible)
        return compare_clouds(self.plan.checkpoints, clouds, self.replicates, law, readout, *common)

    def result(self, sample: Sample, forecast: bool) -> Result:
        problem, plan, reference = self.problem, self.plan, self.reference
        clouds = clouds_of(sample, self.limit, reference)
        comparison, described = self.comparison(clouds), describe(problem, self.limit)
        comparable = comparison.law is not None and not self.limit.degenerate and all(clouds)
        prediction = predict(problem, plan, self.limit) if forecast and comparable else None
        case = Case(
            problem,
            plan,
            self.limit,
            reference,
            comparison,
            sample.diverged,
            prediction,
            self.steps_known,
        )
        verdict = case.verdict()
        data, arrays = measured.data_of(
            comparison, reference, clouds, problem.recursion.readout, problem.name_of
        )
        data |= {
            "diverged": sample.diverged,
            "forecast": prediction and prediction.data(),
            "split": None,
        }
        tables = measured.tables_of(comparison, reference)
        if prediction and comparison.law:
            data["split"], table = self._split(clouds, comparison.law, prediction)
            tables.append(table)
        last = measured.state_columns(comparison, slice(MOST_ROWS), -1) | {
            "rmse": [text.short(e) for e in data["rmse"][-1, :MOST_ROWS]]
        }
        tables.append(
            states_table(
                problem, described.data, last, False, f"At n = {text.count(plan.horizon)}."
            )
        )

        options = self._options()
        if self.own_runs:
            arrays["estimates"] = sample.estimates
            options = {key: value for key, value in options.items() if key != "replicates"} | {
                "runs": ARRAYS
            }
        elif not forecast:
            options["no_forecast"] = True
        plugins = (plan.schedule, plan.averaging, *self.metrics.values())
        stored, experiment, notices = experiment_of(
            "compare" if self.own_runs else "run", problem, options, *plugins
        )
        if prediction and not prediction.complete:
            notices.append(
                "The forecast here has the exact bias only; `rlclt forecast` takes longer, and "
                "may add the covariance."
            )
        return Result(
            "run",
            f"{'Your runs' if self.own_runs else 'The error'} on {problem.settings['source']}",
            Verdict(verdict.status, verdict.text + described.caveat),
            self.settings(),
            described.data | data,
            tables + described.tables,
            described.notices + measured.subsampling_notices(comparison) + notices,
            measured.frame_of(comparison),
            stored | arrays,
            experiment,
        )

    def _split(
        self, clouds: list[Cloud | None], law: Gaussian, prediction: Prediction
    ) -> tuple[dict[str, Any], Table]:
        """Bias and covariance come from the forecast; shape is what fitting both leaves."""
        count, points = len(clouds), self.plan.checkpoints
        # The shape needs less precision than the rates do, and has a floor at each checkpoint.
        metric = Plugin.resolve("metric", f"{defaults.DISTANCE}:directions=16")
        fewer = [c and dataclasses.replace(c, count=min(c.count, 8_192)) for c in clouds]
        readout = np.zeros((1, self.problem.dimension))
        shape = compare_clouds(
            points, fewer, min(self.replicates, 8_192), None, readout, {"shape": metric}, self.seed
        ).curves["shape"]
        mismatch = prediction.outlook.bures[:count]
        if not prediction.complete:
            mismatch = np.array([bures(c.mean_and_covariance()[1], law.root) for c in clouds if c])
        bias = prediction.outlook.w1_lower[:count]
        rows = [
            [
                text.count(n),
                f"{b:.3g}",
                f"{m:.3g}",
                text.with_interval(d.value, d.low, d.high),
                text.short(d.floor),
            ]
            for n, b, m, d in zip(points, bias, mismatch, shape.distances, strict=True)
            if d
        ]
        note = (
            "Bias is ‖scaled mean‖, covariance the Bures distance, and shape the sliced W₁ to "
            "the sample's own Gaussian."
        )
        table = Table(
            "What the distance is made of",
            ["n", "bias", "covariance", "shape", "floor"],
            rows,
            note,
            False,
        )
        return {"bias": bias, "covariance": mismatch, "shape": measured.curve_data(shape)}, table
