"""The public chain, with a constructor for each kind of source."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlclt.base.checks import as_seed
from rlclt.base.types import Matrix, Seed
from rlclt.chains.chain import FiniteChain
from rlclt.sources import matrices

if TYPE_CHECKING:
    import gymnasium


class Chain(FiniteChain):
    """The closed class that a model's start reaches. A chain that exists is valid.

    >>> chain = Chain.from_matrix([[0.9, 0.1], [0.3, 0.7]], rewards=[1, 0])
    >>> chain.stationary.round(2), chain.period
    (array([0.75, 0.25]), 1)
    """

    @classmethod
    def from_env(
        cls,
        env: "gymnasium.Env[Any, Any] | str",
        policy: Any = None,
        *,
        gamma: float | None = None,
        samples: int | None = None,
        bins: int | None = None,
        seed: Seed = 0,
        time_limit: bool | int = False,
    ) -> "Chain":
        """The chain of an environment under a policy: by default the benchmark's, or uniform.

        It is exact where the environment's `P` can be trusted. Otherwise, or if `samples` is
        given, it is estimated from that many steps (200,000 by default), with each axis of a Box
        cut into `bins`. `gamma` is the discount that `optimal` and its kin plan for.
        """
        from rlclt.sources.gym import environments  # importing Gymnasium is slow

        key = as_seed(seed)
        return cls(environments.model_of(env, policy, gamma, samples, bins, key, time_limit))

    @classmethod
    def from_file(cls, path: str | Path, *, start: Any = None) -> "Chain":
        """A table of transitions, an .npz with P and rewards, or a chain that `save` wrote.

        `start` is the state that follows a terminated transition, if the table has no starts.
        """
        from rlclt.sources.files import chain_files  # importing pandas is slow

        return cls(chain_files.model_of(path, start))

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write an .npz file that `from_file` and the command line read."""
        from rlclt.sources.files import saving

        saving.save(self.model, Path(path), overwrite)

    @classmethod
    def from_matrix(cls, P: Matrix, rewards: Any, *, start: Any = None) -> "Chain":
        """P is dense or sparse; rewards are (S,), paid on leaving a state, or (S, S)."""
        return cls(matrices.model_of(P, rewards, start))
