import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rlclt
from rlclt_plugins.intervals import random_scaling_quantile
from support import REFERENCE, frozen_lake, gap, plain_loop, slow_chain, three_states

GREEDY = rlclt.record("FrozenLake-v1", "optimal", steps=40_000)


def _log(problem, steps, seed=0):
    rows = problem.chain.transitions[rlclt.replay(problem, steps, seed=seed)[0]]
    return pd.DataFrame(rows.columns()).drop(columns=["probability", "action"])


def _holds(interval, truth):
    """Within about four standard errors."""
    value, high = (interval[key] for key in ("value", "high"))
    return bool(np.all(np.abs(value - truth) <= 2 * (high - value)))


def test_it_leads_with_the_start_value_and_the_mean_return():
    found = rlclt.estimate(GREEDY, 0.99)
    assert _holds(found.start, 0.542)
    assert _holds(found.mean_return, 0.74)
    assert found.verdict.text.startswith("The policy that wrote this log has a discounted start")
    assert (found.verdict.status, found.drift) == ("estimated", None)


def test_two_logs_give_a_difference():
    exploring = rlclt.record("FrozenLake-v1", "epsilon-greedy:epsilon=0.1", 40_000, seed=1)
    found = rlclt.estimate(GREEDY, 0.99, versus=exploring)
    assert _holds(found.difference["start"], 0.542 - 0.308)
    assert "the first is better" in found.verdict.text


def test_a_training_log_drifts():
    early = rlclt.record("FrozenLake-v1", steps=10_000).assign(episode=lambda log: -1 - log.episode)
    assert rlclt.estimate(pd.concat([early, GREEDY[:10_000]]), 0.99).verdict.status == "drifting"


def test_truncations_leave_the_values_alone():
    whole, cut = (
        rlclt.record(gymnasium.make("rlclt/RandomWalk-v0", max_episode_steps=limit), steps=20_000)
        for limit in (-1, 4)
    )
    assert cut.truncated.sum() > 3_000
    assert _holds(rlclt.estimate(cut, 1, versus=whole).difference, 0)


def test_functionals_and_the_band():
    found = rlclt.estimate(GREEDY, 0.99, functionals={"twice": {14: 2}, "gap": {0: 1, 4: -1}})
    assert found.functionals["twice"]["high"] == pytest.approx(2 * found.high[-1])
    gap_found, reach = found.functionals["gap"], found.high - found.value
    assert gap_found["high"] - gap_found["value"] < reach[0] / 2  # neighbours err together
    assert (found.band["high"] > found.high).all()


def test_the_band_holds_all_states_at_once():
    problem, logs = three_states("tabular"), 200
    truth = rlclt.limit(problem).values
    bands = [rlclt.estimate(_log(problem, 2_000, seed), 0.5).band for seed in range(logs)]
    held = np.mean([((band["low"] <= truth) & (truth <= band["high"])).all() for band in bands])
    assert held == pytest.approx(0.95, abs=3 * np.sqrt(0.05 * 0.95 / logs))


def test_states_that_the_log_cannot_speak_for():
    rows = [("a", k % 2, "end", True, False) for k in range(30)]
    rows += [("barren", 0, "end", True, False)] * 9 + [("rare", 1, "a", False, True)]
    rows += [("a", 0, "unseen", False, True)]
    log = pd.DataFrame(rows, columns=["state", "reward", "next_state", "terminated", "truncated"])
    found = rlclt.estimate(log, 0.9).to_dict()
    assert dict(zip(found["states"], found["reason"], strict=True)) == {
        "a": "",
        "barren": "no reward seen downstream",
        "rare": "too few visits",
        "unseen": "never left",
    }
    assert found["low"][1:] == found["high"][1:] == [None] * 3


@pytest.mark.parametrize(("features", "agrees"), [(np.eye(16), True), ("aggregation", False)])
def test_features_are_checked_against_monte_carlo_returns(features, agrees):
    found = rlclt.estimate(GREEDY, 0.99, features=features)
    assert found.against_returns["agrees"] is agrees
    assert ("Φθ*" in found.verdict.text) is not agrees


