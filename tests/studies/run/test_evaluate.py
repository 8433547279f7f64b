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
