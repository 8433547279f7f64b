"""A sweep's scores in order, with the paired differences and the recommendation."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import text
from rlclt.base.normal import student
from rlclt.base.status import Status
from rlclt.base.types import Array, Floats, Ints
from rlclt.distances.rates import CLEAR_OF_FLOOR
from rlclt.exact.outlook import local_slopes
from rlclt.hooks.specs import Spec
from rlclt.reports.document import Table, Verdict
from rlclt.studies.sweep.contestants import Contestant, Score

_NAMES = {"mse": "mean squared error", "distance": "distance to the limit"}


@dataclass(frozen=True, eq=False)
class Ranking:
    """The contestants on one problem, in the order in which they were given."""

    name: str
    contestants: list[Contestant]
    scores: list[Score]
    checkpoints: Ints
    objective: str

    def curves(self, field: str) -> Floats:
        """(contestants, checkpoints), with NaN before a scheme begins to average."""
        table = np.full((len(self.scores), len(self.checkpoints)), np.nan)
        for row, score in zip(table, self.scores, strict=True):
            row[np.isin(self.checkpoints, score.plan.checkpoints)] = getattr(score, field)
        return table

    @functools.cached_property
    def losses(self) -> Floats:
        return self.curves(self.objective)[:, -1]

    @functools.cached_property
    def order(self) -> Ints:
        return np.argsort(np.where(np.isfinite(self.losses), self.losses, np.inf), kind="stable")

    def schedule(self, index: int) -> str:
        """The spec to paste, with the factor that tuning chose."""
        contestant, times = self.contestants[index], self.scores[index].plan.steps.times
        if times == contestant.plan.steps.times or contestant.plan.schedule.given is None:
            return (
                self.scores[index].plan.schedule_spec
                if times != contestant.plan.steps.times
                else contestant.schedule
            )
        spec = Spec.parse(contestant.schedule)
        return str(Spec(spec.name, {**spec.options, "times": times}))

    def behind(self, index: int) -> tuple[float, float, float]:
        """How far a contestant is behind the best, with a 95% interval if it was simulated."""
        best = self.order[0]
        if not np.isfinite(self.losses[index]):
            return math.nan, math.nan, math.nan
        gap, reach = float(self.losses[index] - self.losses[best]), math.nan
        if self.objective in self.scores[index].draws:
            paired = (
                self.scores[index].draws[self.objective] - self.scores[best].draws[self.objective]
            )
            reach = student(len(paired)) * paired.std(ddof=1)
            reach /= math.sqrt(len(paired)) if self.objective == "mse" else 1
        return gap, gap - reach, gap + reach

    def frame(self) -> dict[str, Array]:
        order, gaps = self.order, np.array([self.behind(index) for index in self.order])
        return {
            "problem": np.full(len(order), self.name),
            "rank": np.arange(1, len(order) + 1),
            "schedule": np.array([self.schedule(index) for index in order]),
            "averaging": np.array([self.contestants[index].averaging for index in order]),
            "n": np.full(len(order), self.checkpoints[-1]),
            **{field: self.curves(field)[order, -1] for field in ("mse", "distance", "floor")},
            **dict(zip(("behind", "behind_low", "behind_high"), gaps.T, strict=True)),
        }

    def data(self) -> dict[str, Any]:
        return {
            "schedule": [self.schedule(index) for index in range(len(self.scores))],
            "resolved_schedule": [score.plan.schedule_spec for score in self.scores],
            "averaging": [contestant.averaging for contestant in self.contestants],
            "order": self.order,
            **{field: self.curves(field) for field in ("mse", "distance", "floor")},
            "exponents": self._exponents(),
        }

    def _exponents(self) -> dict[str, Floats] | None:
        """For the first contestant of each δ that Theorem 4 covers, the distance's local slopes."""
        covered: dict[float, int] = {}
        for index, score in enumerate(self.scores):
            if score.reference.expected_rate is not None and score.plan.decay is not None:
                covered.setdefault(score.plan.decay, index)
        rows = [covered[delta] for delta in sorted(covered)]
        distances, floors = self.curves("distance")[rows], self.curves("floor")[rows]
        if len(rows) < 2 or not np.isfinite(distances).any():
            return None
        clear = np.where(distances > CLEAR_OF_FLOOR * floors, distances, np.nan)
        deltas, losses = np.array(sorted(covered)), np.nan_to_num(distances, nan=np.inf)
        best = losses.argmin(axis=0)
        resolved = np.isfinite(clear[best, np.arange(len(best))])
        return {
            "delta": deltas,
            "theory": np.array([self.scores[row].reference.expected_rate for row in rows]),
            "slope": np.array([local_slopes(self.checkpoints, row) for row in clear]),
            "best_delta": np.where(resolved, deltas[best], np.nan),
        }

    def table(self) -> Table:
        frame = self.frame()

        def figures(values: Floats) -> list[str]:
            return [
                "–" if np.isnan(v) else "diverged" if np.isinf(v) else f"{v:.3g}" for v in values
            ]

        gaps = zip(frame["behind"], frame["behind_low"], frame["behind_high"], strict=True)
        behind = [
            text.with_interval(*gap) if np.isfinite(gap[1]) else figures(gap[:1])[0]
            for gap in np.array(list(gaps))
        ]
        columns = {
            "": [str(rank) for rank in frame["rank"]],
            "schedule": frame["schedule"].tolist(),
            "averaging": frame["averaging"].tolist(),
            "mse": figures(frame["mse"]),
            "distance": figures(frame["distance"]),
            f"{self.objective} behind": ["", *behind[1:]],
        }
        note = (
            "mse is of the values, averaged over states. The distance is √(‖bias‖² + Bures²) to "
            "the pair's own limit, relative to that limit's size"
        )
        floors = frame["floor"][frame["floor"] > 0]
        note += f"; its floor is about {text.short(np.median(floors))}." if len(floors) else "."
        return Table.of(f"{self.name} at n = {text.count(self.checkpoints[-1])}", columns, note)