def test_vector_observations_at_chosen_points():
    rng = np.random.default_rng(0)
    x = np.zeros((5_001, 2))
    for k in range(5_000):
        x[k + 1] = 0.5 * x[k] + rng.normal(size=2)
    log = {"obs": x[:-1], "next_obs": x[1:], "reward": x[:-1] @ [1, -2], "done": np.zeros(5_000)}
    found = rlclt.estimate(log, 0.8, features=lambda seen: seen, at=[[1, 0], [1, 1]])
    assert _holds(found.data, np.array([1, -1]) / (1 - 0.8 * 0.5))


def _assert_covers(score, logs):
    assert score["coverage"][-1] == pytest.approx(0.95, abs=3 * np.sqrt(0.05 * 0.95 / logs))


def test_the_default_allows_for_correlated_noise_where_the_iid_formula_fails():
    found = rlclt.coverage(slow_chain(), [20_000], 300, methods=["sandwich", "sandwich:iid=true"])
    _assert_covers(found.methods["sandwich"], 300)
    assert found.methods["sandwich"]["width"][0] == pytest.approx(1, abs=0.15)
    assert found.methods["sandwich:iid=true"]["high"][0] < 0.6


def test_every_method_covers_on_a_long_log_of_an_easy_problem():
    for score in rlclt.coverage(three_states("tabular"), [30_000], 120).methods.values():
        _assert_covers(score, 120)


def test_short_logs():
    score = rlclt.coverage(frozen_lake(), [500, 2_000], 300, methods="sandwich").methods["sandwich"]
    assert (score["coverage"] >= 0.9).all()
    assert (score["given"] >= [0.35, 0.9]).all()


@pytest.mark.parametrize("level", ["0.9", "0.95", "0.975"])
def test_random_scaling_quantiles(level):
    published = REFERENCE["published"]["random_scaling_quantiles_abadir_paruolo"][level]
    assert random_scaling_quantile(2 * float(level) - 1) == pytest.approx(published, abs=1e-3)


def _fed(td, log, ask_at=None):
    for row in log.itertuples():
        td.update(row.state, row.reward, row.next_state, row.terminated)
        if row.Index == ask_at:
            td.interval()
    return td


def test_online_td_is_averaged_td_in_constant_memory():
    problem = three_states()
    log, rows = _log(problem, 20_000), rlclt.replay(problem, 20_000)[0]
    short, long = (
        _fed(rlclt.OnlineTD(problem.features, 0.5, schedule="polynomial"), log[:count], ask_at=777)
        for count in (2_000, 20_000)
    )
    path = plain_loop(problem, rows, np.arange(1.0, 20_001) ** (-2 / 3))
    assert gap([short.theta, long.theta], [path[:2_000].mean(axis=0), path.mean(axis=0)]) < 1e-12
    assert len(pickle.dumps(long)) < len(pickle.dumps(short)) + 100
    stored = rlclt.estimate(log, 0.5, features=problem.features).fitted
    assert gap(long.interval().value, stored.value) < 1e-10
    assert long.interval().reach == pytest.approx(stored.high - stored.value, rel=0.4)


def test_every_method_works_on_a_stream():
    problem = three_states("tabular")
    td, limit = _fed(rlclt.OnlineTD(3, 0.5), _log(problem, 30_000)), rlclt.limit(problem)
    for method in ("sandwich", "bootstrap", "plug-in", "batch-means", "random-scaling"):
        found = td.interval(method=method)
        assert _holds(vars(found), limit.values)
        widths = found.reach / (1.96 * np.sqrt(limit.value_variances / 30_000))
        assert np.abs(np.log(widths)).max() < np.log(3)


def test_the_wrapper_bootstraps_at_truncations():
    env = rlclt.TrackValues(gymnasium.make("rlclt/RandomWalk-v0", max_episode_steps=4), gamma=1)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(2, size=10_000):
        if any(env.step(action)[2:4]):
            env.reset()
    found = env.td.interval()
    assert _holds(vars(found[1:6]), np.arange(1, 6) / 6)
    assert found.reason[[0, 6]].tolist() == ["never left"] * 2
