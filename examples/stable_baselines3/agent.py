"""The trained agent as four policies, for `--policy agent.py:NAME`.

Both saved files are pickles. rlclt never opens one, so this file does: use only your own.
"""

from pathlib import Path
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

HERE = Path(__file__).parent

# As a policy, `model` is a mistake: it was trained on normalised observations, and gets raw ones.
model = PPO.load(HERE / "agent.zip")
normalizer = VecNormalize.load(str(HERE / "normalizer.pkl"), make_vec_env("CartPole-v1"))


def sampled(observation: Any) -> Any:
    """The policy that training evaluated and improved. `predict` samples by default."""
    return model.predict(normalizer.normalize_obs(observation))


def deterministic(observation: Any) -> Any:
    """The likeliest action, as `evaluate_policy` takes by default. It is another policy."""
    return model.predict(normalizer.normalize_obs(observation), deterministic=True)


def probabilities(observation: Any) -> Any:
    """The same policy as `sampled`. Stating its probabilities lets `record` write them."""
    batch, _ = model.policy.obs_to_tensor(normalizer.normalize_obs(observation))
    return model.policy.get_distribution(batch).distribution.probs.detach().cpu().numpy()[0]