def conclusion(
    rankings: list[Ranking], method: str
) -> tuple[Verdict, dict[str, str] | None, list[Table]]:
    """The verdict, the recommended specs and, for several problems, the overall table."""
    first, single = rankings[0], len(rankings) == 1
    losses = (
        np.array([np.where(np.isfinite(r.losses), r.losses, np.inf) for r in rankings]) + 1e-300
    )
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(
            losses / losses.min(axis=1, keepdims=True), nan=np.inf, posinf=np.inf
        )
    overall = np.exp(np.log(ratios).mean(axis=0))
    order, name = np.argsort(overall, kind="stable"), _NAMES[first.objective]
    if not np.isfinite(overall[order[0]]):
        said = (
            f"No pair has a finite {name} on every problem: each diverges, or has no known limit."
        )
        return Verdict(Status.UNDECIDED, f"{said} Add the schedule auto."), None, []
    best = first.contestants[order[0]]
    schedule = first.schedule(order[0]) if single else best.schedule
    how = "exact forecast" if method == "forecast" else "simulation, on common random numbers"
    said = (
        f"For n = {text.count(first.checkpoints[-1])}, the least {name}"
        f"{'' if single else ' over all the problems'} comes from --schedule {schedule} "
        f"--averaging {best.averaging} (by {how})."
    )
    if single and (ties := sum(first.behind(index)[1] <= 0 for index in first.order[1:])):
        said += f" Sampling error leaves {ties} of the others tied with it."
    columns = {
        "schedule": [first.contestants[index].schedule for index in order],
        "averaging": [first.contestants[index].averaging for index in order],
        "times the best": [f"{overall[index]:.3g}" for index in order],
    }
    note = f"The geometric mean, over the problems, of the {name} relative to each one's best."
    tables = [] if single else [Table.of("Overall", columns, note)]
    return Verdict(Status.RANKED, said), {"schedule": schedule, "averaging": best.averaging}, tables
