"""Any policy as (observations, actions) probabilities."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rlclt.base.checks import ROUNDING, as_discount, as_floats
from rlclt.base.errors import RlcltError, some_of, unknown_name
from rlclt.base.types import Array, Floats, Ints
from rlclt.chains.model import Model
from rlclt.chains.transitions import Transitions
from rlclt.hooks.registry import import_object
from rlclt.hooks.specs import Spec, names_code, names_file
from rlclt.sources.policies import agents
from rlclt.sources.policies.planning import greedy_actions, optimal_q
from rlclt.tables.actions import action_named, known_action_names
from rlclt.tables.cells import label_of
from rlclt.tables.policies import policy_in_table
from rlclt.tables.reading import Table
from rlclt.tables.state_tables import policy_in_file

_TIES = "ties go to the lowest action"
# Single precision leaves 1 − 0.8 − 0.2 at about −1e-8.
_ROUND_OFF = 1e-6
# Some mask an action with the lowest number of their type.
_MASKED = -1e30


@dataclass(frozen=True, eq=False)
class Context:
    """What a policy is read against. `dynamics` is called only by policies that plan."""

    labels: Array
    actions: Ints
    dynamics: Callable[[], Transitions]
    gamma: float
    needed: Ints | None = None
    """The observations at which an action can be asked for; None for all."""
    action_names: tuple[str, ...] = ()
    """In the order of `actions`, where they are known."""

    @classmethod
    def of(cls, model: Model, gamma: float) -> "Context":
        dynamics = model.dynamics
        assert model.policy is not None
        assert dynamics is not None
        actions = np.arange(model.policy.shape[1]) + model.origin.first_action
        names = model.origin.details.get("actions") or known_action_names(model.origin.name)
        needed, known = np.unique(dynamics.state), tuple(map(str, names))
        return cls(model.observations, actions, lambda: dynamics, gamma, needed, known)

    def __post_init__(self) -> None:
        if len(self.action_names) != len(self.actions):  # a wrapper has changed the actions
            object.__setattr__(self, "action_names", ())

    def action(self, given: Any) -> Any:
        """The number of an action that is given by its name; anything else, as it is."""
        place = action_named(given, self.action_names) if self._is_name(given) else None
        return label_of(given) if place is None else int(self.actions[place])

    def _is_name(self, given: Any) -> bool:
        return isinstance(label_of(given), str) or str(label_of(given)) in self.action_names

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.labels), len(self.actions)


@dataclass(frozen=True, eq=False)
class PolicyTable:
    """A row is all zeros where the policy says nothing; that matters only if it is reached."""

    probabilities: Floats
    name: str
    notices: tuple[str, ...] = ()
    calls: int | None = None
    """For a random agent, how many calls each row was estimated from."""


@dataclass(frozen=True)
class EpsilonGreedy:
    """A uniform action with probability `epsilon`, and otherwise the best by `q` (or by Q*).

    An action whose Q-value is −∞ is masked, and is never taken.

    Args:
        epsilon: The chance of exploring.
        q: Q-values by observation and action, as an array, a dict, a data frame or a file.
        gamma: The discount for Q*, if it is not the problem's.

    Example:
        >>> EpsilonGreedy(0.2).probabilities(np.array([[1.0, 3.0, -np.inf]])).round(2)
        array([[0.1, 0.9, 0. ]])
    """

    epsilon: float = 0.1
    q: Any = None
    gamma: float | None = None

    def probabilities(self, q: Floats) -> Floats:
        """Each action's chance, for Q-values with a row for each observation."""
        if not 0 <= self.epsilon <= 1:
            raise RlcltError(f"epsilon must lie between 0 and 1, not {self.epsilon}.")
        greedy = greedy_actions(q)[:, None] == np.arange(q.shape[1])
        allowed = q > _MASKED
        exploring = self.epsilon / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
        return np.asarray((1 - self.epsilon) * greedy + exploring * allowed)


