"""The tables of `estimate`."""

import math
from collections.abc import Mapping

from rlclt.base import text
from rlclt.logs.estimates import Estimate, Intervals, Reason
from rlclt.logs.labels import as_entries, readable
from rlclt.logs.states import Basis
from rlclt.logs.values import LogValues
from rlclt.reports.document import Table
from rlclt.studies.logs.comparing import Standings
from rlclt.studies.logs.estimate_verdict import name_of_value
from rlclt.studies.logs.results import Headline

_BASES = {
    Basis.MODEL: "The values are the Markov model's.",
    Basis.BOTH: "Each interval holds both the model's and that of the returns from there.",
    Basis.RETURNS: "Each value is the mean return after a visit, which needs no model.",
    Basis.NOTHING: "",
}


def tables_of(standings: Standings, band: Intervals, sums: Mapping[str, Estimate]) -> list[Table]:
    (name, first), several = next(iter(standings.logs.items())), len(standings.logs) > 1
    tables = [_values_table(standings, sums)]
    if several:
        tables.append(_contrasts_table(standings))
    if len(first.observations):
        title = f"By state, for {name}" if several else "By state"
        tables.append(_states_table(first, band, title, brief=not several))
    if standings.difference and len(first.observations):
        tables.append(_differences_table(standings, first))
    return tables


def _values_table(standings: Standings, sums: Mapping[str, Estimate]) -> Table:
    logs, policies = list(standings.logs.values()), list(standings.policies.values())
    options = logs[0].options
    rows = {name_of_value(Headline.START, options): [each.start for each in policies]}
    if any(each.discounted_return.value != each.start.value for each in policies):
        rows["the same within the time limit"] = [each.discounted_return for each in policies]
    rows["mean episode return"] = [each.mean_return for each in policies]
    rows["average reward a step"] = [each.average_reward for each in policies]
    if standings.headline is Headline.AVERAGE:
        rows = {"average reward a step": rows["average reward a step"]}
    cells = {name: [each.text() for each in row] for name, row in rows.items()}
    if any(each.markov_start.reason not in (Reason.NO_MODEL, Reason.NO_STARTS) for each in logs):
        assumed = "observations are Markov" if options.tabular else "features fit (Φθ*)"
        cells[f"start value if the {assumed}"] = [
            each.markov_start.text() + " (contradicted)" * bool(each.check and each.check.refuted)
            for each in logs
        ]
    cells |= {name: [each.text()] + [""] * (len(logs) - 1) for name, each in sums.items()}
    if len(logs) == 1:
        columns = ["", "estimate [95% interval]"]
        return Table("The policy", columns, [[name, *row] for name, row in cells.items()])
    cells = {"episodes": [f"{each.episodes:,}" for each in policies]} | cells
    lines = [[name, *row] for name, row in cells.items()]
    return Table("The policies, with 95% intervals", ["", *standings.logs], lines)


def _contrasts_table(standings: Standings) -> Table:
    contrasts = standings.contrasts
    columns = {
        "policies": [f"{c.first} less {c.second}" for c in contrasts],
        "difference": [c.difference.text() for c in contrasts],
        "change": [
            f"{'+' * (c.percent > 0)}{text.short(c.percent)}%" if math.isfinite(c.percent) else "–"
            for c in contrasts
        ],
        "better": [c.better or "open" for c in contrasts],
    }
    if any(c.episodes_needed for c in contrasts):
        columns["more episodes to settle"] = [
            text.roughly(c.episodes_needed) if c.episodes_needed else "–" for c in contrasts
        ]
    what = name_of_value(standings.headline, next(iter(standings.logs.values())).options)
    note = "These intervals hold all at once, 95% of the time." * (len(contrasts) > 1)
    return Table.of(f"Differences in {what}", columns, note)


def _names(found: LogValues) -> list[str]:
    return readable(as_entries(found.observations).tolist())


def _states_table(found: LogValues, band: Intervals, title: str, brief: bool) -> Table:
    columns = {"state": _names(found)}
    if (visits := found.visits) is not None:
        columns["visits"] = [f"{count:,}" for count in visits]
    columns["value [95% interval]"] = found.states.texts()
    columns["band"] = [each.partition(" ")[2] or "–" for each in band.texts()]
    if not found.options.tabular and (fitted := found.fitted()) is not None:
        columns["Φθ*, the features' fit"] = fitted.texts()
    if not found.states.given.all():
        columns["no interval, as"] = found.states.reason.tolist()
    note = f"{_BASES[found.basis]} The band holds for all of these states at once, 95% of the time."
    return Table.of(title, columns, note.strip(), brief)


def _differences_table(standings: Standings, found: LogValues) -> Table:
    difference = standings.difference
    assert difference is not None
    states = Intervals(difference.value, difference.low, difference.high, difference.reason)
    first, second = list(standings.logs)[:2]
    columns = {"state": _names(found), "difference": states.texts()}
    if not states.given.all():
        columns["no interval, as"] = states.reason.tolist()
    note = "Each interval holds by itself, 95% of the time."
    return Table.of(f"By state, {first} less {second}", columns, note, brief=False)
