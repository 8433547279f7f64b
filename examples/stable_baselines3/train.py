"""Train a small PPO agent on CartPole behind VecNormalize, and save both in this folder."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

HERE = Path(__file__).parent

if __name__ == "__main__":
    env = VecNormalize(make_vec_env("CartPole-v1", n_envs=4, seed=0))
    # Briefly, so that its sampled actions still differ from its best ones.
    model = PPO("MlpPolicy", env, n_steps=256, seed=0).learn(6_000)
    model.save(HERE / "agent.zip")
    env.save(str(HERE / "normalizer.pkl"))