@dataclass(frozen=True)
class Softmax:
    """Probabilities in proportion to exp(q/temperature), with Q* where `q` is not given.

    Args:
        temperature: The larger, the nearer to uniform.
        q: Q-values by observation and action, as an array, a dict, a data frame or a file.
        gamma: The discount for Q*, if it is not the problem's.

    Example:
        >>> Softmax(1.0).probabilities(np.log([[1.0, 3.0]])).round(2)
        array([[0.25, 0.75]])
    """

    temperature: float = 1.0
    q: Any = None
    gamma: float | None = None

    def probabilities(self, q: Floats) -> Floats:
        """Each action's chance, for Q-values with a row for each observation."""
        if not self.temperature > 0:
            raise RlcltError(f"temperature must be above 0, not {self.temperature}.")
        return np.asarray(special.softmax(q / self.temperature, axis=1))


def _optimal(gamma: float | None = None) -> EpsilonGreedy:
    return EpsilonGreedy(0.0, gamma=gamma)


_SPECS: dict[str, Callable[..., Any]] = {
    "uniform": lambda: None,
    "optimal": _optimal,
    "epsilon-greedy": EpsilonGreedy,
    "softmax": Softmax,
}


def is_uniform(policy: Any) -> bool:
    return isinstance(policy, str) and policy.strip().lower() == "uniform"


def loaded(policy: Any) -> Any:
    """`policy` itself, or the object that file.py:name names."""
    return import_object(policy) if names_code(policy) else policy


def policy_table(policy: Any, context: Context) -> PolicyTable:
    given, policy = policy, loaded(policy)
    if isinstance(policy, str) and not names_file(policy):
        spec = Spec.parse(policy)
        if spec.name.lower() not in _SPECS:
            raise unknown_name("policy", spec.name, _SPECS)
        policy = spec.build(_SPECS[spec.name.lower()])
    if policy is None:
        table = PolicyTable(np.full(context.shape, 1 / len(context.actions)), "uniform")
    elif isinstance(policy, EpsilonGreedy | Softmax):
        table = _over_q(policy, context)
    elif agents.is_agent(policy):
        table = _of_agent(policy, context)
    else:
        rows, notices = _rows(policy, context)
        rows, scale = _on_the_usual_scale(rows)
        table = interpreted(rows, context.labels)
        table = dataclasses.replace(table, notices=(*notices, *scale, *table.notices))
    named = isinstance(given, str) or names_file(given)
    return dataclasses.replace(table, name=str(given)) if named else table


def _over_q(rule: EpsilonGreedy | Softmax, context: Context) -> PolicyTable:
    notices: list[str] = []
    if rule.q is None:
        gamma = as_discount(context.gamma if rule.gamma is None else rule.gamma)
        q, source = optimal_q(context.dynamics(), context.shape, gamma), f"Q* for γ = {gamma:g}"
    else:
        (q, notices), source = _rows(rule.q, context), "the given Q-values"
    stated = _stated(q, context.labels)
    probabilities = np.zeros(context.shape)
    probabilities[stated] = rule.probabilities(q[stated])
    ties = f"; {_TIES}" if isinstance(rule, EpsilonGreedy) else ""
    notices.append(f"The policy acts on {source}{ties}.")
    return PolicyTable(probabilities, type(rule).__name__, tuple(notices))


def _of_agent(agent: Any, context: Context) -> PolicyTable:
    asked = np.arange(len(context.labels)) if context.needed is None else context.needed
    notices: set[str] = set()

    def as_probabilities(rows: Floats) -> Floats:
        table = interpreted(rows, context.labels[asked])
        notices.update(table.notices)
        return table.probabilities

    probabilities = np.zeros(context.shape)
    probabilities[asked], calls = agents.tabulate(
        agent, context.labels, context.actions, asked, as_probabilities
    )
    if calls:
        notices.add(
            f"The policy is random, so its probabilities are estimates, from {calls:,} calls in "
            "each state. Return the probabilities themselves for an exact chain."
        )
    return PolicyTable(probabilities, agents.agent_name(agent), tuple(sorted(notices)), calls)


