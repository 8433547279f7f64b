"""The tables of `estimate` with a target."""

from collections.abc import Mapping

from rlclt.base import text
from rlclt.logs.estimates import Estimate, Intervals
from rlclt.logs.labels import as_entries, readable
from rlclt.logs.off_policy.model_checks import FALSE_ALARMS, Check
from rlclt.logs.off_policy.values import TargetValues
from rlclt.reports.document import Table
from rlclt.studies.logs.off_policy.results import EstimatorAnswer, Support
from rlclt.studies.logs.off_policy.verdict import share

_MOST_GAPS = 12
_WORTH_SHOWING = 0.001
_CHECKS = {
    Check.RETURNS: "it reproduces the logging policy's returns",
    Check.FEATURES: "the features fit in every region",
    Check.CLOCK: "the step within an episode does not matter",
    Check.MEMORY: "an episode's past does not matter",
    Check.DRIFT: "the log's two halves agree",
}


def tables_of(
    found: TargetValues,
    answers: Mapping[str, EstimatorAnswer],
    support: Support,
    band: Intervals,
    differences: Intervals,
    sums: Mapping[str, Estimate],
) -> list[Table]:
    tables = [_estimators(found, answers)]
    if sums:
        rows = [[name, each.text()] for name, each in sums.items()]
        tables.append(Table("Sums of the target's values", ["", "estimate [95% interval]"], rows))
    if support.gaps:
        tables.append(_gaps(support))
    if found.evaluation.checks.p_values:
        tables.append(_checks(found))
    if len(found.reported):
        tables.append(_states(found, band, differences))
    return tables


def _estimators(found: TargetValues, answers: Mapping[str, EstimatorAnswer]) -> Table:
    columns = {
        "estimator": list(answers),
        # A number with no interval is left out, as importance sampling's can be far off.
        "estimate [95% interval]": [
            f"none: {each.reason}" if each.reason else each.text() for each in answers.values()
        ],
        "effective episodes": [text.short(each.effective_episodes) for each in answers.values()],
    }
    note = f"The first is the one used. The log has {len(found.log.firsts):,} episodes."
    return Table.of("The target's start value", columns, note)


def _gaps(support: Support) -> Table:
    shown = sorted(support.gaps, key=lambda gap: (gap.tries > 0, -gap.share))[:_MOST_GAPS]
    columns = {
        "state": [gap.state for gap in shown],
        "action": [gap.action or "the target's" for gap in shown],
        "tries": [str(gap.tries) for gap in shown],
        "share": [share(gap.share) for gap in shown],
    }
    note = (
        f"{share(support.untried)} of the target's discounted future lies at or beyond an action "
        f"that was never tried, and {share(support.barely)} of its steps take one that was tried "
        "under five times."
    )
    brief = support.untried + support.barely > _WORTH_SHOWING
    return Table.of("What the log barely covers", columns, note, brief)


def _checks(found: TargetValues) -> Table:
    checks = found.evaluation.checks
    rows = [
        [_CHECKS[check], text.p_value(chance), "FAILS" if chance < FALSE_ALARMS else "passes"]
        for check, chance in checks.p_values.items()
    ]
    note = "No test can see an action that was chosen on information that the log lacks."
    return Table("Checks of the model", ["claim", "test", ""], rows, note, bool(checks.failed))


def _states(found: TargetValues, band: Intervals, differences: Intervals) -> Table:
    states = found.states
    columns = {"state": readable(as_entries(found.observations).tolist())}
    if (visits := found.visits) is not None:
        columns["visits"] = [f"{count:,}" for count in visits]
    columns["value [95% interval]"] = states.texts()
    columns["band"] = [each.partition(" ")[2] or "–" for each in band.texts()]
    columns["less the logging policy's"] = differences.texts()
    if not states.given.all():
        columns["no interval, as"] = states.reason.tolist()
    note = "The values are the model's. The band holds for all of these states at once."
    return Table.of("The target's values by state", columns, note, bool(states.given.any()))
