"""Small decision problems for the tests of Q-learning."""

import json
from pathlib import Path

import numpy as np

import rlclt
from rlclt_envs.tabular import TabularEnv

SMALL = json.loads((Path(__file__).parent / "inputs/small_mdp_control.json").read_text())


def chain_of(table, policy=None, start=0):
    """table[state][action] lists (probability, next state, reward, terminated)."""
    env = TabularEnv((len(table), len(table[0])), lambda s, a: table[s][a], start)
    return rlclt.Chain.from_env(env, None if policy is None else np.array(policy))


def small(algorithm="q-learning", **options):
    table = [
        [
            [(p, t, reward, False) for t, p in enumerate(row)]
            for row, reward in zip(*at, strict=True)
        ]
        for at in zip(SMALL["P"], SMALL["reward"], strict=True)
    ]
    chain = chain_of(table, SMALL["behaviour"])
    return rlclt.Problem(chain, SMALL["gamma"], algorithm=algorithm, **options)


def benchmark(name, algorithm="q-learning", gamma=None, sampling="markov", **arguments):
    import gymnasium

    chain = rlclt.Chain.from_env(gymnasium.make(name, **arguments))
    return rlclt.Problem(chain, gamma, algorithm=algorithm, sampling=sampling)


def random_table(seed, states=4, actions=3):
    """Dense, with negative rewards on the whole and some terminations."""
    rng = np.random.default_rng(seed)
    return [
        [
            [
                (p, t % states, rng.normal() - 1, t == states)
                for t, p in enumerate(rng.dirichlet(np.ones(states + 1)).tolist())
            ]
            for _ in range(actions)
        ]
        for _ in range(states)
    ]


# Some states never try some actions, so the states have 3, 2, 1 and 2 pairs.
RAGGED = [[0.2, 0.3, 0.5], [0.0, 0.5, 0.5], [0.0, 1.0, 0.0], [0.7, 0.0, 0.3]]
