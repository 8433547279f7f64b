import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import sparse

import rlclt
from support import INPUTS, gap

WEATHER = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.9, 0.1], [0.3, 0.7]]), [1, 0])


def values(done):
    return dict(zip(done.json["states"], done.json["values"], strict=True))


def inspected(cli, file, flags=""):
    return cli(f"inspect --gamma 0.9 --json {flags}", file)


def test_a_state_that_absorbs_with_no_reward_ends_the_episode(cli):
    ill = inspected(cli, INPUTS / "chain_absorbing.csv", "--start ill").json
    assert ill["start"]["value"] == pytest.approx(-1.81818, abs=1e-5)
    assert ill["verdict"]["status"] == "stable"
    assert "The start value is -1.81818" in ill["verdict"]["text"]
    play = inspected(cli, INPUTS / "chain_two_absorbing.csv").json
    assert play["start"]["value"] == pytest.approx(0.454545, abs=1e-6)
    well = inspected(cli, INPUTS / "chain_absorbing.csv", "--start well").json
    assert well["start"]["value"] == 0


def test_gamblers_ruin_without_a_discount():
    matrix = (np.eye(6, k=1) + np.eye(6, k=-1)) / 2
    matrix[[0, -1]] = np.eye(6)[[0, -1]]
    won = np.zeros((6, 6))
    won[4, 5] = 1
    found = rlclt.inspect(rlclt.Problem(rlclt.Chain.from_matrix(matrix, won, start=2), gamma=1))
    assert gap(found.values, np.arange(1, 5) / 5) < 1e-12
    assert found.start.value == pytest.approx(0.4)


def test_a_state_that_absorbs_and_pays_goes_on_paying():
    chain = rlclt.Chain.from_matrix([[0.5, 0.5], [0, 1]], [0, 1], start=0)
    found = rlclt.inspect(rlclt.Problem(chain, 0.9))
    assert found.exact.value == pytest.approx([4.5 / 0.55, 10])
    assert (found.start.value, found.start.deviation) == (pytest.approx(4.5 / 0.55), None)


def test_round_off_percentages_and_a_transposed_matrix(cli):
    found = inspected(cli, INPUTS / "chain_roundoff.npz").json["values"]
    assert found == pytest.approx([6.37941, 4.36796, 4.53405], abs=1e-5)
    assert "columns sum to 1," in inspected(cli, INPUTS / "chain_transposed.npz").refusal
    percent = rlclt.Chain.from_matrix([[90, 10], [30, 70]], [1, 0])
    assert gap(rlclt.limit(rlclt.Problem(percent, 0.9)).values, WEATHER) < 1e-12


@pytest.mark.parametrize(
    "text",
    [
        (INPUTS / "chain_square.csv").read_text(),
        ",wet,dry\ndry,0.1,0.9\nwet,0.7,0.3\n",
        '"dry" "wet"\n"dry" 0.9 0.1\n"wet" 0.3 0.7\n',
        "wet,dry,from\n0.1,0.9,dry\n0.7,0.3,wet\n",
        "FROM,WET,DRY\ndry,0.1,0.9\nwet,0.7,0.3\n",
        "from,dry,wet,Remarks\ndry,0.9,0.1,checked\nwet,0.3,0.7,a guess\n",
        "dry,wet\n0.9,0.1\n0.3,0.7\n",
        "dry,0.9,0.1\nwet,0.3,0.7\n",
        "0.9 0.1\n0.3 0.7\n",
        "0,1\n0.9,0.1\n0.3,0.7\n",
        ",0,1\n0,0.9,0.1\n1,0.3,0.7\n",
        "from,1,2\n1,9/10,1/10\n2,3/10,7/10\n",
        "state;s;r\ns;0,9;0,1\nr;0,3;0,7\n",
        "state,next_state,probability\nwet,wet,.9\nwet,dry,.1\ndry,wet,.3\ndry,dry,.7\n",
    ],
)
def test_a_square_matrix_in_any_dress_with_rewards_in_its_order(cli, write, text):
    found = inspected(cli, write("P.csv", text), "--rewards 1,0").json
    assert gap(found["values"], WEATHER) < 1e-12


@pytest.mark.parametrize(
    "text",
    [
        "state,reward\nwet,0\ndry,1\n",
        "wet,0\ndry,1\n",
        "wet,dry\n0,1\n",
        "reward\n1\n0\n",
        "1\n0\n",
        ",0\nwet,0\ndry,1\n",
        "from,wet,dry\nwet,0,0\ndry,10,0\n",
        "0,10\n0,0\n",
        "state,next_state,reward\ndry,dry,0\ndry,wet,10\nwet,dry,0\nwet,wet,0\n",
    ],
)
def test_rewards_from_a_table_go_by_name_where_they_have_names(cli, write, text):
    write("r.csv", text)
    found = inspected(cli, INPUTS / "chain_square.csv", "--rewards r.csv").json
    assert gap(found["values"], WEATHER) < 1e-12


