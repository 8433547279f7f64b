import numpy as np
import pytest

import rlclt
from support import gap, slow_chain, three_states

GRID = {"schedules": ["polynomial:scale=0.1,1"], "averaging": ["uniform", "tail"], "steps": 3_000}


def test_forecast_and_simulation_rank_alike():
    exact = rlclt.sweep(three_states(), **GRID).to_frame()
    drawn = rlclt.sweep(three_states(), **GRID, method="simulation", replicates=4_000).to_frame()
    assert exact[["schedule", "averaging"]].equals(drawn[["schedule", "averaging"]])
    reach = drawn.behind_high - drawn.behind
    assert (abs(drawn.behind - exact.behind) <= 2 * reach).all()
    assert (drawn.behind_low[2:] > 0).all()


def test_the_recommendation_can_be_pasted():
    problem = three_states()
    result = rlclt.sweep(
        problem, ["polynomial:scale=0.01"], "uniform", checkpoints=[500], tune=True
    )
    assert "times=" in result.recommended["schedule"]

    def mse(schedule):
        found = rlclt.forecast(problem, [500], schedule=schedule)
        second = found.covariance[0] + np.outer(found.bias[0], found.bias[0])
        return np.trace(problem.features @ second @ problem.features.T) / 3

    assert gap(result.to_frame().mse[0], mse(result.recommended["schedule"])) < 1e-3
    assert mse(result.recommended["schedule"]) < mse("polynomial:scale=0.01") / 10


def test_the_open_question_far_out():
    schedules = ["polynomial:delta=0.6,2/3,3/4"]
    result = rlclt.sweep(
        three_states("tabular"),
        schedules,
        "uniform",
        checkpoints=[1e11, 1e12],
        objective="distance",
    )
    (found,) = result.problems.values()
    assert found["exponents"]["theory"] == pytest.approx([-0.1, -1 / 6, -1 / 8])
    assert found["exponents"]["slope"][:, -1] == pytest.approx([-0.1, -1 / 6, -1 / 4], abs=0.02)
    assert found["exponents"]["best_delta"][-1] == 0.75


def test_data_dependent_rules_are_simulated_and_divergence_ranks_last():
    problems = {"three": three_states(), "slow": slow_chain()}
    schedules = ["constant:step=30", "adagrad", "auto"]
    result = rlclt.sweep(problems, schedules, "uniform", checkpoints=[500], replicates=64)
    assert result.settings["method"] == "simulation"
    assert [found["order"][-1] for found in result.problems.values()] == [0, 0]
    assert result.recommended["schedule"] in schedules[1:]
