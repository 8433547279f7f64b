"""Each file here would have its own library import or call something."""

import json
import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import rlclt
from rlclt.logs.reading.episodes import read_log

COLUMNS = {"observations": [0, 1, 0], "rewards": [1.0, 2.0, 3.0], "terminations": [0, 0, 1]}


@pytest.fixture(autouse=True)
def nothing_ran(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("open('sprung', 'w').close()\nEnv = None\n")
    yield
    assert not Path("sprung").exists()
    assert "trap" not in sys.modules


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_minari_folder_whose_metadata_names_an_entry_point():
    Path("set/data").mkdir(parents=True)
    spec = {"id": "Trap-v0", "entry_point": "trap:Env", "kwargs": {}, "additional_wrappers": []}
    metadata = {"data_format": "hdf5", "total_episodes": 1, "env_spec": json.dumps(spec)}
    Path("set/data/metadata.json").write_text(json.dumps(metadata))
    with h5py.File("set/data/main_data.hdf5", "w") as file:
        file["episode_0/observations"], file["episode_0/rewards"] = [0, 1, 2], [1.0, 2.0]
        file["episode_0/terminations"] = [False, True]
    assert read_log("set").reward.tolist() == [1, 2]


class Unpickling(pa.ExtensionType):
    """As Ray's and older Arrow's own types are."""

    def __init__(self):
        super().__init__(pa.int64(), "test.unpickling")

    def __arrow_ext_serialize__(self):
        return pickle.dumps(Trap())

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        pickle.loads(serialized).close()
        return cls()


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_an_arrow_extension_type(form):
    marked = {
        "ARROW:extension:name": "test.unpickling",
        "ARROW:extension:metadata": pickle.dumps(Trap()),
    }
    table = pa.table(COLUMNS)
    table = table.cast(table.schema.set(0, table.field(0).with_metadata(marked)))
    parquet.write_table(table, "log.parquet")
    Path("set/data/0").mkdir(parents=True)
    Path("set/data/metadata.json").write_text("{}")
    with pa.ipc.new_file("set/data/0/part-0.arrow", table.schema) as file:
        file.write(table)
    pa.register_extension_type(Unpickling())
    try:
        parquet.read_table("log.parquet")
        Path("sprung").unlink()  # Arrow itself does spring it
        log = read_log("log.parquet" if form == "parquet" else "set")
    finally:
        pa.unregister_extension_type("test.unpickling")
    assert log.labels.tolist() == [0, 1]


def test_a_type_that_pandas_metadata_names():
    @pd.api.extensions.register_extension_dtype
    class Springing(pd.api.extensions.ExtensionDtype):
        name = "springing"

        @classmethod
        def construct_from_string(cls, string):
            if string == cls.name:
                Path("sprung").touch()
            raise TypeError(string)

    table = pa.Table.from_pandas(pd.DataFrame(COLUMNS))
    named = table.schema.metadata[b"pandas"].replace(b'"int64"', b'"springing"')
    parquet.write_table(table.replace_schema_metadata({"pandas": named}), "log.parquet")
    document = json.loads(pd.DataFrame(COLUMNS).to_json(orient="table"))
    document["schema"]["fields"][1]["extDtype"] = "springing"
    Path("log.json").write_text(json.dumps(document))
    assert len(read_log("log.parquet")) == len(read_log("log.json")) == 3


def test_pickled_arrays_are_left_in_the_file():
    traps = np.array([Trap()] * 3)
    np.savez("log.npz", **COLUMNS, infos=traps)
    assert read_log("log.npz").columns.ignored == ["infos"]
    np.savez("log.npz", **COLUMNS | {"rewards": traps})
    Path("log.pkl").write_bytes(pickle.dumps(Trap()))
    for name in ("log.npz", "log.pkl"):
        with pytest.raises(rlclt.RlcltError, match="pickle"):
            read_log(name)


def _linked(file):
    file["rewards"] = h5py.ExternalLink("other.h5", "rewards")


def _external(file):
    file.create_dataset("rewards", (3,), "f8", external="other.h5")


def _virtual(file):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource("other.h5", "rewards", (3,))
    file.create_virtual_dataset("rewards", layout)


def _filtered(file):
    file.create_dataset("rewards", (3,), "f8", compression=32015, allow_unknown_filter=True)


def _looped(file):
    file["again"] = file["/"]


@pytest.mark.parametrize(
    ("add", "said"),
    [
        (_linked, "is a link"),
        (_external, "from another file"),
        (_virtual, "from another file"),
        (_filtered, "is a plugin"),
        (_looped, "linked twice"),
    ],
)
def test_hdf5_that_reaches_outside_itself(add, said):
    with h5py.File("other.h5", "w") as other, h5py.File("log.h5", "w") as file:
        other["rewards"], file["terminals"] = COLUMNS["rewards"], COLUMNS["terminations"]
        add(file)
    with pytest.raises(rlclt.RlcltError, match=said):
        read_log("log.h5")
