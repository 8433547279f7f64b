import numpy as np
import pytest

import rlclt
from support import INPUTS, THREE, gap

CHAIN = "state,next_state,probability,reward\na,a,0.25,1.5\na,b,0.75,-2\nb,a,1,0.5\n"
LOG = "state,reward,next_state,terminated\n" + "0,0.5,1,false\n1,1.25,0,false\n0,-1,2,true\n" * 9

AS_SAVED = {
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n", 2),
    "title": lambda text: "Export of run 7\n\n" + text,
    "quotes": lambda text: "".join(
        f'"{r.replace(",", chr(34) + "," + chr(34))}"\n' for r in text.split()
    ),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
}
READERS = {
    "chain": (CHAIN, lambda path: rlclt.limit(rlclt.Problem(rlclt.Chain.from_file(path))).values),
    "policy": (
        (INPUTS / "q_pandas_index.csv").read_text(),
        lambda path: rlclt.Chain.from_env("FrozenLake-v1", path).model.policy,
    ),
    "log": (LOG, lambda path: rlclt.estimate(path, 0.9).value),
}


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize("kind", READERS)
def test_a_table_as_really_saved_gives_the_clean_result(write, kind, change):
    text, read = READERS[kind]
    assert np.array_equal(
        read(write("saved.csv", AS_SAVED[change](text))), read(write("a.csv", text))
    )


def test_rounded_rows_are_renormalised(cli):
    done = cli("inspect --gamma 0.9 --json", INPUTS / "chain_rounded.csv")
    worth = dict(zip(done.json["states"], done.json["theta_star"], strict=True))
    assert worth == pytest.approx({"sun": 12, "rain": 9, "fog": 9})
    assert "Renormalised" in done.err


def test_the_refused_inputs(cli):
    assert "State 1's probabilities sum to 0.8" in cli("run", INPUTS / "chain_bad_row.csv").refusal
    assert "2 closed classes, {0}, {1}" in cli("run", INPUTS / "chain_two_classes.csv").refusal


def test_a_cycle_is_degenerate(cli):
    found = cli(
        "run --gamma 0.9 --steps 2000 --replicates 16 --json", INPUTS / "chain_cycle.csv"
    ).json
    assert (found["period"], found["verdict"]["status"]) == (3, "degenerate")
    assert found["theta_star"][0] == pytest.approx(1 / (1 - 0.9**3))
    assert not np.any(found["covariance"])


def test_terminations_restart_from_the_start(cli, write):
    write("c.csv", "state,next_state,probability,reward,terminated\n1,,1,5,yes\n0,1,1,1,no\n")
    assert cli("inspect c.csv --gamma 1 --start 0 --json").json["theta_star"] == [6, 5]


def test_p_and_rewards_in_an_npz_with_features_from_a_file(cli, write):
    np.savez("chain.npz", P=THREE["P"], rewards=THREE["rewards"])
    write("phi.csv", "x,State,y\n0,2,1\n1,0,0\n0.5,1,0.5\n")
    found = cli("inspect chain.npz --gamma 0.5 --features phi.csv --json").json
    assert gap(found["covariance"], THREE["covariance"]) < 1e-9


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CHAIN.replace("-2", "two"), "line 3: reward is 'two'"),
        (CHAIN.replace("-2", ""), "line 3: reward is empty"),
        (CHAIN.replace("-2", '"1,234"'), "thousands separator"),
        (CHAIN.replace("reward", "gain"), "no reward column"),
        (CHAIN.replace("b,a,1,0.5\n", ""), "State b is reached but has no transitions"),
        (CHAIN.replace("a,b", "A,b"), "A and a are read as two states"),
        (CHAIN.encode("utf-16"), "UTF-8"),
        (CHAIN.partition("\n")[0], "no rows"),
        ("", "empty"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(cli, write, content, said):
    assert said in cli("inspect", write("chain.csv", content)).refusal


def test_a_huge_file_is_refused_unread(cli, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 2**30)
    assert "past the limit" in cli("inspect huge.csv").refusal
