"""The verdict on a target, with its conclusion first, and its notices."""

import math
from collections import Counter

from rlclt.base import text
from rlclt.base.errors import some_of
from rlclt.base.status import Status
from rlclt.logs.estimates import Estimate, Reason
from rlclt.logs.log import Ending
from rlclt.logs.off_policy.evaluation import Lack
from rlclt.logs.off_policy.model_checks import Check
from rlclt.logs.off_policy.targets import UNNAMED
from rlclt.logs.off_policy.values import TargetValues
from rlclt.reports.document import Verdict
from rlclt.studies.logs.off_policy.results import Support, ThinAction

_UNNAMED_ACTIONS = {"": "the target's actions", UNNAMED: "the target's other actions"}
_NOTICEABLE = 0.001
_FAILURES = {
    Check.RETURNS: "it does not reproduce the logging policy's own returns",
    Check.FEATURES: "its errors lean one way in some regions of states",
    Check.CLOCK: "its errors depend on the step within the episode",
    Check.MEMORY: "its errors depend on what happened earlier in the episode",
    Check.DRIFT: "the same actions have other outcomes in the log's second half than in its first",
}
_REMEDIES: dict[str, str] = {
    Lack.PROBABILITIES: "Log each action's probability as action_prob, have the target state its "
    "own, or use --estimator lstd.",
    Lack.EFFECTIVE: "The target acts too unlike the logging policy for so few episodes. Collect "
    "more, from a policy nearer to the target.",
    Lack.UNBOUNDED: "The target may never finish. Lower γ, or give --horizon.",
    Lack.OTHER_STARTS: "Leave out the starts, or use --estimator lstd.",
    Reason.NO_STARTS: "Say where episodes start with --start.",
    Reason.NO_MODEL: "Add the observations, or use --estimator weighted.",
    Reason.NO_REWARD: "Collect episodes that earn something, or give --reward-range.",
    Reason.NO_VARIATION: "Give --reward-range, to allow for outcomes that the log has not shown.",
    Reason.FEW_EPISODES: "Importance sampling needs at least twenty. Use --estimator lstd.",
}


def share(part: float) -> str:
    """A share that may be tiny, with two digits."""
    return f"{100 * part:.2g}%" if part < 0.995 else "100%"


def places(gaps: list[ThinAction], most: int = 3) -> str:
    """Actions with their states, as a phrase."""
    named = [
        _UNNAMED_ACTIONS.get(gap.action, f"action {gap.action}")
        + (f" {gap.state}" if gap.state.startswith("near (") else f" in state {gap.state}")
        for gap in gaps
    ]
    return some_of(named, most)


def verdict_of(found: TargetValues, support: Support) -> Verdict:
    status = found.assessment.status
    if status is Status.ESTIMATED:
        said = _answered(found) + _needed(found) + _thin(support)
    elif status is Status.UNSUPPORTED:
        said = _unsupported(found, support)
    elif status is Status.TOO_SHORT:
        reason = found.assessment.start.reason
        said = [
            f"There is no interval for the target's {_what(found)}: {reason}.",
            _REMEDIES.get(reason, "Collect a longer log."),
        ]
        if given := int(found.states.given.sum()):
            said.append(f"There is one for {given:,} of its states.")
            status = Status.ESTIMATED if reason == Reason.NO_STARTS else status
    elif status is Status.HEAVY_TAILED:
        said = [
            f"The rewards have a heavy tail (Pareto k̂ = {found.timeline.pareto_k:.2f}): a few of "
            "them decide the mean, and no interval from their spread holds. Cap them."
        ]
    else:
        said = _distrusted(found)
    if status is not Status.ESTIMATED and not (own := found.assessment.logging).reason:
        said.append(f"The logging policy's own start value is {own.text()}.")
    return Verdict(status, " ".join(said))


def _what(found: TargetValues) -> str:
    line = found.timeline
    steps = f" over {line.horizon:,} step{'s' * (line.horizon > 1)}" if line.horizon else ""
    alone = found.request.starts is None and len(line.starts) == 1
    name = "value from the log's only start" if alone else "discounted start value"
    return f"{name}{steps} (γ = {line.discount:g})"


def _answered(found: TargetValues) -> list[str]:
    judged = found.assessment
    gap = judged.difference
    values = f"Its {_what(found)} is {judged.start.text()}, against {judged.logging.text()}"
    if judged.sign > 0:
        return [
            "The target is better than the logging policy.",
            f"{values}: a gain of {gap.text()}.",
        ]
    if judged.sign < 0:
        loss = Estimate(-gap.value, -gap.high, -gap.low).text()
        return ["The target is worse than the logging policy.", f"{values}: a loss of {loss}."]
    return [
        "Whether the target is better than the logging policy is not yet known.",
        f"{values}: a difference of {gap.text()}.",
    ]


def _needed(found: TargetValues) -> list[str]:
    precision, log = found.request.precision, found.log
    if found.assessment.widened:
        return [
            "The log hints that the observations hide something, such as the effect of an earlier "
            "action, so these intervals also hold a value that is corrected for it. Add the "
            "previous action to the state or, with logged probabilities, use --estimator "
            "doubly-robust."
        ]
    if precision is None and (found.assessment.sign or found.assessment.difference.reason):
        return []
    unit, count = ("episodes", len(log.firsts)) if len(log.firsts) > 1 else ("steps", len(log))
    goal = "tell" if precision is None else f"reach ±{precision:g}"
    if (more := found.more_needed(count)) is None:
        return [f"No likely number of {unit} would {goal}."]
    if not more:
        return [f"That is within the ±{precision:g} that was asked for."]
    caveat = ", if the difference is as it looks" if precision is None else ""
    return [f"About {float(f'{more:.2g}'):,.0f} more {unit} would {goal}{caveat}."]


