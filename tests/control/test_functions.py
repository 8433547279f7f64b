"""`Problem.from_function`: its root, Jacobian and Γ, and what it refuses."""

import runpy

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

import rlclt
from support import HERE, gap, moments_z

EXAMPLE = runpy.run_path(str(HERE.parent / "examples/logistic_regression.py"))
CHAIN = rlclt.Chain.from_matrix([[0.7, 0.3], [0.4, 0.6]], rewards=[1, -1])
NOISE = CHAIN.transitions.reward[:, None] - 1 / 7


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_function_reproduces_from_arrays(seed):
    rng = np.random.default_rng(seed)
    a, b = np.eye(3) + rng.normal(size=(4, 3, 3)) / 3, rng.normal(size=(4, 3))
    arrays = rlclt.Problem.from_arrays(CHAIN, a, b)
    function = rlclt.Problem.from_function(
        CHAIN, lambda theta, rows: np.einsum("rij,rj->ri", a[rows], theta) + b[rows], np.zeros(3)
    )
    for field in ("theta_star", "a_bar", "sigma", "covariance"):
        assert gap(*(getattr(rlclt.limit(each), field) for each in (function, arrays))) < 1e-9
    runs = (rlclt.simulate(each, [200], 5, averaging="tail") for each in (function, arrays))
    assert gap(*(run.estimates for run in runs)) < 1e-9


def test_the_logistic_example_has_the_sandwich_covariance_and_its_runs_match():
    x, chance = np.column_stack([np.ones(5), EXAMPLE["INPUTS"]]), EXAMPLE["CHANCE_OF_ONE"]
    theta = optimize.fsolve(lambda at: (expit(x @ at) - chance) @ x, [0, 0], xtol=1e-13)
    fitted, stay = expit(x @ theta), EXAMPLE["STAY"]
    bread = np.linalg.inv(x.T * (fitted * (1 - fitted)) @ x / 5)
    # The misfit at an input has autocorrelation stay^lag. The labels' own noise has none.
    meat = chance * (1 - chance) + (fitted - chance) ** 2 * (1 + stay) / (1 - stay)
    problem, covariance = EXAMPLE["logistic_problem"](), bread @ (x.T * meat @ x / 5) @ bread
    assert gap(rlclt.limit(problem).theta_star, theta) < 1e-9
    assert gap(rlclt.limit(problem).covariance, covariance) < 1e-7
    steps = {"schedule": "polynomial:delta=0.8,scale=0.05,offset=100", "theta0": theta}
    errors = rlclt.simulate(problem, [6_000], 500, threads=1, **steps).estimates[0] * 6_000**0.5
    assert moments_z(errors, errors.mean(axis=0), covariance) < 4


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_the_jacobian_is_right_at_any_scale(unit):
    problem = rlclt.Problem.from_function(
        CHAIN, lambda theta, rows: np.tanh(theta / unit) - 0.6 + NOISE[rows], [0]
    )
    found = rlclt.limit(problem)
    assert found.theta_star[0] == pytest.approx(unit * np.arctanh(0.6), rel=1e-8)
    assert found.a_bar[0, 0] == pytest.approx(0.64 / unit, rel=1e-7)


@pytest.mark.parametrize(
    ("direction", "message"),
    [
        (lambda theta, rows: theta[:, 0], r"'mine' returned shape \(4,\) for θ of shape \(4, 1\)"),
        (lambda theta, rows: np.log(theta - 1), "'mine' returned NaN at θ = .0., for row 0"),
        (lambda theta, rows: theta.astype("f"), "'mine' returned float32"),
        (lambda theta, rows: theta - theta.mean() + 1, "'mine' gave another answer"),
        (lambda theta, rows: theta[9], "'mine' failed with IndexError"),
        (lambda theta, rows: 1 - theta, "'mine' has no stable root"),
        (lambda theta, rows: expit(theta) - 1, "'mine' has no stable root"),
        (lambda theta, rows: theta**3 - theta + NOISE[rows], r"several roots, .-?1. and .-?1."),
        (lambda theta, rows: np.maximum(theta - 1, 3 * (theta - 1)), "kink"),
    ],
)
def test_a_faulty_function_is_named(direction, message):
    def mine(theta, rows):
        return direction(theta, rows)

    with pytest.raises(rlclt.RlcltError, match=message):
        rlclt.Problem.from_function(CHAIN, mine, [0])


def test_a_nan_met_only_during_a_run_is_named():
    def rooted(theta, rows):
        return np.sqrt(theta) - 0.5 + 3 * NOISE[rows]

    with pytest.raises(rlclt.RlcltError, match=r"'rooted' returned NaN at θ = .-"):
        rlclt.simulate(rlclt.Problem.from_function(CHAIN, rooted, [1]), [100], 20)


@pytest.mark.parametrize(("noise", "roots"), [(3.0, [1, -1]), (0.1, [1])])
def test_runs_that_settle_on_several_roots_are_reported(noise, roots):
    problem = rlclt.Problem.from_function(
        CHAIN, lambda theta, rows: theta**3 - theta + noise * NOISE[rows], [0.5]
    )
    result = rlclt.evaluate(problem, [500], 100, metrics="bures", forecast=False)
    np.testing.assert_allclose(result.settling.roots.ravel(), roots, rtol=1e-7)
    assert (result.verdict.status == "no-gaussian-limit") == (len(roots) > 1)


def test_a_run_is_not_resumed_with_another_function(tmp_path, no_figures):
    def run(bend):
        problem = rlclt.Problem.from_function(
            CHAIN, lambda theta, rows: theta + bend * np.tanh(theta) ** 3 + NOISE[rows], [0]
        )
        options = {"schedule": "polynomial", "metrics": "bures", "forecast": False}
        return rlclt.evaluate(problem, [20], 30, out=tmp_path / "run", **options)

    assert np.array_equal(run(0.1).rmse, run(0.1).rmse)
    with pytest.raises(rlclt.RlcltError, match="overwrite"):
        run(0.2)