def test_rewards_typed_by_name_in_a_column_or_in_a_numpy_file(cli, write):
    np.save("r.npy", [1, 0])
    np.save("P.npy", [[0.9, 0.1], [0.3, 0.7]])
    write("both.csv", "from,dry,wet,reward\ndry,0.9,0.1,1\nwet,0.3,0.7,0\n")
    for done in (
        inspected(cli, INPUTS / "chain_square.csv", "--rewards wet=0,dry=1"),
        inspected(cli, "P.npy", "--rewards r.npy"),
        inspected(cli, "both.csv"),
    ):
        assert gap(done.json["values"], WEATHER) < 1e-12


LISTED = "state,next_state,probability,reward"


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (",a,b\na,.9,.1\nb,.3,.7\n", "", "--rewards"),
        (",a,b\na,.9,.1\nb,.3,.7\n", "--rewards 1,0,0", "shape"),
        (",a,b\na,.9,.1\nb,.3,.7\n", "--rewards a=1", "no reward for state b"),
        (",a,b\na,.9,.1\nb,.3,.7\n", "--rewards a=1,b=0,c=2", "names c"),
        (",a,b\na,.9,.1\nb,.3,.7\n", "--rewards 1,0 --policy optimal", "already in it"),
        (",a,b\na,.9,.3\nb,.1,.7\n", "--rewards 1,0", "columns sum to 1"),
        (",a,c\na,.9,.1\nb,.3,.7\n", "--rewards 1,0", "names c"),
        (",a,b,c\na,.9,.1,0\nb,.3,.7,0\n", "--rewards 1,0", "neither a square matrix"),
        (",a,b,terminal\na,.9,.1,no\nb,.3,.7,yes\n", "--rewards 1,0", "'terminal'"),
        (f"{LISTED}\na,a,1,1\n", "--rewards 1", "rewards of its own"),
        (f"{LISTED},isAbsorbing\na,a,1,1,true\n", "", "'isAbsorbing'"),
        (f"{LISTED},episode_end\na,a,1,1,true\n", "", "'episode_end'"),
        (f"{LISTED},discount\na,a,1,1,0.5\n", "", "'discount'"),
        (f"{LISTED},a\nx,x,1,1,go\nx,x,.7,1,stay\n", "--policy uniform", "action stay in state x"),
        (f"{LISTED},a\nx,x,1,1,go\nx,x,1,1,stay\n", "", "--policy"),
    ],
)
def test_a_chain_that_is_incomplete_or_unclear_is_refused(cli, write, text, flags, said):
    assert said in inspected(cli, write("c.csv", text), flags).refusal


def test_a_harmless_column_is_named_and_a_policy_may_be_in_the_table(cli, write):
    done = inspected(cli, write("c.csv", f"{LISTED},weekend,a\nx,x,.5,1,3,go\nx,x,.5,3,3,stay\n"))
    assert values(done) == {"x": pytest.approx(20)}
    assert "Ignored: weekend" in done.err
    assert "include the policy" in done.err


def test_a_table_with_actions_under_each_policy(cli, write):
    mdp, best = INPUTS / "chain_with_actions.csv", {"a": 1 / 0.19, "b": 0.9 / 0.19}
    assert values(inspected(cli, mdp, "--policy optimal")) == pytest.approx(best)
    assert values(inspected(cli, mdp, "--policy uniform")) == pytest.approx({"a": 2.75, "b": 2.25})
    write("stacked.csv", "action,state,a,b,reward\nstay,a,1,,0\nstay,b,,1,0\ngo,a,,1,1\ngo,b,1,,0")
    assert values(inspected(cli, "stacked.csv", "--policy optimal")) == pytest.approx(best)


def forest():
    """pymdptoolbox's example, whose documented optimal values at γ = 0.9 are below."""
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    return np.array([wait, [[1, 0, 0]] * 3]), np.array([[0, 0], [0, 1], [4, 2]])


