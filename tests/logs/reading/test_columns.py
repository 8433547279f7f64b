import numpy as np
import pandas as pd
import pytest

import rlclt
from log_layouts import PLAIN, random_steps
from rlclt.logs.reading.episodes import read_log
from support import INPUTS

STEPS = random_steps(3, 100)[PLAIN]
SPELT = {
    "episode": ["eps_id", "Episode ID", "trajectory"],
    "state": ["obs", "S", "Observation"],
    "action": ["a", "Actions"],
    "reward": ["r", "rews"],
    "next_state": ["s'", "newObs", "obs_next"],
    "terminated": ["terminals", "is_terminal"],
    "truncated": ["timeouts", "TimeLimit.truncated"],
    "step": ["t", "time_step"],
}
UNKNOWN = ["col7", "game_over", "x", "gamma_t", "successor", "flag", "weight"]


def _what_is_estimated_from(log):
    """Without states, the returns are left."""
    going = ~log.terminated & (log.next_state >= 0)
    states = [log.labels[log.state], log.labels[log.next_state[going]]] if log.has_states else []
    return [each.tolist() for each in (log.reward, log.begins, log.endings, *states)]


def _changed(table, rng):
    """The table with a column renamed, added or dropped, and the names that a refusal may give."""
    column, name = rng.choice(table.columns), rng.choice(UNKNOWN)
    size = len(table)
    added = [rng.normal(size=size), 1, rng.random(size) < 0.3, np.arange(size), "ok", table[column]]
    return [
        (table.rename(columns={column: rng.choice(SPELT[column])}), None),
        (table.rename(columns={column: name}), name),
        (table.assign(**{name: added[rng.integers(len(added))]}), name),
        (table.drop(columns=column), column),
    ][rng.integers(4)]


@pytest.mark.parametrize("seed", range(5))
def test_a_changed_column_gives_the_same_estimate_or_is_named(seed):
    rng = np.random.default_rng(seed)
    table = random_steps(seed, 100)[[*PLAIN, "step"]]
    clean = _what_is_estimated_from(read_log(table))
    for _ in range(30):
        changed, name = _changed(table, rng)
        try:
            log = read_log(changed)
        except rlclt.RlcltError as error:
            assert name and name in str(error)  # noqa: PT017, PT018
            continue
        found = _what_is_estimated_from(log)
        # Only next_state says where the last step before a time limit led.
        compared = 4 if name == "next_state" and name not in changed else 5
        assert found[:compared] == clean[:compared]
        named = [*log.columns.ignored, *(n for names in log.columns.parts.values() for n in names)]
        assert sorted(named) == sorted(changed.columns)


@pytest.mark.parametrize(
    ("column", "name", "dropped"),
    [
        ("terminated", "game_over", []),
        ("terminated", "col7", ["episode", "next_state"]),
        ("truncated", "col7", ["episode", "next_state"]),
        ("next_state", "col7", []),
        ("next_state", "state_after", []),
        ("reward", "gain", []),
    ],
)
def test_a_refusal_names_the_column_and_the_flag_that_settles_it(column, name, dropped):
    table = STEPS.drop(columns=dropped)[:100]
    renamed = table.rename(columns={column: name})
    with pytest.raises(rlclt.RlcltError, match=f"(?s){name}.*--column"):
        read_log(renamed)
    found = read_log(renamed, {column: name})
    assert _what_is_estimated_from(found) == _what_is_estimated_from(read_log(table))


def test_a_discount_by_another_name():
    table = STEPS.drop(columns="terminated").assign(gamma=0.99 * ~STEPS.terminated)
    with pytest.raises(rlclt.RlcltError, match="--column continues=gamma"):
        read_log(table)
    assert (read_log(table, {"continues": "gamma"}).terminated == STEPS.terminated).all()
    with pytest.raises(rlclt.RlcltError, match=r"discount is '0\.99'"):
        read_log(table.rename(columns={"gamma": "discount"}))


def test_columns_that_mean_the_same_must_agree():
    assert len(read_log(STEPS.assign(r=STEPS.reward))) == len(STEPS)
    with pytest.raises(rlclt.RlcltError, match="reward, r mean the same"):
        read_log(STEPS.assign(r=1.0))
    assert set(read_log(STEPS.assign(r=1.0), {"reward": "r"}).reward) == {1}


def test_the_command_says_what_became_of_each_column(cli):
    table = pd.read_csv(INPUTS / "log_is_done.csv").rename(columns={"reward": "gain"})
    table.assign(note="fine", last=table.index % 3 == 0).to_csv("log.csv", index=False)
    assert "--column reward=NAME" in cli("estimate log.csv --gamma 0.9").refusal
    command = "estimate log.csv --gamma 0.9 --json --column reward=gain"
    assert "--column ignore=last" in cli(command).refusal
    assert "Did you mean 'ignore'" in cli(command, "--column", "ignor=last").refusal
    found = cli(command, "--column", "ignore=last").json
    assert found["start"]["value"] == pytest.approx(8.2, abs=0.01)
    assert found["columns"]["ignored"] == ["note", "last"]
    assert found["columns"]["parts"]["done"] == ["is_done"]


def test_several_columns_may_be_one_observation():
    table = {"x": [0, 1, 0], "y": [5, 6, 7], "reward": [1, 1, 1], "terminated": [0, 0, 1]}
    log = read_log(table, {"state": "y,x"})
    assert log.labels[log.state].tolist() == [(5, 0), (6, 1), (7, 0)]
    axes = {f"obs_{i}": [i, i, i] for i in (10, 2, 1)}
    assert read_log(table | axes).labels.tolist() == [(1, 2, 10)]


def test_a_reward_of_several_numbers():
    arrays = {"state": [0, 1, 0], "reward": [[1, 2], [3, 4], [5, 6]], "terminated": [0, 0, 1]}
    with pytest.raises(rlclt.RlcltError, match="several numbers"):
        read_log(arrays)
    assert read_log(arrays, {"reward": "reward[1]"}).reward.tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("here", "there"), [("prev_state", "state"), ("s1", "s2"), ("obs", "obs2")]
)
def test_a_state_and_the_next_under_other_names(here, there):
    table = STEPS.rename(columns={"state": here, "next_state": there})
    with pytest.raises(rlclt.RlcltError, match=f"--column next_state={there}"):
        read_log(table)
    found = read_log(table, {"state": here, "next_state": there})
    assert _what_is_estimated_from(found) == _what_is_estimated_from(read_log(STEPS))


def test_the_user_may_say_how_unflagged_episodes_end():
    table = pd.DataFrame({"episode": [0, 0, 1, 2, 2, 2], "sensor_x": [0, 1, 0, 0, 2, 1]})
    table = table.assign(reward=1.0)
    with pytest.raises(rlclt.RlcltError, match="--column terminated=episode"):
        read_log(table, {"state": "sensor_*"})
    for ending, flag in enumerate(["terminated", "truncated"]):
        assert (
            read_log(table, {"state": "sensor_*", flag: "episode"}).endings.tolist() == [ending] * 3
        )


def test_a_reward_that_comes_with_its_observation():
    rows = {"state": [0, 1, 2], "reward": [0, 3, 5], "is_last": [0, 0, 1], "is_terminal": [0, 0, 1]}
    with pytest.raises(rlclt.RlcltError, match="--column arrival_reward=reward"):
        read_log(rows)
    log = read_log(rows, {"arrival_reward": "reward"})
    assert (log.reward.tolist(), log.terminated.tolist()) == ([3, 5], [False, True])
