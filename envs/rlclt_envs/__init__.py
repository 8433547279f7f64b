"""Benchmark environments. Importing this package registers them with Gymnasium as `rlclt/…`.

>>> import gymnasium
>>> gymnasium.make("rlclt/RandomWalk-v0").reset(seed=0)[0]
3
"""

import gymnasium

for _name, _module in {
    "RandomWalk": "classics",
    "Boyan": "classics",
    "Baird": "classics",
    "Kolter": "classics",
    "AccessControl": "queues",
    "SixStates": "control",
    "MaximisationBias": "control",
    "TwinActions": "control",
    "Garnet": "families",
    "GridWorld": "families",
    "TwoState": "families",
}.items():
    gymnasium.register(f"rlclt/{_name}-v0", entry_point=f"{__name__}.{_module}:{_name}")
gymnasium.register("rlclt/Save-v0", entry_point=f"{__name__}.save:Save", max_episode_steps=70)
