import gymnasium
import numpy as np
import pytest

import rlclt
from support import frozen_lake, gap, three_states

QUICK = {"metrics": "bures", "forecast": False}


@pytest.mark.parametrize(
    ("status", "options", "said"),
    [
        ("calibrated", {}, "can be trusted"),
        ("calibrated", {"averaging": "tail"}, "can be trusted"),
        ("calibrated", {"averaging": "last"}, "can be trusted"),
        ("calibrated", {"schedule": lambda k: 2 / (k + 4) ** 0.7}, "can be trusted"),
        ("too-early", {"schedule": "polynomial:scale=0.05"}, "mostly from θ_0"),
        ("too-early", {"schedule": "polynomial:delta=0.55,offset=1e4"}, "still too large"),
        ("biased", {"schedule": "constant:step=0.2"}, "never centres"),
        ("biased", {"schedule": "polynomial:delta=1.2"}, "finite sum"),
        ("diverged", {"schedule": "constant:step=30"}, "too large"),
        ("unknown-limit", {"schedule": "harmonic:c=1,k0=2"}, "c·λ_min"),
    ],
)
def test_verdicts(status, options, said):
    result = rlclt.evaluate(three_states(), [5_000, 50_000], 1_000, **options, **QUICK)
    assert result.verdict.status == status
    assert said in result.verdict.text


def test_a_diverged_checkpoint_has_no_distance():
    steps = "polynomial:scale=30,offset=500"
    found = rlclt.evaluate(three_states(), [1, 2_000], 50, schedule=steps).to_dict()
    assert len(found["metrics"]) == 4
    for metric in found["metrics"].values():
        assert metric["value"][0] > 0
        assert metric["value"][1] is metric["rate"] is None


def test_a_constant_step_has_no_bias_and_its_own_limit_under_iid_sampling():
    result = rlclt.evaluate(
        three_states(sampling="iid"), [5_000], 200, schedule="constant", **QUICK
    )
    assert "the step's own covariance" in result.reference["description"]
    assert result.reference["covariance"] is not None


def test_few_replicates_certify_nothing():
    assert rlclt.evaluate(three_states(), [50_000], 20, **QUICK).verdict.status == "inconclusive"


def test_coverage_is_that_of_the_simulated_values():
    problem, points = three_states(), [100, 3_000]
    limit, estimates = rlclt.limit(problem), rlclt.simulate(problem, points, 500, 7).estimates
    errors = np.abs((estimates - limit.theta_star) @ problem.features.T)
    reach = 1.959964 * np.sqrt(limit.value_variances / np.array(points)[:, None, None])
    result = rlclt.evaluate(problem, points, 500, 7, **QUICK)
    assert gap(result.coverage, (errors <= reach).mean(axis=1)) < 1e-12


def test_a_state_without_noise_stays_out_of_the_verdict():
    boyan = rlclt.Problem(rlclt.Chain.from_env("rlclt/Boyan-v0"), features="tabular")
    found = rlclt.evaluate(boyan, [100_000], 1_000, averaging="tail", **QUICK).to_dict()
    assert found["coverage"][0][0] is None  # state 1 always pays −2 and ends
    assert found["verdict"]["status"] == "calibrated"


def test_the_papers_steps_are_too_early_on_frozen_lake():
    result = rlclt.evaluate(frozen_lake(), [100_000], 200, schedule="polynomial", **QUICK)
    assert result.verdict.status == "too-early"


def test_the_forecast_splits_the_distance_and_advises():
    result = rlclt.evaluate(three_states(), [300, 3_000], 2_000, schedule="polynomial:scale=0.2")
    assert "steps are needed" in result.verdict.text
    assert "With --schedule auto" in result.verdict.text
    exact = np.hypot(result.split["bias"], result.split["covariance"])
    bures = result.metrics["bures"]
    assert (np.abs(bures["value"] - exact) < 2 * (bures["high"] - bures["value"])).all()


def _own_td(replicates, steps, bootstrap_at_the_end=False):
    """Averaged TD(0) on the real environment, with one column for each observation."""
    env, runs = gymnasium.make("rlclt/RandomWalk-v0"), []
    rng, (state, _) = np.random.default_rng(0), env.reset(seed=0)
    for _ in range(replicates):
        theta, total, (state, _) = np.full(7, 0.5), np.zeros(7), env.reset()
        for k, action in enumerate(rng.integers(2, size=steps)):
            following, reward, ended, _, _ = env.step(action)
            onward = theta[following] if bootstrap_at_the_end or not ended else 0
            theta[state] += (k + 1) ** -0.6 * (reward + onward - theta[state])
            total += theta
            state = env.reset()[0] if ended else following
        runs.append(total / steps)
    return np.array([runs])


@pytest.mark.parametrize("bug", [False, True])
def test_td_on_the_real_environment_agrees_unless_it_has_a_bug(bug):
    problem = rlclt.Problem(rlclt.Chain.from_env("rlclt/RandomWalk-v0"))
    runs = _own_td(200, 400, bug)
    result = rlclt.compare(problem, runs, [400], schedule="polynomial:delta=0.6", metrics="bures")
    assert result.cross_check["agrees"] is not bug
    assert ("Suspect a bug" in result.verdict.text) is bug


def test_a_wrong_discount_is_flagged_without_the_schedule():
    points, chain = [10_000, 40_000, 160_000], three_states().chain
    runs = rlclt.simulate(rlclt.Problem(chain, 0.55), points, 200).estimates
    assert rlclt.compare(rlclt.Problem(chain, 0.5), runs, points).verdict.status == "biased"


@pytest.mark.parametrize(
    ("shape", "options", "said"),
    [
        ((50, 2, 2), {}, "checkpoints first"),
        ((2, 50, 5), {}, "5 entries"),
        ((2, 50, 2), {"averaging": "last"}, "Give the schedule"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(shape, options, said):
    with pytest.raises(rlclt.RlcltError, match=said):
        rlclt.compare(three_states(), np.zeros(shape), [10, 20], **options)


def test_a_nan_among_the_runs_is_a_divergence():
    runs = np.ones((1, 50, 2))
    runs[0, 3, 1] = np.nan
    assert rlclt.compare(three_states(), runs, [10]).verdict.status == "diverged"
