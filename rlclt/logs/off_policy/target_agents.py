"""A target that is code, asked about each of a log's states."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlclt.base import progress
from rlclt.base.errors import PluginError, RlcltError, some_of
from rlclt.base.types import Array, Floats, Ints
from rlclt.logs.log import Log
from rlclt.logs.off_policy.target_tables import numbered_actions, order_notices
from rlclt.logs.off_policy.targets import Target, action_features, logged_actions, require_room
from rlclt.sources.policies import agents
from rlclt.sources.policies.policy_tables import interpreted
from rlclt.tables.cells import label_of

# Enough calls to notice an agent that explores once in a thousand steps.
_PROBE_CALLS = 10_000
_MOST_CALLS = 400_000
_CALLS_A_VISIT = 10
_FEWEST_DRAWS = 8
_MOST_DRAWS = 2_000
STARTS_SHOWN = 10
"""How many of a continuous log's first states get values, unless the user lists others."""

Ask = Callable[[int], Array | agents.Density]


def agent_target(agent: Any, name: str, log: Log, seed: int) -> Target:
    with agents.seeded(agent, seed):
        ask = _asker(agent, log)
        if log.continuous_actions:
            return _of_points(ask, name, log, np.random.default_rng(seed))
        return _of_choices(ask, name, log)


def _asker(agent: Any, log: Log) -> Ask:
    """A log does not say whether an observation was a number or an array of one, so try both."""
    ask, labels = agents.asker(agent, words=True), log.labels
    plain = labels.tolist()
    forms: list[Callable[[int], Any]] = [plain.__getitem__, lambda i: np.atleast_1d(plain[i])]
    if log.continuous:
        forms = [lambda i: labels[i].copy(), lambda i: plain[i][0]][: 1 + (labels.shape[1] == 1)]
    failures = []
    for form in forms:
        try:
            ask(form(0))
        except PluginError as error:
            failures.append(error)
        else:
            return lambda state: ask(form(state))
    raise PluginError(
        f"{failures[0]} It was given the log's observation {forms[0](0)!r}. Check that the target "
        "is for this log's observations; a dict comes flattened, in the order of its keys."
    ) from failures[0]


