import numpy as np

import rlclt
from support import gap


def test_td_on_real_trajectories_is_a_plain_loop_over_the_sampled_steps():
    chain = rlclt.Chain.from_env("rlclt/TwoState-v0", samples=2_000)
    problem, steps = rlclt.Problem(chain, 0.5), chain.model.evidence.trajectory
    result = rlclt.evaluate_real(problem, 10, schedule="polynomial:delta=0.7", metrics="bures")
    averages = []
    for piece in np.arange(2_000).reshape(10, 200):
        theta, total = np.zeros(2), np.zeros(2)
        for k, row in enumerate(piece):
            here, target = steps.state[row], steps.reward[row] + 0.5 * theta[steps.next_state[row]]
            theta[here] += (k + 1) ** -0.7 * (target - theta[here])
            total += theta
        averages.append(total / 200)
    errors = np.array(averages) - result.theta_star
    assert gap(result.bias[-1], errors.mean(axis=0)) < 1e-9
    assert (
        gap(result.rmse[-1], np.sqrt(errors.mean(axis=0) ** 2 + errors.var(axis=0, ddof=1))) < 1e-9
    )
    assert "real trajectories" in result.verdict.text
    assert "about a model" not in result.verdict.text