def _thin(support: Support) -> list[str]:
    said = []
    if math.isfinite(support.effective_episodes):
        count = float(f"{support.effective_episodes:.2g}")
        said.append(f"It rests on about {count:,.0f} effective episodes.")
    if support.untried > _NOTICEABLE:
        said.append(
            f"{share(support.untried)} of the target's future lies beyond what the log tried, and "
            "the interval holds the least and the most that this could be worth."
        )
    return said


def _unsupported(found: TargetValues, support: Support) -> list[str]:
    start, untried = found.assessment.start, [gap for gap in support.gaps if not gap.tries]
    cause = "an action that the log never tried there"
    remedy = f"Collect steps that take {places(untried)}."
    finding = found.assessment.finding
    if not untried or (finding.weighted and finding.unknown > 2 * sum(g.share for g in untried)):
        cause = "the episodes' time limit, or an action that the logging policy never takes"
        remedy = "Give --horizon, or collect longer episodes that try all of the target's actions."
    said = [
        "The log does not cover what the target does, so neither policy is named the better: "
        f"{share(support.untried)} of the target's future lies beyond {cause}."
    ]
    if start.reason:
        advice = "; --horizon gives one" if start.reason == Lack.UNBOUNDED else ""
        return [*said, f"There is no interval for its value: {start.reason}{advice}.", remedy]
    low, high = (text.to_error(end, start.reach) for end in (start.low, start.high))
    assumed = "rewards there keep within those in the log (--reward-range sets others)"
    condition = f", if {assumed}" if found.options.reward_range is None else ""
    return [*said, f"Its {_what(found)} lies between {low} and {high}{condition}.", remedy]


def _distrusted(found: TargetValues) -> list[str]:
    judged, evaluation = found.assessment, found.evaluation
    lead = "The target gets no value, and neither policy is named the better:"
    if judged.dissenter:
        first, second = (
            f"{name} gives {judged.findings[name].estimate.text()}"
            for name in (judged.chosen, judged.dissenter)
        )
        return [
            f"{lead} the estimators disagree beyond their errors. {first}, and {second}.",
            "Either the logged probabilities are wrong, or the model is. If action_prob is right, "
            "use --estimator doubly-robust."
            if not judged.finding.weighted
            else "Check action_prob.",
        ]
    worst = evaluation.checks.failed[0]
    chance = text.p_value(evaluation.checks.p_values[worst])
    said = [f"{lead} the model fails, as {_FAILURES[worst]} ({chance})."]
    if worst is Check.DRIFT:
        said.append("The environment changed: keep only the rows since then.")
    elif evaluation.tabular:
        said.append("The observations hide something that matters: add it to the state.")
    else:
        said.append("Try richer --features, or add what the observations hide.")
    others = [
        n for n, each in judged.findings.items() if each.weighted and not each.estimate.reason
    ]
    if others and worst is not Check.DRIFT:
        said.append(f"--estimator {others[0]} does not rest on the model, and gives an interval.")
    return said


def notices_of(found: TargetValues) -> list[str]:
    log, line, evaluation = found.log, found.timeline, found.evaluation
    notices = [*([log.columns.sentence()] if log.columns else []), *log.notices]
    notices += found.target.notices
    if line.deadline:
        notices.append(
            f"Every episode that lasts {line.deadline:,} steps terminates there, and the "
            "observations do not say why. So the model counts the steps, and values are those at "
            "an episode's start."
        )
    elif line.horizon is None and (log.real_starts & (log.endings == Ending.TRUNCATED)).any():
        notices.append(
            "The values include what would follow a time limit. For the return within a limit, "
            "give it as --horizon."
        )
    if not evaluation.tabular and not found.assessment.finding.weighted:
        actions = ", for each action" if found.target.discrete else ""
        actions += ", times polynomials in the action" * (found.target.points is not None)
        notices.append(
            f"The model's features are {found.feature_name}{actions}. Its intervals leave out any "
            "bias of theirs that is too small for the checks to find."
        )
    if found.chances_vary and not found.assessment.finding.weighted:
        notices.append(
            "action_prob differs between rows with one state and action. That is harmless if the "
            "logging policy changed over time. If it acted on something that the log lacks, the "
            "model can be biased: use --estimator doubly-robust."
        )
    if evaluation.checks.failed and found.assessment.finding.weighted:
        failure = _FAILURES[evaluation.checks.failed[0]]
        notices.append(f"The model fails, as {failure}. The start value does not rest on it.")
    judged = found.assessment
    if judged.doubt_of_model == Lack.ESTIMATORS_DISAGREE and not judged.dissenter:
        notices.append(
            "The model disagrees with this estimate beyond their errors. The estimate is right "
            "only if the logged probabilities are."
        )
    if reasons := Counter(reason for reason in found.states.reason.tolist() if reason):
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        total = len(found.reported)
        notices.append(f"{reasons.total():,} of {total:,} states get no interval: {listed}.")
    return notices
