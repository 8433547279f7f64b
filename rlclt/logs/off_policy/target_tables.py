"""A target that is a table or a spec, read against a log.

A log shows only some of the states and actions, so the table's own shape says how many there are.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.checks import as_floats
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import is_numpy
from rlclt.base.types import Array, Floats
from rlclt.chains import graph
from rlclt.chains.transitions import Transitions
from rlclt.hooks.specs import Spec, names_code, names_file
from rlclt.logs.log import Log
from rlclt.logs.off_policy.targets import Target, logged_actions, require_room
from rlclt.sources.policies.policy_tables import (
    Context,
    EpsilonGreedy,
    Softmax,
    is_uniform,
    policy_table,
)
from rlclt.tables.cells import label_array, label_of
from rlclt.tables.reading import read_table
from rlclt.tables.state_tables import policy_in_file


def _numbered(seen: list[Any], count: int) -> list[Any] | None:
    """`count` whole numbers that include those seen: from 0 or, if that cannot be, from 1."""
    if all(isinstance(label, int) for label in seen):
        for first in (0, 1):
            if first <= min(seen) and max(seen) < first + count:
                return list(range(first, first + count))
    return None


def numbered_actions(log: Log, count: int) -> list[Any]:
    """The actions that `count` numbers in a row stand for; the log's own, if none fit."""
    return _numbered(logged_actions(log), count) or logged_actions(log)


def order_notices(actions: list[Any]) -> tuple[str, ...]:
    """Numbers in a row stand for the actions 0, 1, 2, …; any other order has to be said."""
    if actions == list(range(len(actions))):
        return ()
    return (f"The target's numbers are taken to be for the actions {some_of(actions, 12)}.",)


def plans(policy: Any) -> bool:
    """Whether a policy is worked out from the dynamics, as `optimal` is."""
    return _content(policy) is None and not is_uniform(policy)


def table_target(policy: Any, log: Log, gamma: float) -> Target:
    """A policy that brings its own table, in memory or in a file."""
    content = _content(policy)
    failures = []
    for reading in _readings(content, log):
        try:
            return _read(policy, *reading(), log, gamma)
        except RlcltError as error:
            failures.append(error)
    raise RlcltError(f"The target does not fit the log. {failures[0]}") from failures[0]


def _content(policy: Any) -> Any:
    """The table or file behind a policy, or None if it has none."""
    if isinstance(policy, EpsilonGreedy | Softmax):
        return policy.q
    if isinstance(policy, str) and not (names_file(policy) or names_code(policy)):
        return Spec.parse(policy).options.get("q")
    return policy


def _readings(content: Any, log: Log) -> Iterator[Callable[[], tuple[Any, list[str]]]]:
    """Ways to get the table and its notices. What a column is depends on the numbers of states
    and actions, of which a log gives only lower bounds.
    """
    if isinstance(content, pd.DataFrame):
        yield lambda: (_entries_of_frame(content, log), [])
        return
    if not names_file(content):
        yield lambda: (dict(content.items()) if isinstance(content, pd.Series) else content, [])
        return
    seen, rows, width = log.labels.tolist(), 0, 0
    if not is_numpy(content) and Path(content).suffix.lower() != ".json":
        table = read_table(content)
        rows, width = len(table), table.width
    logged = logged_actions(log)
    numbered = _numbered(logged, 10**4) is not None
    fewest = max(logged) + 1 if numbered else len(logged)
    counts = [fewest, *(count for count in (width, width - 1) if numbered and count > fewest)]
    names = () if numbered else tuple(map(str, logged))
    # A header of 0, 1, 2, … would look like one more row.
    states = [each for size in (rows - 1, rows) if (each := _numbered(seen, size))] or [seen]
    for count, labels in itertools.product(counts, states):
        yield functools.partial(
            policy_in_file, content, label_array(labels), np.arange(count), names
        )


def _entries_of_frame(frame: pd.DataFrame, log: Log) -> dict[Any, Any]:
    """The index is the state, unless a column is."""
    frame = frame.set_index("state") if "state" in frame.columns else frame
    headed = set(map(label_of, frame.columns)) >= set(logged_actions(log))
    rows = frame.to_dict("index").values() if headed else frame.to_numpy()
    return dict(zip(frame.index, rows, strict=True))


