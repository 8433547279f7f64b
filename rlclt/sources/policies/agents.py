"""Policies that are code: callables, and agents with a Stable-Baselines3 `predict`."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base import progress
from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Floats, Ints
from rlclt.hooks.plugin import Plugin

# Enough calls to notice a policy that explores once in a thousand steps.
_PROBE_CALLS = 20_000
_ESTIMATE_CALLS = 400_000
_FEWEST_CALLS = 500


def is_agent(policy: Any) -> bool:
    return callable(policy) or hasattr(policy, "predict")


def agent_name(policy: Any) -> str:
    return str(getattr(policy, "__name__", type(policy).__name__))


@contextmanager
def seeded(agent: Any, seed: int) -> Iterator[None]:
    """Fix the random numbers that an agent draws by itself, and restore the global generators.

    Stable-Baselines3 samples from PyTorch's and NumPy's global generators, and explores with its
    own action space. A function may hide such an agent, so the generators are seeded directly too.
    """
    with ExitStack() as restore:
        if agent is not None:
            restore.callback(random.setstate, random.getstate())
            restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            if torch := sys.modules.get("torch"):
                restore.callback(torch.set_rng_state, torch.get_rng_state())
                torch.manual_seed(seed)
            owner = getattr(agent, "__self__", agent)  # the model behind `model.predict`
            if hasattr(owner, "set_random_seed"):
                Plugin("policy", agent_name(agent), owner).call("set_random_seed", seed)
        yield


@dataclass(frozen=True)
class Density:
    """A law over continuous actions that an agent gave, such as `scipy.stats.norm(mean, 0.2)`."""

    law: Plugin

    def draw(self, rng: np.random.Generator) -> Floats:
        with self.law.blamed():
            return np.asarray(self.law.instance.rvs(random_state=rng), dtype=np.float64)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, axes)"""
        with self.law.blamed():
            # A univariate law with a mean for each axis must be told the whole shape.
            axes = self.draw(rng).shape if hasattr(self.law.instance, "ppf") else ()
            drawn = self.law.instance.rvs(size=(count, *axes), random_state=rng)
            return np.asarray(drawn, dtype=np.float64).reshape(count, -1)

    def logp(self, action: Array) -> float:
        """The log-density of a whole action, whose axes a univariate law takes as independent."""
        with self.law.blamed():
            return float(np.sum(self.law.instance.logpdf(action.astype(np.float64))))


def numbers(answer: Array | Density) -> Array:
    """An answer about discrete actions."""
    if isinstance(answer, Density):
        raise RlcltError(
            "The policy gave a density, but the actions are discrete. Return one probability for "
            "each action."
        )
    return answer


def asker(policy: Any, words: bool = False) -> Callable[[Any], Array | Density]:
    """A function from an observation to what the agent answers: with `words`, maybe a name."""
    decide = getattr(policy, "predict", policy)
    plugin = Plugin("policy", agent_name(policy), policy)

    def ask(observation: Any) -> Array | Density:
        try:
            answer = decide(observation)
            # predict gives (action, recurrent state).
            paired = isinstance(answer, tuple) and len(answer) == 2
            if paired and (answer[1] is None or hasattr(policy, "predict")):
                if answer[1] is not None:
                    raise RlcltError(
                        "A recurrent agent makes no Markov chain. Use one without memory."
                    )
                answer = answer[0]
            if hasattr(answer, "logpdf"):
                return Density(Plugin("policy", plugin.name, answer))
            return np.asarray(answer, None if words and isinstance(answer, str) else np.float64)
        except Exception:
            with plugin.blamed():
                raise

    return ask


def as_row(answer: Array, actions: Ints, observation: Any) -> Floats:
    """An answer as one number for each action: an action is a row with a single 1."""
    if answer.size == 1 and answer.item() in actions:
        return np.asarray(actions == answer.item(), dtype=np.float64)
    if answer.size == len(actions) and not np.isnan(answer).any():
        return answer.ravel()
    raise RlcltError(
        f"At observation {observation} the policy gave {answer}. It must give an action from "
        f"{actions[0]} to {actions[-1]}, or {len(actions)} probabilities or Q-values."
    )


def tabulate(
    policy: Any,
    labels: Array,
    actions: Ints,
    asked: Ints,
    as_probabilities: Callable[[Floats], Floats],
) -> tuple[Floats, int | None]:
    """An agent's probabilities at labels[asked] and, if it is random, the calls behind each row."""
    ask, observations = asker(policy), labels[asked].tolist()

    def one_round() -> Floats:
        answers = [numbers(ask(observation)) for observation in observations]
        if all(answer.size == 1 for answer in answers):
            rows = np.array([answer.item() for answer in answers])[:, None] == actions
            if rows.any(axis=1).all():
                return np.asarray(rows, dtype=np.float64)
        pairs = zip(answers, observations, strict=True)
        return as_probabilities(np.array([as_row(a, actions, seen) for a, seen in pairs]))

    with seeded(policy, 0):
        first = one_round()
        if all(np.array_equal(one_round(), first) for _ in range(1 + _PROBE_CALLS // len(asked))):
            return first, None
        calls, total = max(_ESTIMATE_CALLS // len(asked), _FEWEST_CALLS), np.zeros_like(first)
        with progress.task("Asking the policy", calls) as advance:
            for _ in range(calls):
                total += one_round()
                advance(1)
        return total / calls, calls
