"""The algorithms beyond TD(0) in inspect, run and compare, and as a stranger's plugin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlclt
from family import TARGET, four_states, steps_of, two_features
from rlclt.base.linalg import dense
from support import gap, random_problem, three_states

QUICK = {"metrics": "bures", "forecast": False}


def test_inspect_offers_no_gaussian_where_the_variance_is_infinite():
    chain = rlclt.Chain.from_env("rlclt/Baird-v0")
    result = rlclt.inspect(rlclt.Problem(chain, algorithm="emphatic-td"))
    assert result.verdict.status is rlclt.Status.NO_GAUSSIAN_LIMIT
    assert not any("cannot fit" in notice for notice in result.notices)


def test_a_stored_run_is_extended_with_the_bits_of_a_fresh_one(tmp_path):
    problem = three_states().with_algorithm("average-reward-lstd")
    rlclt.evaluate(problem, [200], 40, out=tmp_path / "run", **QUICK)
    extended = rlclt.evaluate(problem, [200], 90, out=tmp_path / "run", **QUICK)
    fresh = rlclt.evaluate(problem, [200], 90, **QUICK)
    np.testing.assert_array_equal(extended.bias, fresh.bias)


class Retrace:
    """Traces cut by min(1, ρ), whose variance is finite for any target."""

    off_policy = True

    def recursion(self, task):
        decay = task.gamma * np.minimum(1, task.ratios) * task.continues
        return rlclt.TraceRecursion.of(task.one_step(), decay)


class Instrumented:
    """A trace of other vectors than the features."""

    def recursion(self, task):
        vectors = np.tanh(3 * dense(task.features))[task.transitions.state]
        return rlclt.TraceRecursion.of(task.one_step(), 0.5 * task.continues, vectors)


def test_a_plugins_decays_get_the_compiled_loop_and_the_exact_limit():
    target = np.zeros(4, dtype=int)
    problem = rlclt.Problem(four_states(), 0.9, algorithm=Retrace(), target=target)
    truth = rlclt.limit(problem.with_algorithm("lstd")).values
    assert gap(rlclt.limit(problem).values, truth) < 1e-12
    assert rlclt.limit(problem).infinite_variance is None
    assert rlclt.limit(problem.with_algorithm("td-lambda:lam=1")).infinite_variance
    theta, z = np.zeros(4), np.zeros(4)
    for phi, onward, reward, rho, _ in steps_of(problem, rlclt.replay(problem, 200)[0]):
        theta = theta + 0.05 * rho * (reward + (onward - phi) @ theta) * (z + phi)
        z = 0.9 * min(1, rho) * (z + phi)
    found = rlclt.simulate(problem, [200], 2, schedule="constant:step=0.05", averaging="last")
    assert gap(found.estimates[0, 0], theta) < 1e-11


def test_a_plugins_increments_may_be_vectors():
    problem = rlclt.Problem(four_states(0.1), 0.8, two_features(), algorithm=Instrumented())
    theta, z = np.zeros(2), np.zeros(2)
    for phi, onward, reward, _, going in steps_of(problem, rlclt.replay(problem, 200)[0]):
        z = z + np.tanh(3 * phi)
        theta, z = theta + 0.05 * (reward + (onward - phi) @ theta) * z, 0.5 * going * z
    found = rlclt.simulate(problem, [200], 2, schedule="constant:step=0.05", averaging="last")
    assert gap(found.estimates[0, 0], theta) < 1e-11


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.floats(0.01, 1), st.sampled_from(["td-lambda", "emphatic-td"]))
def test_a_limit_does_not_depend_on_the_basis_of_the_features(seed, lam, name):
    problem = random_problem(seed, algorithm=f"{name}:lam={lam}")
    mixed = problem.features @ (np.eye(3) + np.random.default_rng(seed).random((3, 3)) / 4)
    other = rlclt.Problem(problem.chain, problem.gamma, mixed, algorithm=problem.algorithm)
    first, second = rlclt.limit(problem), rlclt.limit(other)
    assert gap(second.values, first.values) < 1e-8
    assert gap(second.value_variances, first.value_variances) < 1e-7


@pytest.mark.parametrize("algorithm", ["td-lambda:lam=0.6", "n-step:n=3", "emphatic-td:lam=0.5"])
def test_with_tabular_features_no_trace_is_more_precise_than_td0(algorithm):
    """Tabular LSTD(0) is the maximum-likelihood estimate, so its variance is the least possible."""
    problem = rlclt.Problem(four_states(0.1), 0.8, algorithm=algorithm, target=TARGET)
    found, least = rlclt.limit(problem), rlclt.limit(problem.with_algorithm("lstd"))
    assert gap(found.values, least.values) < 1e-12
    assert np.linalg.eigvalsh(found.covariance - least.covariance)[0] > 0