def _read(policy: Any, table: Any, notices: list[str], log: Log, gamma: float) -> Target:
    keyed = _by_state(table, log)
    actions = _actions_of(keyed, log)
    require_room(log, len(actions))
    place = {action: index for index, action in enumerate(actions)}
    indexed = {state: _by_index(entry, place) for state, entry in keyed.items()}
    context = Context(label_array(list(keyed)), np.arange(len(actions)), _no_dynamics, gamma)
    read = policy_table(_with_table(policy, indexed), context)
    row = {label: index for index, label in enumerate(keyed)}
    padded = np.vstack([read.probabilities, np.zeros(len(actions))])
    probabilities = padded[[row.get(label, -1) for label in log.labels.tolist()]]
    _require_reached_rows(probabilities, log, actions)
    name = str(policy) if isinstance(policy, str | Path) else "the target"
    target = Target.of_table(name, probabilities, log, actions)
    by_place = any(np.size(entry) > 1 for entry in keyed.values())
    order = order_notices(actions) if by_place and not names_file(_content(policy)) else ()
    return dataclasses.replace(target, notices=(*notices, *order, *read.notices))


def _no_dynamics() -> Transitions:
    raise AssertionError("a policy with a table of its own does not plan")


def _with_table(policy: Any, table: Mapping[Any, Any]) -> Any:
    if isinstance(policy, EpsilonGreedy | Softmax):
        return dataclasses.replace(policy, q=table)
    if isinstance(policy, str) and not names_file(policy):
        spec = Spec.parse(policy)
        rule = {"epsilon-greedy": EpsilonGreedy, "softmax": Softmax}.get(spec.name.lower())
        return policy if rule is None else _with_table(spec.build(rule), table)
    return table


def _by_state(table: Any, log: Log) -> dict[Any, Any]:
    """Entries by the label of their state. An array's rows are numbered, or in the log's order."""
    if isinstance(table, Mapping):
        return {label_of(state): entry for state, entry in table.items()}
    values, seen = as_floats(table, "The target", finite=False), log.labels.tolist()
    labels = _numbered(seen, len(values)) if values.ndim in (1, 2) else None
    if isinstance(seen[0], tuple) and values.ndim - len(seen[0]) in (0, 1):
        labels = list(np.ndindex(values.shape[: len(seen[0])]))
        values = values.reshape(len(labels), -1)
    if labels is None and values.ndim in (1, 2) and len(values) == len(seen):
        labels = seen
    if labels is None:
        raise RlcltError(
            f"It has shape {values.shape}, but the log's {len(seen):,} states run from {seen[0]} "
            f"to {seen[-1]}. Give a row for each, or a table that names its states."
        )
    return dict(zip(labels, values, strict=True))


def _actions_of(keyed: Mapping[Any, Any], log: Log) -> list[Any]:
    """The log's actions, and those that only the table has."""
    actions, named = logged_actions(log), set()
    sizes = {np.size(entry) for entry in keyed.values() if not isinstance(entry, Mapping)} - {1}
    if sizes:
        actions = numbered_actions(log, max(sizes))
        if sizes != {len(actions)}:
            raise RlcltError(
                f"Its rows have {some_of(sorted(sizes))} numbers, but the log's actions are "
                f"{some_of(actions)}. Give one probability or Q-value for each action."
            )
    for entry in keyed.values():
        if isinstance(entry, Mapping):
            named |= set(map(label_of, entry))
        elif np.size(entry) == 1 and not _is_blank(entry):
            named.add(label_of(np.asarray(entry).item()))
    new = sorted(named - set(actions), key=str)
    if foreign := [action for action in new if type(action) not in map(type, actions)]:
        raise RlcltError(
            f"It names the actions {some_of(foreign)}, but the log's are {some_of(actions)}. Name "
            "them alike."
        )
    return actions + new


def _is_blank(entry: Any) -> bool:
    value = np.asarray(entry).item()
    return value is None or value != value


def _by_index(entry: Any, place: Mapping[Any, int]) -> Any:
    """An entry with each action's name replaced by its place."""
    if isinstance(entry, Mapping):
        return {place[label_of(action)]: value for action, value in entry.items()}
    if np.size(entry) != 1:
        return entry
    return np.nan if _is_blank(entry) else place[label_of(np.asarray(entry).item())]


def _require_reached_rows(probabilities: Floats, log: Log, actions: list[Any]) -> None:
    """A table may leave out the states that it does not lead to."""
    target = Target.of_table("", probabilities, log, actions)
    assert target.chance is not None
    left = np.bincount(log.state, minlength=len(log.labels)) > 0
    silent = left & ~probabilities.any(axis=1)
    if not silent.any():
        return
    going = (target.chance > 0) & ~log.terminated & (log.next_state >= 0)
    steps = Transitions.of(log.state[going], log.next_state[going], 0.0)
    starts = np.unique(log.state[log.firsts])
    reached: Array = graph.reachable(graph.with_restart_node(steps, len(log.labels), None), starts)
    if missing := log.labels[np.intersect1d(reached, np.flatnonzero(silent))].tolist():
        raise RlcltError(f"It has no action for the states {some_of(missing)}, which it reaches.")