def test_the_layouts_of_pymdptoolbox_and_quantecon(cli):
    matrix, rewards = forest()
    by_move = np.broadcast_to(rewards.T[:, :, None], matrix.shape)
    layers = [sparse.csr_matrix(layer) for layer in matrix]
    for pair in [(matrix, rewards), (matrix, by_move), (layers, rewards)]:
        chain = rlclt.Chain.from_matrix(*pair, policy="optimal", gamma=0.9)
        assert rlclt.limit(rlclt.Problem(chain, 0.9)).values == pytest.approx(
            [26.244, 29.484, 33.484]
        )
    # Puterman's two states, as DiscreteDP's documentation has them in its two forms.
    moves = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
    np.savez("product.npz", R=[[5, 10], [-1, -np.inf]], Q=moves, beta=0.95)
    pairs = {"s_indices": [0, 0, 1], "a_indices": [0, 1, 0], "Q": [(0.5, 0.5), (0, 1), (0, 1)]}
    np.savez("pairs.npz", R=[5, 10, -1], beta=0.95, **pairs)
    for file in ("product.npz", "pairs.npz"):
        found = cli("inspect --policy optimal --json", file).json["exact"]["value"]
        assert found == pytest.approx([-8.57142857, -20])
        found = cli("inspect --policy uniform --json", file).json["exact"]["value"]
        assert found == pytest.approx([(7.5 - 0.95 * 0.75 * 20) / (1 - 0.95 / 4), -20])
    np.save("second.npy", [1, 1])
    assert "no transitions there" in cli("inspect pairs.npz --policy second.npy").refusal
    np.savez("unclear.npz", P=moves, R=np.zeros((2, 2)))
    assert "P_by_action" in cli("inspect unclear.npz --policy uniform").refusal


@hypothesis.given(st.integers(2, 4), st.integers(2, 4), st.integers(0, 10**6))
@hypothesis.settings(max_examples=8)
def test_every_layout_of_a_random_mdp_gives_the_same_values(tmp_path_factory, size, count, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("mdp")
    matrix, rewards = rng.dirichlet(np.ones(size), (count, size)), rng.random((count, size, size))
    policy = rng.dirichlet(np.ones(count), size)
    moves = np.einsum("sa,ast->st", policy, matrix)
    paid = np.einsum("sa,ast,ast->s", policy, matrix, rewards)
    expected = np.linalg.solve(np.eye(size) - 0.9 * moves, paid)

    np.savez(folder / "toolbox.npz", P_by_action=matrix, R=rewards)
    np.savez(folder / "econ.npz", Q=matrix.swapaxes(0, 1), R=rewards.swapaxes(0, 1))
    np.savez(folder / "means.npz", Q=matrix.swapaxes(0, 1), R=(matrix * rewards).sum(axis=2).T)
    action, state, following = np.indices(matrix.shape).reshape(3, -1)
    listed = {"a": action, "s": state, "to": following, "p": matrix.ravel(), "r": rewards.ravel()}
    pd.DataFrame(listed).sample(frac=1, random_state=seed).to_csv(folder / "shuffled.csv")
    for file in folder.iterdir():
        chain = rlclt.Chain.from_file(file, policy=policy)
        assert gap(rlclt.limit(rlclt.Problem(chain, 0.9)).values, expected) < 1e-10, file.name


def test_thousands_beside_decimal_commas_are_refused_as_ambiguous(cli):
    said = cli("inspect --gamma 0", INPUTS / "chain_thousands.csv").refusal
    assert "'1.500'" in said
    assert "thousands" in said


def test_the_recycling_robot_whose_states_have_different_actions(cli, write):
    """Sutton and Barto's Example 3.3."""
    rows = (
        "high,search,high,.8,3 high,search,low,.2,3 high,wait,high,1,1 low,search,low,.6,3 "
        "low,search,high,.4,-3 low,wait,low,1,1 low,recharge,high,1,0"
    )
    robot = write("robot.csv", "\n".join(["s,a,next_state,p,r", *rows.split()]))
    write("by_name.csv", "state,wait,search,recharge\nlow,0,0,1\nhigh,0,1,0\n")
    high = 3 / (1 - 0.9 * (0.8 + 0.2 * 0.9))
    for policy in ("optimal", "by_name.csv"):
        found = values(inspected(cli, robot, f"--policy {policy}"))
        assert found == pytest.approx({"high": high, "low": 0.9 * high})
    # ε = 0.6 is shared among the two actions of high, and the three of low.
    moves = [[0.7 * 0.8 + 0.3, 0.7 * 0.2], [0.2 * 0.4 + 0.6, 0.2 * 0.6 + 0.2]]
    expected = np.linalg.solve(np.eye(2) - 0.9 * np.array(moves), [2.4, 0.2 * 0.6 + 0.2])
    found = inspected(cli, robot, "--policy epsilon-greedy:epsilon=0.6").json["values"]
    assert gap(found, expected) < 1e-12
