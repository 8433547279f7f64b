import gymnasium
import numpy as np
import pytest

import rlclt
from support import gap, moments_z

GAMMA = 0.9


def lake(steps):
    return gymnasium.make("FrozenLake-v1", desc=["SF", "FG"], max_episode_steps=steps)


def episodes(env, steps):
    """Every episode under the uniform policy, as its probability and its (s, r, s′, end) steps."""
    table, open_ones, finished = env.unwrapped.P, [(1.0, [])], []
    for _ in range(steps):
        longer = []
        for chance, path in open_ones:
            state, outcomes = path[-1][2] if path else 0, {}
            for p, *outcome in (each for action in range(4) for each in table[state][action]):
                outcomes[tuple(outcome)] = outcomes.get(tuple(outcome), 0) + p / 4
            for (following, reward, ended), p in outcomes.items():
                step = (state, reward, following, ended)
                (finished if ended else longer).append((chance * p, [*path, step]))
        open_ones = longer
    return finished + open_ones


@pytest.mark.parametrize("features", [np.eye(4)[:, :3], [[1, 0], [0.3, 1], [1, 0.5], [0, 0]]])
def test_the_limit_is_that_of_independent_episodes_that_bootstrap_when_cut_short(features):
    phi, every = np.array(features, dtype=float), episodes(lake(4), 4)

    def total(path, theta):
        errors = [r + GAMMA * (not end) * phi[t] @ theta - phi[s] @ theta for s, r, t, end in path]
        return sum(error * phi[step[0]] for error, step in zip(errors, path, strict=True))

    def mean(theta):
        return sum(chance * total(path, theta) for chance, path in every)

    size, length = phi.shape[1], sum(chance * len(path) for chance, path in every)
    a = np.column_stack([mean(np.zeros(size)) - mean(unit) for unit in np.eye(size)])
    theta = np.linalg.solve(a, mean(np.zeros(size)))
    influence = [(chance, np.linalg.solve(a, total(path, theta))) for chance, path in every]
    covariance = length * sum(chance * np.outer(each, each) for chance, each in influence)

    chain = rlclt.Chain.from_env(lake(4), time_limit=True)
    found = rlclt.limit(rlclt.Problem(chain, GAMMA, features))
    assert gap(found.theta_star, theta) < 1e-12
    assert gap(found.covariance, covariance) < 1e-11
    unlimited = rlclt.limit(rlclt.Problem(rlclt.Chain.from_env(lake(4)), GAMMA, features))
    assert gap(unlimited.covariance, covariance) > 0.03


def test_td_on_the_real_environment_matches_the_forecast_at_a_small_n():
    env, steps, runs = lake(2), 12, []
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(1_500):
        theta, state = np.ones(4), env.reset()[0]
        for action in rng.integers(4, size=steps):
            following, reward, ended, cut, _ = env.step(action)
            theta[state] += 0.5 * (reward + GAMMA * (not ended) * theta[following] - theta[state])
            state = env.reset()[0] if ended or cut else following
        runs.append(theta[:3])
    plan = {"schedule": "constant:step=0.5", "averaging": "last", "theta0": 1}

    def distance(time_limit):
        problem = rlclt.Problem(rlclt.Chain.from_env(env, time_limit=time_limit), GAMMA)
        exact = rlclt.forecast(problem, [steps], **plan)
        mean = rlclt.limit(problem).theta_star + exact.bias[0]
        return moments_z(np.array(runs), mean, exact.covariance[0])

    assert distance(True) < 4 < 8 < distance(False)


def test_the_walk_restarts_at_the_limit_and_theta_stays_by_observation():
    chain = rlclt.Chain.from_env("FrozenLake-v1", time_limit=5)
    problem = rlclt.Problem(chain, GAMMA)
    rows = rlclt.replay(problem, steps=3_000)[0]
    ends = np.flatnonzero(chain.transitions.terminated[rows])
    seen = chain.observed.transitions[rows]
    assert np.diff(ends).max() == 5
    assert (seen.state[ends[:-1] + 1] == 0).all()
    assert (chain.observed.truncated[rows[ends]] == ~seen.terminated[ends]).all()
    table = chain.observed.transitions
    assert np.allclose(np.bincount(table.state, table.probability)[np.unique(table.state)], 1)
    assert "only by an episode's last step" in " ".join(chain.notices)
    assert problem.dimension == 11


def test_taxi_with_its_200_steps_has_the_same_values_and_other_frequencies():
    env = gymnasium.make("Taxi-v4")
    limited, free = (rlclt.Chain.from_env(env, time_limit=flag) for flag in (True, False))
    law, visits = free.start, 0
    table = free.transitions[~free.transitions.terminated]
    for _ in range(200):
        visits = visits + law
        law = np.bincount(table.next_state, law[table.state] * table.probability, len(free))
    found, unlimited = (rlclt.limit(rlclt.Problem(chain, GAMMA)) for chain in (limited, free))
    assert gap(found.stationary, visits / visits.sum()) < 1e-12
    assert gap(found.theta_star, unlimited.theta_star) < 1e-10
    assert gap(found.covariance, unlimited.covariance) > 0.1


def test_the_flag_is_stored_with_the_chain(cli, no_figures):
    first = cli("inspect FrozenLake-v1 --env-arg max_episode_steps=8 --time-limit --out a --json")
    again = cli("inspect --experiment a/experiment.toml --json").json
    assert again["covariance"] == first.json["covariance"]
    assert again["settings"]["time_limit"] == 8
    assert again["states"] == [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]
    assert "no time limit" in cli("inspect CliffWalking-v1 --time-limit").refusal
    assert "none begins" in cli("run FrozenLake-v1 --time-limit --start 4").refusal
    with pytest.raises(rlclt.TooLargeError, match="time limit"):
        rlclt.Chain.from_env("Taxi-v4", time_limit=10**9)


def test_a_saved_chain_remembers_its_environments_limit(cli):
    assert cli("inspect FrozenLake-v1 --env-arg max_episode_steps=8 --save-chain c.npz").code == 0
    assert cli("inspect c.npz --time-limit --json").json["settings"]["time_limit"] == 8