def _rows(policy: Any, context: Context) -> tuple[Floats, list[str]]:
    """One number for each observation and action, with NaN rows where there is no entry."""
    notices: list[str] = []
    known = context.labels, context.actions, context.action_names
    if names_file(policy):
        policy, notices = policy_in_file(policy, *known)
    elif isinstance(policy, pd.Series):
        policy = dict(policy.items())
    elif isinstance(policy, pd.DataFrame):
        # The index is the state, unless a column is.
        states = [("index", pd.Series([str(label_of(label)) for label in policy.index]))]
        columns = Table.of(policy.reset_index(drop=True), "the policy")
        named = zip(columns.header or [], (own for _, own in columns.frame.items()), strict=True)
        policy, notices = policy_in_table(Table.of_arrays([*states, *named], "the policy"), *known)
    by_state = isinstance(policy, list) and len(policy) == len(context.labels)
    if by_state and all(isinstance(entry, str | Mapping) for entry in policy):
        policy = dict(zip(context.labels.tolist(), policy, strict=True))
    read = _rows_of_mapping if isinstance(policy, Mapping) else _rows_of_array
    return read(policy, context), notices


def _rows_of_array(policy: Any, context: Context) -> Floats:
    if isinstance(policy, np.ma.MaskedArray):
        policy = np.ma.filled(policy.astype(np.float64), -np.inf)
    values = as_floats(policy, "The policy", finite=False)
    n_states, n_actions = context.shape
    axes = (
        tuple(len(set(axis)) for axis in zip(*context.labels, strict=True))
        if isinstance(context.labels[0], tuple)
        else ()
    )
    if (
        values.shape in ((n_states, n_actions), (*axes, n_actions))
        and values.size == n_states * n_actions
    ):
        return values.reshape(context.shape)
    if values.shape in ((n_states,), (n_states, 1), axes) and values.size == n_states:
        return _rows_of_mapping(
            dict(zip(context.labels.tolist(), values.ravel(), strict=True)), context
        )
    raise RlcltError(
        f"The policy has shape {values.shape}, but the environment has {n_states} observations "
        f"and {n_actions} actions. Give {context.shape} probabilities or Q-values, or {n_states} "
        "actions."
    )


def _rows_of_mapping(policy: Mapping[Any, Any], context: Context) -> Floats:
    place = {label: index for index, label in enumerate(context.labels.tolist())}
    rows = np.full(context.shape, np.nan)
    unknown = [key for key in policy if label_of(key) not in place]
    if unknown:
        raise RlcltError(
            f"The policy names {some_of(unknown, 4)}, which the environment does not have. Its "
            f"observations run from {context.labels[0]} to {context.labels[-1]}: use those."
        )
    for key, entry in policy.items():
        if isinstance(entry, Mapping):
            entry = _by_action(entry, context, key)
        elif np.ndim(entry) == 0 and isinstance(entry := context.action(entry), str):
            raise _unknown_actions([entry], context, key)
        answer = as_floats(entry, f"The policy at {key}", finite=False)
        if answer.size == len(context.actions) > 1:
            rows[place[label_of(key)]] = answer.ravel()
        elif not np.isnan(answer).all():
            rows[place[label_of(key)]] = agents.as_row(answer, context.actions, key)
    return rows


def _by_action(entry: Mapping[Any, Any], context: Context, state: Any) -> list[float]:
    values = {context.action(action): value for action, value in entry.items()}
    if unknown := [action for action in values if action not in context.actions.tolist()]:
        raise _unknown_actions(unknown, context, state)
    given = as_floats(list(values.values()), f"The policy at {state}", finite=False)
    total = given.sum() / (100 if given.sum() > 50 else 1)
    absent = 0.0 if given.min(initial=0) >= -_ROUND_OFF and abs(total - 1) <= ROUNDING else np.nan
    return [values.get(action, absent) for action in context.actions.tolist()]


def _unknown_actions(given: list[Any], context: Context, state: Any) -> RlcltError:
    return RlcltError(
        f"At {state} the policy names the actions {some_of(given, 4)}, but they are "
        f"{some_of(context.action_names or context.actions, 12)}. Use those, and key a dict by "
        "observation first, and then by action."
    )


