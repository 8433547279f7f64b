"""The verdict and the tables of `coverage` with a target."""

from collections.abc import Mapping

import numpy as np

from rlclt.base import text
from rlclt.base.status import Status
from rlclt.base.types import Floats, Ints
from rlclt.logs.estimates import Estimate
from rlclt.reports.document import Table, Verdict
from rlclt.studies.logs.coverage_scores import Standing
from rlclt.studies.logs.off_policy.results import TargetScore
from rlclt.studies.logs.results import Score

_CONCLUSIONS = {
    Standing.HONEST: (Status.CALIBRATED, "can be trusted"),
    Standing.TOO_WIDE: (Status.CALIBRATED, "can be trusted, and are wider than they need be"),
    Standing.TOO_NARROW: (Status.TOO_EARLY, "are wrong too often to be trusted"),
    Standing.UNCLEAR: (Status.INCONCLUSIVE, "cannot be judged from so few logs"),
    Standing.SILENT: (Status.TOO_SHORT, "are never given"),
}


def verdict_of(
    standing: Standing,
    methods: Mapping[str, TargetScore],
    start: TargetScore,
    states: Score | None,
    statuses: Mapping[str, Floats],
    truth: Estimate,
    lengths: Ints,
    logs: int,
) -> Verdict:
    """About the longest logs, and the worst of the start value, the difference and the states."""
    status, conclusion = _CONCLUSIONS[standing]
    name, *others = methods
    said = [
        f"On logs of {lengths[-1]:,} transitions, {name}'s intervals {conclusion}.",
        f"The target's start value is {truth.text()}. It got an interval in "
        f"{text.percent(start.given[-1], logs)} of the logs, and a wrong one in "
        f"{_wrong(start, -1, logs)}.",
    ]
    if states is not None and states.given[-1]:
        said.append(f"The worst state got a wrong one in {_wrong(states, -1, logs)}.")
    usual = Status(max(statuses, key=lambda each: statuses[each][-1]))
    if usual is not Status.ESTIMATED:
        said.append(f"The status was {usual} in {text.percent(statuses[usual][-1], logs)}.")
        status = status if standing is Standing.TOO_NARROW else usual
    if silent := [other for other in others if methods[other].given[-1] < 0.5]:
        said.append(f"Mostly without an interval: {', '.join(silent)}.")
    return Verdict(status, " ".join(said))


def _wrong(score: Score, length: int, logs: int) -> str:
    return "–" if score.wrong is None else text.percent(score.wrong[length], logs)


def truth_notices(truth: Estimate, start: TargetScore) -> list[str]:
    if not (8 * truth.reach > start.mean_width).any():
        return []
    return ["The rollouts' own error is not small beside the intervals, so coverage reads low."]


def tables_of(
    methods: Mapping[str, TargetScore],
    start: TargetScore,
    difference: TargetScore,
    states: Score | None,
    statuses: Mapping[str, Floats],
    wrong_winner: Floats,
    lengths: Ints,
    logs: int,
) -> list[Table]:
    scores = {**methods, "(the difference)": difference}
    places = [(name, score, i) for name, score in scores.items() for i in range(len(lengths))]
    columns = {
        "estimator": [name for name, _, _ in places],
        "n": [text.count(lengths[i]) for _, _, i in places],
        "given": [text.percent(score.given[i], logs) for _, score, i in places],
        "wrong": [_wrong(score, i, logs) for _, score, i in places],
        "coverage": [text.percent(score.coverage[i], logs) for _, score, i in places],
        "width": [text.short(score.mean_width[i]) for _, score, i in places],
        "÷ bound": [text.to_error(score.width[i], 0.04) for _, score, i in places],
        "error": [text.short(score.error[i]) for _, score, i in places],
    }
    if not np.isfinite(start.width).any():
        del columns["÷ bound"]
    note = (
        f"Over {logs:,} logs. Wrong is a share of all of them, and coverage of those that gave an "
        "interval. The error is the point estimate's root mean square, with an interval or without."
    )
    shares = {**statuses, "wrong winner": wrong_winner}
    verdicts = {"n": [text.count(n) for n in lengths]}
    verdicts |= {name: [text.percent(s, logs) for s in each] for name, each in shares.items()}
    if states is not None:
        verdicts["worst state wrong"] = [_wrong(states, i, logs) for i in range(len(lengths))]
    return [
        Table.of("The target's start value", columns, note),
        Table.of("What estimate said", verdicts),
    ]
