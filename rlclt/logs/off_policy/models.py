"""What the two models of a log, by table and by features, have in common."""

import abc
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rlclt.base.normal import Z
from rlclt.base.types import Floats, Ints
from rlclt.logs.off_policy.timeline import Timeline

FEWEST_VISITS = 5


@dataclass(frozen=True, eq=False)
class Query:
    """The sum of weight × the value of `state` at `step`."""

    state: Ints
    weight: Floats
    step: Ints

    @classmethod
    def mean(cls, states: Ints) -> "Query":
        """The mean value of `states`, at an episode's start."""
        return cls(states, np.full(len(states), 1 / len(states)), np.zeros(len(states), np.int64))


@dataclass(frozen=True)
class Gap:
    """An action that the target takes somewhere, and that the log has seldom or never tried."""

    place: object
    """The state, or the centre of a region of continuous states."""
    action: object
    tries: int
    share: float
    """For an action never tried, the share of the target's future that hangs on it; otherwise its
    share of the target's discounted steps."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A model's answer to a query."""

    value: float
    influence: Floats
    """Each row's first-order share of the error."""
    weights: Floats
    """By how much each row's reward moves the value."""
    allowance: Floats
    """Downwards and upwards, for transitions too rare to have been seen."""
    bound: Floats
    """Downwards and upwards, for what was never tried."""
    untried: float
    """The share of the target's discounted future that lies at or beyond an untried action."""
    barely: float
    """The share of its discounted steps that are on actions with under `FEWEST_VISITS` tries."""
    gaps: list[Gap]


class Model(abc.ABC):
    """A policy's action values, fitted to a log by LSTD. They assume Markov observations."""

    timeline: Timeline
    strata: Ints
    """For each row, a number that it shares with the rows of its state and action."""
    most_states: int
    """How many states can be given an interval in a few seconds."""

    @abc.abstractmethod
    def values(self, state: Ints, step: Ints | int = 0) -> Floats: ...

    @abc.abstractmethod
    def errors(self) -> Floats:
        """Each row's TD error r + γV(s′) − Q(s, a), whether or not the fit used the row."""

    @abc.abstractmethod
    def answer(self, query: Query) -> Answer: ...

    @abc.abstractmethod
    def unexplained(self, amounts: Floats) -> Floats:
        """Numbers by row, less their regression on the state and the action."""

    def reaches(self, states: Ints) -> Floats:
        """(states, 2): how far each state's 95% interval goes downwards and upwards."""
        answers = (self.answer(Query.mean(np.array([state]))) for state in states)
        return np.array(
            [np.hypot(Z * linalg.norm(a.influence), a.allowance) + a.bound for a in answers]
        ).reshape(-1, 2)