def _on_the_usual_scale(rows: Floats) -> tuple[Floats, list[str]]:
    """Probabilities, if every row is in percentages or logarithms, or leaves its zeros blank."""
    stated = ~np.isnan(rows).all(axis=1, keepdims=True)
    finite = np.where(rows > _MASKED, rows, 0.0)
    used = finite[finite.any(axis=1)]
    if not len(used):
        return rows, []
    totals, filled = used.sum(axis=1), np.where(stated, finite, np.nan)
    if (used >= -100 * _ROUND_OFF).all():
        # Each entry is off by up to half of its last digit.
        slack = min(0.5 * rows.shape[1], 3) / (10 if (used % 1).any() else 1)
        if (np.abs(totals - 100) <= slack).all():
            return filled / 100, ["The policy's rows sum to 100, so they are percentages."]
        if (np.abs(totals - 1) <= ROUNDING).all():
            return filled, []
    elif (used <= _ROUND_OFF).all():
        chances = np.exp(rows)
        if (np.abs(chances[finite.any(axis=1)].sum(axis=1) - 1) <= 1e-4).all():
            zeros = (rows == 0).all(axis=1, keepdims=True)
            return np.where(zeros, 0, chances), [
                "The policy's rows are logarithms of probabilities."
            ]
    return rows, []


def _stated(rows: Floats, labels: Array) -> np.ndarray:
    """Which rows say something. −∞ may mask an action, but a stray NaN would win an argmax."""
    stated = ~np.isnan(rows).all(axis=1) & ~(rows <= _MASKED).all(axis=1)
    broken = stated & (np.isnan(rows) | np.isposinf(rows)).any(axis=1)
    if broken.any():
        raise RlcltError(
            f"The policy's row for observation {labels[broken][0]} has a NaN, a gap or an "
            "infinity. Give every action a number."
        )
    return np.asarray(stated)


def interpreted(rows: Floats, labels: Array) -> PolicyTable:
    """Rows as probabilities if they are, and otherwise as Q-values to act greedily on."""
    stated = _stated(rows, labels)
    chances = np.where(rows > _MASKED, rows, 0.0)
    used = stated & chances.any(axis=1)  # terminal states are often left at zero
    fitting = np.asarray((chances >= -_ROUND_OFF).all(axis=1))
    chances = np.where(fitting[:, None], np.maximum(chances, 0), chances)
    totals = np.where(used, chances.sum(axis=1), 1.0)
    # Two-digit rounding, as in 0.33, misses by up to half a hundredth for each action.
    close = np.abs(totals - 1) <= min(0.005 * rows.shape[1], 0.03) + 1e-9
    fitting &= used & close
    probabilities = np.zeros(rows.shape)
    if 2 * fitting.sum() < used.sum() or not used.any():
        probabilities[stated] = EpsilonGreedy(0.0).probabilities(rows[stated])
        notice = (
            "The policy's rows are not probabilities, so they are Q-values: it is greedy, and "
            f"{_TIES}."
        )
        return PolicyTable(probabilities, "Q-values", (notice,))
    if (used & ~fitting).any():
        row = np.argmax(used & ~fitting)
        raise RlcltError(
            f"The policy's rows are probabilities, but that of observation {labels[row]} is "
            f"{some_of(rows[row].round(6), 8)}, with a sum of {totals[row]:.6g}. Correct it or, if "
            "these are Q-values, use epsilon-greedy:epsilon=0,q=FILE."
        )
    probabilities[used] = chances[used] / totals[used, None]
    gap = np.abs(totals - 1).max()
    notices = (f"Renormalised policy rows that missed a sum of 1 by up to {gap:.1g}.",)
    return PolicyTable(probabilities, "probabilities", notices if gap > 1e-12 else ())


def silent_at(label: Any) -> RlcltError:
    return RlcltError(
        f"The policy has no action for observation {label}, which it reaches. Add one."
    )
