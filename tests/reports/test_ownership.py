import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlclt
from rlclt.reports import folders
from support import HERE, three_states

RUN = "run rlclt/TwoState-v0 --checkpoints 20 --replicates 32 --metric bures --no-forecast --out"
INSPECT = "inspect rlclt/TwoState-v0 --out"


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    """Each kind of result gets one figure, under its usual name, without drawing it."""
    monkeypatch.setattr("rlclt.reports.html.page", lambda documents: str(documents[0].settings))
    names = {"run": "distance", "inspect": "values"}
    monkeypatch.setattr("rlclt.reports.figures.images", lambda d, *_: {names[d.kind]: b"drawn"})


def put(name, content="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_overwrite_leaves_the_users_own_shards_folder(cli):
    mine = ["shards/notes.txt", "shards/deep/data.bin", "shards/0-32.npy", "figures/mine.png"]
    for name in mine:
        put(f"a/{name}")
    assert "shards/, which rlclt did not write" in cli(RUN, "a").refusal
    for command in (f"{RUN} a --overwrite", f"{RUN} a --overwrite --seed 1", f"{RUN} a --seed 1"):
        assert cli(command).code == 0
    assert cli(INSPECT, "a", "--overwrite").code == 0
    left = contents("a")
    assert all(left[name] == b"mine" for name in mine)
    assert {name for name in left if "/" in name} == {*mine, "figures/values.png"}


@pytest.mark.parametrize(
    "name",
    [
        *("table.csv", "report.html", "figures/distance.png", "result.json", "arrays.npz"),
        *("shards/job.json", "shards/000000000-000000032.npy", "shards", "rlclt-files.json"),
    ],
)
def test_a_file_of_the_users_is_never_replaced(cli, name):
    put(f"b/{name}")
    put("b/.keep")
    for flags in ("", "--overwrite"):
        assert name in cli(f"{RUN} b {flags}").refusal
    assert contents("b") == {name: b"mine", ".keep": b"mine"}


def test_a_users_file_is_safe_beside_an_unfinished_run_and_after_an_edit(cli):
    assert cli(RUN, "c").code == 0
    table = Path("c/table.csv").read_bytes()
    Path("c/table.csv").write_bytes(table + b"my own row\n")
    assert "table.csv" in cli(RUN, "c", "--overwrite").refusal
    Path("c/result.json").unlink()
    assert "table.csv" in cli(RUN, "c").refusal
    assert "table.csv" in cli(INSPECT, "c", "--overwrite").refusal
    Path("c/table.csv").write_bytes(table.replace(b"\n", b"\r\n"))  # as Git does on Windows
    assert "unfinished" in cli(INSPECT, "c").refusal
    assert cli(RUN, "c").code == 0
    put("c/figures/values.pdf")
    with pytest.raises(rlclt.RlcltError, match=r"values\.pdf"):
        folders.add_files("c", {"figures/values.pdf": b"drawn"})
    np.savez("c/arrays.npz", mine=[1])
    assert "arrays.npz" in cli(RUN, "c", "--overwrite").refusal


def test_a_ledger_cannot_claim_other_files(cli):
    assert cli(INSPECT, "d").code == 0
    ledger = json.loads(Path("d/rlclt-files.json").read_text())
    for name in ("../outside.txt", "thesis.tex"):
        put(f"d/{name}", "drawn")
        ledger["files"][name] = ledger["files"]["figures/values.png"]
    put("d/rlclt-files.json", json.dumps(ledger))
    assert cli(INSPECT, "d", "--overwrite").code == 0
    assert Path("outside.txt").exists()
    assert Path("d/thesis.tex").exists()


def test_notes_in_an_experiment_are_kept(cli):
    def annotate(name):
        put(name, Path(name).read_text() + "# for Figure 3\n")
        return Path(name).read_text()

    assert cli(RUN, "e").code == 0
    noted = annotate("e/experiment.toml")
    assert cli("run --experiment e/experiment.toml --out e").code == 0
    assert not Path("e/experiment.rerun.toml").exists()
    assert "experiment.rerun.toml" in cli(RUN, "e", "--replicates", 40).err
    again = annotate("e/experiment.rerun.toml")
    assert "--experiment experiment.rerun.toml" in again
    assert cli(RUN, "e", "--seed", 1, "--overwrite").code == 0
    assert Path("e/experiment.toml").read_text() == noted
    assert Path("e/experiment.rerun.toml").read_text() == again
    assert "seed = 1" in Path("e/experiment.rerun-2.toml").read_text()


@pytest.mark.parametrize("notes", ["", "# for Figure 3\n"])
def test_format_1s_files_are_known_by_their_names(cli, notes):
    shutil.copytree(HERE / "stored" / "format-1", "old")
    for name in ("report.html", "table.csv", "figures/qq.png", "figures/qq.pdf"):
        put(f"old/{name}", "rlclt's")
    put("old/experiment.toml", Path("old/experiment.toml").read_text() + notes)
    put("old/figures/mine.png")
    assert cli(INSPECT, "old", "--overwrite").code == 0
    left = contents("old")
    assert {name for name in left if "/" in name} == {"figures/mine.png", "figures/values.png"}
    assert (b"Figure 3" in left["experiment.toml"]) == bool(notes)
    assert ("experiment.rerun.toml" in left) == bool(notes)


def test_printed_json_is_not_a_result(cli):
    put("f/result.json", '{"format_version": 1, "kind": "run"}')
    assert "result.json" in cli(RUN, "f", "--overwrite").refusal


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", ["result.json", "arrays.npz"])
def test_both_remedies_for_a_damaged_result_work(cli, name, old):
    run = f"{RUN} g"
    if old:
        shutil.copytree(HERE / "stored" / "format-1", "g")
        shutil.copytree("g", "source")
        run = "run --experiment source/experiment.toml --out g"
    else:
        assert cli(run).code == 0
    Path("g", name).write_bytes(Path("g", name).read_bytes()[:300])
    shutil.copytree("g", "copy")
    for said in (cli("report g").refusal, cli(run).refusal):
        assert "damaged" in said
        assert "--overwrite" in said
    assert cli(run, "--overwrite").code == 0
    shutil.rmtree("g")
    Path("copy").rename("g")
    Path("g", name).unlink()
    Path("g/result.json").unlink(missing_ok=True)
    assert cli(run).code == 0
    assert rlclt.load("g").kind == "run"


@pytest.mark.parametrize("writes", range(1, 7))
def test_a_save_that_is_cut_short_can_be_repeated(tmp_path, monkeypatch, writes):
    def fsync(_):
        if not next(room):
            raise OSError("No space left on device")

    first, second = rlclt.inspect(three_states()), rlclt.inspect(three_states(), start=1)
    first.save(tmp_path)
    room = iter(range(writes, -1, -1))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(rlclt.RlcltError, match="No space"):
            second.save(tmp_path, overwrite=True)
    assert rlclt.load(second.save(tmp_path, overwrite=True)).to_dict() == second.to_dict()


def test_saving_a_run_again_keeps_its_shards(cli):
    assert cli(RUN, "h").code == 0
    rlclt.load("h").save("h", overwrite=True)
    assert list(Path("h/shards").glob("*.npy"))
