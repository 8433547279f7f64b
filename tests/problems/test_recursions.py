"""Theorem 4 in full: other algorithms, the proof's terms, and constant steps."""

import numpy as np
import pytest

import rlclt
from support import REFERENCE, frozen_lake, gap, random_problem, three_states


def _baird(algorithm):
    return rlclt.Problem(rlclt.Chain.from_env("rlclt/Baird-v0"), algorithm=algorithm)


def test_off_policy_td_is_unstable_on_bairds_problem():
    problem = _baird("off-policy-td0")
    with pytest.raises(rlclt.UnstableError, match=r"-0\.2393, -0\.022\d+, 0, 0\.5714"):
        rlclt.limit(problem)
    a_bar = np.tensordot(problem.chain.frequencies, problem.a(), 1)
    published = REFERENCE["published"]["baird_a_bar_eigenvalues_gamma_0.99"]
    assert np.sort(np.linalg.eigvals(a_bar).real) == pytest.approx(published, abs=1e-4)


def test_tdc_on_bairds_problem():
    problem, options = _baird("tdc:ratio=10"), {"schedule": "constant:step=0.005"}
    last = rlclt.simulate(problem, [20_000], 500, averaging="last", **options).estimates[0]

    def rms(theta):
        return np.sqrt(((theta[..., :8] @ problem.features.T) ** 2).mean(axis=-1))

    assert rlclt.limit(problem).degenerate  # every reward is 0, and rounding is not noise
    assert rms(problem.theta0) == pytest.approx(5.3, abs=0.05)
    # Single runs stall anywhere from 0.5 to 7, so the claim is about their mean.
    assert rms(last).mean() + 3 * rms(last).std() / 500**0.5 < 2.5


@pytest.mark.parametrize("algorithm", ["off-policy-td0", "gtd2", "tdc"])
def test_off_policy_algorithms_find_the_targets_values(algorithm):
    target = np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))
    direct = rlclt.Problem(rlclt.Chain.from_env("FrozenLake-v1", target), 0.9)
    found = rlclt.limit(frozen_lake(algorithm=algorithm, target=target))
    assert gap(found.values, rlclt.limit(direct).values) < 1e-8


@pytest.mark.parametrize("name", ["gtd2", "tdc"])
def test_gradient_td_follows_its_published_update(name):
    problem = random_problem(1, algorithm=f"{name}:ratio=3")
    theta, w = np.random.default_rng(0).normal(size=(2, 3))
    step = problem.chain.transitions[7]
    phi, onward = problem.features[step.state], 0.6 * problem.features[step.next_state]
    delta = step.reward + onward @ theta - phi @ theta
    first = (phi - onward) * (phi @ w) if name == "gtd2" else delta * phi - onward * (phi @ w)
    expected = np.append(first, 3 * (delta - phi @ w) * phi)
    assert gap(-(problem.a(7) @ np.append(theta, w) + problem.b(7)), expected) < 1e-12


def test_arrays_go_through_every_engine_like_td_itself():
    td = three_states()
    arrays = rlclt.Problem.from_arrays(td.chain, td.a(), td.b())
    assert gap(rlclt.limit(arrays).covariance, rlclt.limit(td).covariance) < 1e-12
    options = {"checkpoints": [200], "schedule": "polynomial"}
    for engine, field in ((rlclt.simulate, "estimates"), (rlclt.forecast, "covariance")):
        assert gap(*(getattr(engine(p, **options), field) for p in (arrays, td))) < 1e-11
    assert rlclt.evaluate(arrays, [500_000], 999, metrics="bures").verdict.status == "calibrated"


@pytest.mark.parametrize(
    "problem", [three_states(), frozen_lake(), random_problem(2, sampling="iid")]
)
def test_the_five_terms_add_up_on_every_trajectory(problem):
    points, options = np.array([10, 300, 2_000]), {"seed": 3, "theta0": 1}
    terms = rlclt.decompose(problem, points, 8, **options).arrays["terms"]
    errors = (
        rlclt.simulate(problem, points, 8, **options).estimates - rlclt.limit(problem).theta_star
    )
    assert np.abs(terms.sum(axis=0) - np.sqrt(points)[:, None, None] * errors).max() < 1e-9


def test_each_term_follows_its_definition():
    problem, n = three_states(), 30
    limit, sizes = rlclt.limit(problem), np.arange(1.0, n + 1) ** (-2 / 3)
    inverse, shrink = np.linalg.inv(limit.a_bar), [np.eye(2) - s * limit.a_bar for s in sizes]

    def onward(j):
        product, total = np.eye(2), np.eye(2)
        for matrix in shrink[j + 1 :]:
            product = matrix @ product
            total = total + product
        return total

    error, expected, squares = -limit.theta_star, np.zeros((5, 2)), []
    expected[0] = onward(0) @ shrink[0] @ error
    for j, row in enumerate(rlclt.replay(problem, n)[0]):
        upsilon, a = sizes[j] * onward(j) - inverse, problem.a(row)
        noise, extra = a @ limit.theta_star + problem.b(row), (a - limit.a_bar) @ error
        expected[1:] -= [inverse @ extra, upsilon @ extra, upsilon @ noise, inverse @ noise]
        error = error - sizes[j] * (a @ error + noise)
        squares.append(np.linalg.norm(upsilon, 2) ** 2)
    found = rlclt.decompose(problem, [n], 4, schedule="polynomial")
    assert gap(found.arrays["terms"][:, 0, 0], expected / np.sqrt(n)) < 1e-12
    assert gap(found.quantities["mean ‖Υ‖² (Appendix B)"]["mean"], np.mean(squares)) < 1e-12


def test_the_constant_step_bias_halves_and_extrapolation_leaves_second_order():
    biases = np.array([rlclt.constant_step_bias(three_states(), 0.1 / 2**i) for i in range(4)])
    plain = np.linalg.norm(biases, axis=1)
    left = np.linalg.norm(2 * biases[1:] - biases[:-1], axis=1)
    assert plain[:-1] / plain[1:] == pytest.approx(2, abs=0.05)
    assert left[:-1] / left[1:] == pytest.approx(4, abs=0.2)
    assert np.abs(rlclt.constant_step_bias(three_states(sampling="iid"), 0.1)).max() < 1e-12


def test_extrapolation_in_simulation():
    problem = three_states()
    run = rlclt.extrapolate(problem, 0.1, [20_000], 2_000, averaging="tail")
    for estimates, bias in ((run.plain, run.plain_bias), (run.estimates, run.bias)):
        errors = estimates[0] - rlclt.limit(problem).theta_star
        assert (np.abs(errors.mean(axis=0) - bias) < 4 * errors.std(axis=0) / 2_000**0.5).all()
    assert np.linalg.norm(run.bias) < np.linalg.norm(run.plain_bias) / 10
