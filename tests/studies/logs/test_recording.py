import random
import sys
import types

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from scipy import stats

import rlclt


class Echo(gymnasium.Env):
    """Five steps of random observations, each paying the action's sum."""

    def __init__(self, observations, actions=None, reward=None):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(2)
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.left = 5
        return self.observation_space.sample(), {}

    def step(self, action):
        self.left -= 1
        reward = float(np.sum(action)) if self.reward is None else self.reward
        return self.observation_space.sample(), reward, not self.left, False, {}


@pytest.mark.parametrize("as_function", [False, True])
def test_the_written_probability_is_that_of_the_action_taken(as_function):
    table = np.random.default_rng(0).dirichlet(np.ones(4), 16)
    log = rlclt.record("FrozenLake-v1", table.__getitem__ if as_function else table, 1_500)
    assert np.allclose(log.action_prob, table[log.state, log.action], rtol=1e-12)
    first = log.action[log.state == 0]
    assert stats.chisquare(np.bincount(first, minlength=4), len(first) * table[0]).pvalue > 1e-3


def test_an_agent_that_only_names_its_action_gets_no_probability():
    assert "action_prob" not in rlclt.record("FrozenLake-v1", lambda _: random.randrange(4), 20)


def test_continuous_actions_are_written_with_their_density():
    env = Echo(spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (2,)))
    assert np.allclose(rlclt.record(env, steps=20).action_logp, np.log(1 / 4))
    log = rlclt.record(env, lambda seen: stats.norm([seen[0], 0], 2), 100)
    expected = stats.norm.logpdf(log.action_0, log.state, 2) + stats.norm.logpdf(log.action_1, 0, 2)
    assert np.allclose(log.action_logp, expected)
    # The log keeps the draw, whose density it states, and the environment gets it clipped.
    assert log.action_1.abs().max() > 1
    assert np.allclose(log.reward, log.action_0.clip(-1, 1) + log.action_1.clip(-1, 1), atol=1e-6)


def test_episodes_with_one_seed_meet_the_same_luck():
    left, right, other = (
        rlclt.record("CartPole-v1", policy, 400, seed).groupby("seed").first()
        for policy, seed in [("uniform", 3), (lambda seen: int(seen[2] > 0), 3), ("uniform", 4)]
    )
    shared = left.index.intersection(right.index)
    assert len(left) > len(right) == len(shared) > 5
    assert left.state_0[shared].equals(right.state_0[shared])
    assert left.state_0.is_unique
    assert left.index.intersection(other.index).empty
    first = gymnasium.make("CartPole-v1").reset(seed=int(shared[2]))[0]
    assert first[0] == left.state_0[shared[2]]


def test_images_are_left_out_and_texts_are_kept(tmp_path):
    with pytest.warns(UserWarning, match="observations are left out"):
        log = rlclt.record(Echo(spaces.Box(0, 255, (20, 20, 3), np.uint8)), steps=30)
    assert not [name for name in log if "state" in name]
    assert log.reward.equals(log.action.astype(float))
    words = Echo(spaces.Text(3, min_length=2, charset="=a"))
    log = rlclt.record(words, steps=30, out=tmp_path / "log.npz")
    assert np.load(tmp_path / "log.npz")["state"].tolist() == log.state.tolist()
    rlclt.record(words, steps=30, out=tmp_path / "log.csv")
    assert log.state.str.startswith("=").any()
    assert not pd.read_csv(tmp_path / "log.csv").state.str.startswith("=").any()


def test_a_dict_is_written_in_the_order_of_its_keys_names():
    entries = [("b", spaces.Discrete(1, start=7)), ("a", spaces.Discrete(1, start=3))]
    log = rlclt.record(Echo(spaces.Dict(entries)), steps=2)
    assert (log.state_0[0], log.state_1[0]) == (3, 7)


@pytest.mark.parametrize("use", [rlclt.record, rlclt.Chain.from_env])
def test_a_vector_reward_is_told_how_to_become_a_number(use):
    with pytest.raises(rlclt.RlcltError, match=r"vector of 2 rewards.*TransformReward"):
        use(Echo(spaces.Discrete(2), reward=np.array([1.0, -1.0])))


@pytest.fixture
def torch(monkeypatch):
    generator = random.Random()
    fake = types.SimpleNamespace(
        manual_seed=generator.seed,
        get_rng_state=generator.getstate,
        set_rng_state=generator.setstate,
        rand=generator.random,
    )
    monkeypatch.setitem(sys.modules, "torch", fake)
    return fake


class Model:
    """Draws where Stable-Baselines3 2.9 does: DQN from NumPy and its space, PPO from PyTorch."""

    def __init__(self, exploration_rate):
        self.exploration_rate, self.action_space = exploration_rate, spaces.Discrete(2)

    def set_random_seed(self, seed=None):
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        sys.modules["torch"].manual_seed(seed)
        self.action_space.seed(seed)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        if np.random.rand() < self.exploration_rate:  # noqa: NPY002
            return np.array(self.action_space.sample()), None
        return np.array(int(sys.modules["torch"].rand() < 0.5)), None


@pytest.mark.parametrize(
    "agent", [lambda: Model(0.5), lambda: Model(0.5).predict, lambda: lambda o: Model(0).predict(o)]
)
def test_the_seed_fixes_an_agent_that_samples(torch, agent):
    before = (torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    first, again, other = (rlclt.record("CartPole-v1", agent(), 60, seed) for seed in (1, 1, 2))
    assert before == (torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    torch.rand()
    assert first.equals(again)
    assert first.equals(rlclt.record("CartPole-v1", agent(), 60, 1))
    assert not first.action.equals(other.action)
