"""A target's values from a log, as a result."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlclt.base.types import Array, Floats
from rlclt.hooks import defaults
from rlclt.logs.estimates import Estimate
from rlclt.logs.labels import as_entries
from rlclt.logs.off_policy.assessment import Assessment
from rlclt.logs.off_policy.evaluation import Lack
from rlclt.logs.off_policy.target_tables import plans
from rlclt.logs.off_policy.values import TargetValues
from rlclt.logs.states import Basis
from rlclt.reports.storage import ARRAYS
from rlclt.studies.common.reruns import absolute, plugin_files, unnamed_notices
from rlclt.studies.logs.off_policy.results import (
    LOGGING,
    TARGET,
    Comparison,
    EstimatorAnswer,
    Support,
    TargetResult,
    ThinAction,
)
from rlclt.studies.logs.off_policy.tables import tables_of
from rlclt.studies.logs.off_policy.verdict import notices_of, verdict_of
from rlclt.studies.logs.results import Band, Contrast, Difference, PolicyValues

_NOT_ESTIMATED = Estimate.withheld(Lack.NOT_ESTIMATED)


def target_result(
    found: TargetValues,
    weights: Mapping[str, Floats],
    arrays: Mapping[str, Array],
    rerun: Mapping[str, Any],
) -> TargetResult:
    """`arrays` and `rerun` are what an experiment file needs of the log and the features."""
    log, options, judged = found.log, found.options, found.assessment
    states, band, sums, gaps = found.states, found.band(), found.sums(weights), found.differences()
    labels, episodes = as_entries(found.observations), len(log.firsts)
    answers = {
        name: EstimatorAnswer(**judged.answers[name], effective_episodes=each.effective_episodes)
        for name, each in judged.findings.items()
    }
    support, needed = _support(found), found.more_needed(episodes) if episodes > 1 else None
    best = {1: TARGET, -1: LOGGING}.get(judged.sign)
    settings: dict[str, Any] = {"gamma": options.gamma, "horizon": options.horizon}
    settings["seed"] = options.seed
    settings |= {"precision": found.request.precision, "reward_range": options.reward_range}
    others = dict.fromkeys(("discounted_return", "mean_return", "average_reward"), _NOT_ESTIMATED)
    chosen = found.estimators[judged.chosen]
    own_arrays, own_rerun, rerun_notices = _experiment(found)
    return TargetResult(
        title=f"The value of {found.target.name}, from {log.source}",
        verdict=verdict_of(found, support),
        settings={"source": log.source, "target": found.target.name, "estimator": chosen.spec}
        | {"features": found.feature_name, **settings},
        tables=tables_of(found, answers, support, band, gaps, sums),
        notices=notices_of(found) + rerun_notices,
        frame={"state": labels, **vars(states)} if len(labels) else _frame(answers),
        arrays={**arrays, **own_arrays},
        experiment={"command": "estimate", **rerun, **settings, **own_rerun},
        start=judged.start,
        discounted_return=_NOT_ESTIMATED,
        mean_return=_NOT_ESTIMATED,
        average_reward=_NOT_ESTIMATED,
        markov_start=judged.answers[defaults.ESTIMATOR],
        states=labels,
        **vars(states),
        visits=found.visits,
        band=Band(band.low, band.high),
        basis=Basis.MODEL if states.given.any() else Basis.NOTHING,
        functionals=sums,
        theta=None,
        transitions=len(log),
        episodes=episodes,
        columns=log.columns,
        drift=None,
        against_returns=None,
        pareto_k=None if math.isnan(found.timeline.pareto_k) else found.timeline.pareto_k,
        difference=Difference(**vars(gaps), start=judged.difference, mean_return=_NOT_ESTIMATED),
        policies={
            name: PolicyValues(start, **others, episodes=episodes, transitions=len(log))
            for name, start in ((TARGET, judged.start), (LOGGING, judged.logging))
        },
        contrasts=[Contrast(TARGET, LOGGING, judged.difference, _percent(judged), 0, best, needed)],
        best=best,
        episodes_needed=needed,
        logging_start=judged.logging,
        comparison={1: Comparison.BETTER, -1: Comparison.WORSE, 0: Comparison.UNKNOWN}[judged.sign],
        estimator=judged.chosen,
        estimators=answers,
        support=support,
        checks={str(check): p for check, p in found.evaluation.checks.p_values.items()},
        horizon=found.timeline.horizon,
        transitions_needed=found.more_needed(len(log)),
    )


def _percent(judged: Assessment) -> float:
    own = judged.logging
    return 100 * judged.difference.value / abs(own.value) if own.low * own.high > 0 else math.nan


def _support(found: TargetValues) -> Support:
    finding = found.assessment.finding
    answer = found.evaluation.answer if found.log.has_states else None
    known = finding.linearised is not None and finding.estimate.reason != Lack.UNBOUNDED
    bound = float(finding.linearised.bound.sum()) if finding.linearised and known else math.nan
    return Support(
        untried=max(finding.unknown, answer.untried if answer else 0.0),
        barely=answer.barely if answer else math.nan,
        bound=float(np.minimum(bound, 2 * finding.estimate.reach)),
        effective_episodes=finding.effective_episodes,
        gaps=[
            ThinAction(str(gap.place), str(gap.action), gap.tries, gap.share)
            for gap in (answer.gaps if answer else [])
        ],
    )


def _frame(answers: Mapping[str, EstimatorAnswer]) -> dict[str, Array]:
    keys = ("value", "low", "high", "reason")
    rows = {key: np.array([answer[key] for answer in answers.values()]) for key in keys}
    return {"estimator": np.array(list(answers)), **rows}


def _experiment(found: TargetValues) -> tuple[dict[str, Array], dict[str, Any], list[str]]:
    """A table that exists only in memory is stored. An agent has to be given again."""
    request, target, plugins = found.request, found.target, list(found.estimators.values())
    rerun: dict[str, Any] = {"estimator": [p.spec for p in plugins], **plugin_files(*plugins)}
    if found.options.features is None:
        rerun["features"] = None
    for key, given in (("at", request.at), ("start", request.starts)):
        rerun[key] = None if given is None else [_as_typed(each) for each in given]
    notices = unnamed_notices(*plugins)
    if isinstance(request.policy, str | Path):
        return {}, rerun | {"target": absolute(request.policy)}, notices
    numbered = target.actions == list(range(len(target.actions or [])))
    if numbered and not found.log.continuous and target.draws is None and not plans(request.policy):
        return {"policy": target.expected}, rerun | {"target": ARRAYS}, notices
    # Without this placeholder, a rerun would quietly evaluate the logging policy.
    return {}, rerun | {"target": "FILE.py:NAME"}, notices


def _as_typed(observation: object) -> str:
    return str(observation.tolist() if isinstance(observation, np.ndarray) else observation)
