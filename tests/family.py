"""Small problems for the algorithms beyond TD(0), and those algorithms as textbooks write them."""

import numpy as np

import rlclt
from rlclt.base.linalg import dense
from rlclt_envs.tabular import TabularEnv

TARGET = np.array([[0.3, 0.7], [0.6, 0.4], [0.5, 0.5], [0.8, 0.2]])


def four_states(ends=0.0, branching=4, policy="uniform", **options):
    """A random MDP with two actions. A step ends the episode with chance `ends`."""
    rng = np.random.default_rng(5)

    def outcomes(state, action):
        following = rng.choice(4, branching, replace=False).tolist()
        chances = (1 - ends) * rng.dirichlet(np.ones(branching))
        going = [(p, s, rng.normal(), False) for p, s in zip(chances, following, strict=True)]
        return going + [(ends, 0, rng.normal(), True)] * (ends > 0)

    return rlclt.Chain.from_env(TabularEnv((4, 2), outcomes, None), policy, **options)


def two_features():
    return np.array([[1.0, 0.2], [0.1, 0.9], [0.7, -0.5], [-0.3, 0.6]])


def steps_of(problem, rows):
    """(φ, γφ', reward, ρ, whether the episode goes on) for each row."""
    seen, phi = problem.chain.observed, dense(problem.features)
    table, gamma = seen.transitions, 1.0 if problem.gamma is None else problem.gamma
    for row in rows:
        onward = 0 * phi[0] if table.terminated[row] else gamma * phi[table.next_state[row]]
        rho = 1.0 if problem.ratios is None else problem.ratios[row]
        going = not problem.chain.transitions.terminated[row]
        yield phi[table.state[row]], onward, table.reward[row], rho, going


def traces_of(problem, rows, lam, emphatic=False):
    """(z, φ − γφ', reward) for each row, with Sutton and Barto's z ← ρ (γλ z + M φ)."""
    z, follow_on, before, gamma = 0.0, 0.0, 0.0, problem.gamma
    for phi, onward, reward, rho, going in steps_of(problem, rows):
        follow_on = gamma * before * follow_on + 1
        z = rho * (gamma * lam * z + (lam + (1 - lam) * follow_on if emphatic else 1) * phi)
        yield z, phi - onward, reward
        z, before = z * going, rho * going


def td_lambda(problem, rows, sizes, theta, lam, emphatic=False):
    for size, (z, difference, reward) in zip(
        sizes, traces_of(problem, rows, lam, emphatic), strict=True
    ):
        theta = theta + size * (reward - difference @ theta) * z
        yield theta


def n_step_error(problem, steps, theta):
    """G − φᵀθ for the first of `steps`, with Sutton and Barto's off-policy return (7.13)."""
    _, onward, _, _, _ = steps[-1]
    target = onward @ theta
    for phi, _, reward, rho, _ in reversed(steps):
        value = rho * (reward + target) + (1 - rho) * phi @ theta
        target = problem.gamma * value
    return value - steps[0][0] @ theta


def n_step(problem, rows, sizes, theta, n):
    waiting = []
    for size, step in zip(sizes, steps_of(problem, rows), strict=True):
        waiting.append(step)
        while waiting and (len(waiting) == n or not step[-1]):
            theta = theta + size * n_step_error(problem, waiting, theta) * waiting[0][0]
            waiting.pop(0)
        yield theta


def episodes_of(chain):
    """Every episode of a chain that has finitely many, as (chance, rows)."""
    table = chain.transitions

    def onward(chance, rows, state):
        for row in np.flatnonzero(table.state == state):
            longer = (chance * table.probability[row], [*rows, row])
            yield from [longer] if table.terminated[row] else onward(*longer, table.next_state[row])

    for state in np.flatnonzero(chain.start):
        yield from onward(chain.start[state], [], state)