def _calls(log: Log) -> Ints:
    """How often to ask a random agent about each state, so that its draws add little error.

    A state that is met once needs one draw, which the TD errors treat as any other noise.
    """
    visits = np.bincount(log.state, minlength=len(log.labels))
    wanted = np.ceil(visits * min(_CALLS_A_VISIT, _MOST_CALLS / len(log))).astype(np.int64)
    needed, reported = np.where(visits > 1, wanted, 1), np.ones(len(visits), dtype=bool)
    if log.continuous:
        reported[log.state] = reported[log.next_state[log.next_state >= 0]] = False
        reported[log.state[log.firsts[:STARTS_SHOWN]]] = True
    # A state whose own value is reported needs many draws, however seldom it is met.
    plenty = np.clip(_MOST_CALLS // (4 * reported.sum()), 2, _MOST_DRAWS)
    return np.where(reported, np.maximum(needed, plenty), needed)


def _answers(ask: Ask, log: Log) -> tuple[list[Any], Ints]:
    """The agent's answers, and the state of each: several a state, if they are random."""
    states = np.arange(len(log.labels))
    with progress.task("Asking the target", len(states)) as advance:
        answers = list(_advancing(map(ask, states.tolist()), advance))
    calls = _calls(log)
    repeated = np.flatnonzero(calls > 1)
    probes = np.resize(repeated, min(_PROBE_CALLS, calls[repeated].sum())).tolist()
    if isinstance(answers[0], agents.Density) or all(
        np.array_equal(agents.numbers(ask(state)), answers[state]) for state in probes
    ):
        return answers, states
    more = np.repeat(states, calls - 1)
    with progress.task("Asking the target again", len(more)) as advance:
        answers += _advancing(map(ask, more.tolist()), advance)
    return answers, np.append(states, more)


def _advancing(items: Iterator[Any], advance: progress.Advance) -> Iterator[Any]:
    for count, item in enumerate(items, 1):
        if count % 1024 == 0:
            advance(1024)
        yield item


def _of_choices(ask: Ask, name: str, log: Log) -> Target:
    answers, state = _answers(ask, log)
    sizes = np.array([agents.numbers(answer).size for answer in answers])
    actions, listed = logged_actions(log), np.flatnonzero(sizes != 1)
    if len(listed):
        actions = numbered_actions(log, int(sizes[listed[0]]))
        if (sizes[listed] != len(actions)).any():
            raise _misfit(log, f"{some_of(np.unique(sizes[listed]))} numbers at once")
    named = [answer.item() for answer in answers if answer.size == 1]
    labels = {answer: label_of(answer) for answer in set(named)}
    for label in sorted(set(labels.values()) - set(actions), key=str):
        if type(label) not in map(type, actions):
            raise _misfit(log, f"the action {label!r}")
        actions.append(label)
    require_room(log, len(actions))
    table = np.zeros((len(log.labels), len(actions)))
    notices: tuple[str, ...] = ()
    place = {answer: actions.index(label) for answer, label in labels.items()}
    np.add.at(table, (state[sizes == 1], np.array([place[a] for a in named], dtype=int)), 1)
    if len(listed):
        rows = np.array([answers[index].ravel() for index in listed])
        read = interpreted(rows, log.labels[state[listed]])
        np.add.at(table[:, : rows.shape[1]], state[listed], read.probabilities)
        notices = (*order_notices(actions[: rows.shape[1]]), *read.notices)
    calls = np.bincount(state)
    target = Target.of_table(name, table / calls[:, None], log, actions)
    if len(state) == len(calls):
        return dataclasses.replace(target, notices=notices)
    random = (
        "The target draws its actions, so its probabilities are estimated from its calls, and the "
        "interval allows for that. Return the probabilities themselves for a narrower one."
    )
    return dataclasses.replace(target, draws=calls, notices=(*notices, random))


def _misfit(log: Log, answer: str) -> RlcltError:
    return RlcltError(
        f"The target gave {answer}, but the log's actions are {some_of(logged_actions(log))}. It "
        "must give one such action, or a probability or Q-value for each."
    )


def _of_points(ask: Ask, name: str, log: Log, rng: np.random.Generator) -> Target:
    answers, state = _answers(ask, log)
    logged, chance = np.asarray(log.action_labels, dtype=np.float64), log.target_prob
    if all(isinstance(answer, agents.Density) for answer in answers):
        rows = zip(log.state.tolist(), logged[log.action], strict=True)
        chance = np.exp([answers[place].logp(action) for place, action in rows])
        draws = np.maximum(_calls(log), _FEWEST_DRAWS)
        answers = [a for law, n in zip(answers, draws, strict=True) for a in law.draws(int(n), rng)]
        state = np.repeat(state, draws)
    fitting = (
        isinstance(a, np.ndarray) and a.dtype.kind == "f" and a.size == logged.shape[1]
        for a in answers
    )
    if not all(fitting) or not np.isfinite(points := np.reshape(answers, (len(state), -1))).all():
        raise RlcltError(
            f"The log's actions are {logged.shape[1]} continuous numbers. The target must always "
            "give that many, or always a law such as scipy.stats.norm(mean, 0.2)."
        )
    calls = np.bincount(state)
    expected = np.column_stack([np.bincount(state, f) for f in action_features(log, points).T])
    assert log.action is not None
    return Target(
        name,
        expected / calls[:, None],
        log.action,
        basis=action_features(log, logged),
        points=_some_of_each(points, state, calls),
        chance=chance,
    )


def _some_of_each(points: Floats, state: Ints, calls: Ints) -> Floats:
    """(states, draws, axes), repeating the draws of a state that has too few."""
    places = np.arange(min(calls.max(), _FEWEST_DRAWS)) % calls[:, None]
    firsts = calls.cumsum() - calls
    return np.asarray(points[np.argsort(state, kind="stable")[firsts[:, None] + places]])
