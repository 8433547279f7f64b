"""The environment's own steps behind a sampled chain, as a log."""

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.hooks import defaults
from rlclt.logs.log import Log
from rlclt.logs.summaries import StoredLog
from rlclt.problems.problem import Problem


def real_log(problem: Problem) -> StoredLog:
    """The steps between kept states, with the problem's features and discount."""
    seen, evidence = problem.chain.observed, problem.chain.model.evidence
    if evidence is None or evidence.trajectory is None or evidence.resets is None:
        raise RlcltError("This chain has no real trajectories. Sample it, by setting samples.")
    if problem.gamma is None or problem.settings["algorithm"] != defaults.ALGORITHM:
        raise RlcltError("Real trajectories are run with TD(0) only. Leave out the algorithm.")
    steps, index = evidence.trajectory, np.full(len(problem.chain.model.observations), -1)
    index[seen.kept] = np.arange(len(seen))
    state, next_state = index[steps.state], index[steps.next_state]
    usable = (state >= 0) & (steps.terminated | (next_state >= 0))
    log = Log(
        state.clip(0),
        next_state.clip(0),
        steps.reward,
        steps.terminated,
        evidence.resets,
        seen.states,
    )
    return StoredLog(log, usable, problem.features, problem.gamma)
