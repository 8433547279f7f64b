"""From a source's model to valid transitions on the states that are kept."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from rlclt.base import limits
from rlclt.base.checks import ROUNDING, as_distribution
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Floats, Ints
from rlclt.chains import graph
from rlclt.chains.model import Model
from rlclt.chains.transitions import NO_STATE, Transitions
from rlclt.tables.cells import case_warning


@dataclass(frozen=True, eq=False)
class KeptPart:
    """The observations that are kept, and the transitions between them, sorted by state."""

    kept: Ints
    transitions: Transitions
    start: Floats | None
    notices: tuple[str, ...]
    classes: list[Ints]
    """The observations of each closed class, a set of states that the walk never leaves."""


def kept_part(model: Model) -> KeptPart:
    """The one closed class that the start reaches, or all that it reaches if there are several.

    Under a time limit every episode ends, so all that the start reaches in time is one class.
    """
    labels, table = model.observations, model.transitions
    size = len(labels)
    limits.require_within(size, limits.MAX_STATES, "states", "Merge states.")
    limits.require_within(len(table), limits.MAX_TRANSITIONS, "transitions", "Merge states.")
    _check_rows(model)
    table = table[table.probability > 0]
    start = model.start
    if start is not None:
        start = as_distribution(start, size, "The start distribution")
    elif table.terminated.any() or model.time_limit:
        raise RlcltError("The episodes end, but there is no start. Give a start state.")

    edges = graph.with_restart_node(table, size, start)
    sources = np.unique(table.state) if start is None else np.flatnonzero(start)
    nodes = graph.reachable(edges, sources, model.time_limit or np.inf)
    reached = nodes[nodes < size]
    totals = np.bincount(table.state, table.probability, minlength=size).astype(np.float64)
    notices = _check_totals(model, totals, reached)
    classes = [reached]
    if not model.time_limit:
        classes = [members[members < size] for members in graph.closed_classes(edges, nodes)]

    kept = classes[0] if len(classes) == 1 else reached
    if len(kept) < size:
        notices.append(
            f"Kept {len(kept):,} of {size:,} states. Dropped as terminal, unreachable or never "
            f"revisited: {some_of(np.delete(labels, kept))}."
        )
    if start is not None and np.delete(start, kept).any():
        notices.append(
            "The start is never revisited: the policy ends up in a part of the chain that it "
            "cannot leave. TD's limit is of that part alone."
        )
        start = None
    index = np.full(size, NO_STATE)
    index[kept] = np.arange(len(kept))
    rows = np.flatnonzero(index[table.state] != NO_STATE)
    table = table[rows[np.argsort(table.state[rows], kind="stable")]]
    table = dataclasses.replace(
        table,
        state=index[table.state],
        next_state=np.where(
            table.terminated, NO_STATE, index[table.next_state * ~table.terminated]
        ),
        probability=table.probability / _divisors(totals)[table.state],
    )
    return KeptPart(kept, table, None if start is None else start[kept], tuple(notices), classes)


def _divisors(totals: Floats) -> Floats:
    # Rows that already sum to 1 are left alone, so a saved chain loads with the same bits.
    return np.where(np.abs(totals - 1) > 1e-13, totals, 1.0)


def _check_rows(model: Model) -> None:
    table, size = model.transitions, len(model.observations)
    if not (table.probability != 0).any():
        raise RlcltError(f"{model.origin.name} has no transitions. Give at least one.")
    if table.state.min() < 0 or table.state.max() >= size:
        raise RlcltError(f"A transition leaves from outside the {size} states. Check the table.")
    outside = ~table.terminated & ((table.next_state < 0) | (table.next_state >= size))
    faults = {
        "a next state that does not exist": outside,
        "a probability that is negative or not a number": ~(table.probability >= 0),
        "a reward that is not finite": ~np.isfinite(table.reward) & (table.probability > 0),
    }
    for fault, rows in faults.items():
        if rows.any():
            state = model.observations[table.state[rows][0]]
            raise RlcltError(f"In {model.origin.name}, state {state} has {fault}. Correct it.")


def _check_totals(model: Model, totals: Floats, reached: Ints) -> list[str]:
    gaps = np.abs(totals[reached] - 1)
    if (gaps > ROUNDING).any():
        state = reached[np.argmax(gaps > ROUNDING)]
        label, doubt = model.observations[state], case_warning(model.observations)
        if totals[state] == 0:
            raise RlcltError(
                f"State {label} is reached but has no transitions. If episodes end there, let it "
                "lead to itself with no reward, or mark the transitions into it as terminated. "
                f"{doubt}".strip()
            )
        raise RlcltError(
            f"State {label}'s probabilities sum to {totals[state]:.6g}, not 1. "
            f"{doubt or 'Correct them.'}"
        )
    if gaps.max() > 1e-12:
        return [f"Renormalised probabilities that missed a sum of 1 by up to {gaps.max():.1g}."]
    return []
