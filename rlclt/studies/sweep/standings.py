"""A ranking as the typed values that a result holds."""

from collections.abc import Sequence

import numpy as np

from rlclt.hooks.specs import Spec
from rlclt.problems.problem import Problem
from rlclt.studies.sweep.contestants import Entry, names_of
from rlclt.studies.sweep.exponents import exponents_of
from rlclt.studies.sweep.rankings import Ranking
from rlclt.studies.sweep.result import Objective, Standings
from rlclt.studies.sweep.trades import trade_of


def standings_of(
    ranking: Ranking, variants: Sequence[Problem], entries: Sequence[Entry]
) -> Standings:
    """`variants` is the ranking's problem under each of the sweep's algorithms."""
    names = [names_of(entry, variants[entry.algorithm]) for entry in entries]
    final = [score.contestant if score else None for score in ranking.scores]
    targets = [score.contestant.target for score in ranking.present]
    variances = np.array([target.limit.value_variances.mean() for target in targets])
    shared = not ranking.contest.against_truth and np.isfinite(variances).all()
    shared = shared and variances.min() > (1 - 1e-6) * variances.max()
    return Standings(
        schedule=[_to_paste(ranking, index, each.schedule) for index, each in enumerate(names)],
        resolved_schedule=[
            contestant.plan.schedule_spec if contestant and each.schedule else ""
            for contestant, each in zip(final, names, strict=True)
        ],
        averaging=[each.averaging for each in names],
        order=ranking.order,
        mse=ranking.curves(Objective.MSE),
        distance=ranking.curves(Objective.DISTANCE),
        floor=ranking.curves(Objective.DISTANCE, "floor"),
        exponents=exponents_of(ranking, names),
        algorithm=[each.algorithm for each in names],
        outcome=ranking.outcomes,
        low=ranking.curves(ranking.objective, "low"),
        high=ranking.curves(ranking.objective, "high"),
        rate=[ranking.rate(index) for index in range(len(names))],
        assumed=[bool(each and each.reference.assumed) for each in final],
        reason=[each.reference.reason if each else None for each in final],
        target=targets[0].kind,
        against_truth=ranking.contest.against_truth,
        limit_mse=float(variances[0]) if shared else None,
        trade=trade_of(ranking, variants, entries, names) if len(variants) > 1 else None,
    )


def _to_paste(ranking: Ranking, index: int, given: str) -> str:
    """The schedule as it was given, with the factor that tuning chose."""
    if (score := ranking.scores[index]) is None or ranking.tuned_by(index) == 1:
        return given
    steps = score.contestant.plan.steps
    if steps.plugin.given is None:
        return steps.spec
    spec = Spec.parse(given)
    return str(Spec(spec.name, {**spec.options, "times": steps.times}))
