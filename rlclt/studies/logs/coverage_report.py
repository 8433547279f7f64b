"""The verdict and the table of `coverage`."""

import math
from collections.abc import Mapping

from rlclt.base import text
from rlclt.base.status import Status
from rlclt.base.types import Ints
from rlclt.reports.document import Table, Verdict
from rlclt.studies.logs.coverage_scores import Standing
from rlclt.studies.logs.results import Score

START = "start value"
"""The row of the start value from returns, beside the methods' rows."""

_LEADS = {
    Standing.HONEST: "Within 2 points of 95% or above it, given sampling error",
    Standing.TOO_WIDE: "Safe, but wider than they need be",
    Standing.TOO_NARROW: "Not to be trusted",
    Standing.UNCLEAR: "Too few logs to tell",
    Standing.SILENT: "Giving no intervals",
}
_STATUSES = {Standing.HONEST: Status.CALIBRATED, Standing.UNCLEAR: Status.INCONCLUSIVE}


def verdict_of(
    scores: Mapping[str, Score], standings: Mapping[str, Standing], n: int, tabular: bool
) -> Verdict:
    """The status is the first method's, unless the start value's intervals fail."""
    first = next(iter(standings))
    said = [f"On logs of {n:,} transitions, each method is judged by its worst state."]
    for standing in dict.fromkeys([standings[first], *_LEADS]):
        names = [_with_worst(name, scores[name]) for name in scores if standings[name] is standing]
        said += [f"{_LEADS[standing]}: {', '.join(names)}."] * bool(names)
    decisive = START if standings.get(START) is Standing.TOO_NARROW else first
    if len(standings.keys() - {START}) > 1:
        said.append(f"The status is that of {decisive}.")
    if not tabular:
        said.append("The methods' intervals are for Φθ*, the features' fit, not for the values.")
    return Verdict(_STATUSES.get(standings[decisive], Status.TOO_EARLY), " ".join(said))


def _with_worst(name: str, score: Score) -> str:
    return name if math.isnan(score.worst[-1]) else f"{name} ({score.worst[-1]:.0%})"


def table_of(scores: Mapping[str, Score], lengths: Ints, logs: int) -> Table:
    rows = [
        [
            name,
            text.count(n),
            text.percent(score.worst[place], logs),
            text.with_interval(*(100 * score[key][place] for key in ("coverage", "low", "high"))),
            text.percent(score.given[place], logs),
            text.to_error(score.width[place], 0.04),
        ]
        for name, score in scores.items()
        for place, n in enumerate(lengths)
    ]
    note = (
        f"Over {logs:,} logs, counting the intervals that were given. The worst of many states "
        "is a little low by chance. Width is relative to the interval that the exact Γ gives."
    )
    columns = ["method", "n", "worst state", "all states, %", "given", "width"]
    return Table("Coverage of 95% intervals", columns, rows, note)
