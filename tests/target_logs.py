"""Logs with actions from a plain simulator, and exact answers from dense solves."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

import rlclt
from mdps import SMALL
from support import INPUTS

TARGET = json.loads((INPUTS / "small_mdp_target.json").read_text())


def draw(chances, rng):
    return (chances.cumsum(axis=1)[:, :-1] <= rng.random((len(chances), 1))).sum(axis=1)


@dataclass(frozen=True)
class Mdp:
    """P is (states, actions, states). Each step terminates with the chance `stop`."""

    P: np.ndarray
    reward: np.ndarray
    start: np.ndarray
    stop: float = 0.0
    noise: float = 0.0

    @classmethod
    def random(cls, seed, states=4, actions=2, stop=0.25):
        rng = np.random.default_rng(seed)
        moves = rng.dirichlet(np.ones(states), (states, actions))
        reward, start = rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states))
        return cls(moves, reward, start, stop, noise=0.3)

    def policy(self, seed):
        return np.random.default_rng(seed).dirichlet(np.full(self.P.shape[1], 3), len(self.P))

    def values(self, policy, gamma, horizon=2_000):
        onward = gamma * (1 - self.stop) * np.einsum("sa,sat->st", policy, self.P)
        left = np.eye(len(onward)) - np.linalg.matrix_power(onward, horizon)
        return np.linalg.solve(np.eye(len(onward)) - onward, left @ (policy * self.reward).sum(1))

    def value(self, policy, gamma, horizon=2_000):
        return self.start @ self.values(policy, gamma, horizon)

    def log(self, policy, episodes, seed=0, limit=60):
        rng, rows = np.random.default_rng(seed), []
        running, state = np.arange(episodes), rng.choice(len(self.P), episodes, p=self.start)
        for step in range(limit):
            action = draw(policy[state], rng)
            following, ended = draw(self.P[state, action], rng), rng.random(len(state)) < self.stop
            rows.append(
                {
                    "episode": running,
                    "state": state,
                    "action": action,
                    "action_prob": policy[state, action],
                    "reward": self.reward[state, action] + self.noise * rng.normal(size=len(state)),
                    "next_state": following,
                    "terminated": ended,
                    "truncated": ~ended & (step == limit - 1),
                }
            )
            running, state = running[~ended], following[~ended]
        frame = pd.DataFrame({key: np.concatenate([row[key] for row in rows]) for key in rows[0]})
        return frame.sort_values("episode", kind="stable", ignore_index=True)


SMALL_MDP = Mdp(np.array(SMALL["P"]), np.array(SMALL["reward"]), np.array([1.0, 0, 0]))
BEHAVIOUR, SMALL_TARGET = np.array(SMALL["behaviour"]), np.array(TARGET["target"])


def small_problem():
    chain = rlclt.Chain.from_matrix(SMALL_MDP.P, SMALL_MDP.reward, start=0, policy=BEHAVIOUR)
    return rlclt.Problem(chain, SMALL["gamma"])


def holds(estimate, truth, widest):
    """An interval no wider than `widest`, and a value within that: about 4 standard errors."""
    return estimate.high - estimate.low < widest and abs(estimate.value - truth) < widest
