"""The figures of the results that have no class of their own yet."""

from rlclt.reports.figures import forecasts, paper, states
from rlclt.reports.figures.style import Drawing

_STATES = {"values": states.values, "map": states.value_map}
BY_KIND: dict[str, dict[str, Drawing]] = {
    "inspect": _STATES,
    "forecast": {
        "coverage": forecasts.coverage,
        "error": forecasts.error,
        "bounds": forecasts.bounds,
    },
    "proof": paper.PANELS,
    "reproduce": paper.PANELS,
}
