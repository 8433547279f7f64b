"""Minari's data sets, read without Minari.

Minari builds the environment that metadata.json names whenever a space is missing there, which
imports and calls what the file says. The arrays need no spaces, so that file is never opened.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.files import readable
from rlclt.tables import hdf5, json_files
from rlclt.tables.arrays import Unread

_PREFIX = "minari:"
_MAIN_FILE = "main_data.hdf5"
_ARRAYS = ("observations", "actions", "rewards", "terminations", "truncations")


def folder_of(name: str) -> Path | None:
    """The folder of arrays that `minari:ID` or a path leads to; None if it is no data set."""
    if name.startswith(_PREFIX):
        root = os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets"
        folder = Path(root, name.removeprefix(_PREFIX), "data")
        if not folder.is_dir():
            raise RlcltError(f"There is no data set at {folder.parent}. Run `minari download`.")
        return folder
    path = Path(name)
    if path.name == _MAIN_FILE and path.is_file():
        return path.parent
    return next((f for f in (path / "data", path) if (f / "metadata.json").is_file()), None)


def read_episodes(folder: Path) -> Iterator[dict[str, Any]]:
    """Each episode's arrays. It has one more observation than it has steps."""
    if (folder / _MAIN_FILE).is_file():
        with hdf5.open_hdf5(folder / _MAIN_FILE) as root:
            for name in sorted(root, key=lambda name: (len(name), name)):
                group = hdf5.member(root, name)
                seed = {"seed": group.attrs["seed"]} if "seed" in group.attrs else {}
                yield _plain(hdf5.contents(group)) | seed
        return
    numbered = [path for path in folder.iterdir() if path.name.isdecimal()]
    for path in sorted(numbered, key=lambda path: int(path.name)):
        yield _from_arrow(path)


def episodes_of(dataset: Any) -> Iterator[dict[str, Any]]:
    """The same from a data set that the caller has opened."""
    described = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for episode, metadata in zip(dataset.iterate_episodes(), described, strict=True):
        arrays = {name: getattr(episode, name) for name in _ARRAYS}
        yield _plain(arrays | {"infos": episode.infos or {}}) | _seed_in(metadata)


def _seed_in(metadata: Any) -> dict[str, Any]:
    seed = metadata.get("seed") if isinstance(metadata, Mapping) else None
    return {} if seed is None else {"seed": seed}


def _plain(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Tuples as dicts by position. Infos are not read, for Minari aligns them with no one array."""

    def keyed(value: Any) -> Any:
        value = dict(enumerate(value)) if isinstance(value, tuple) else value
        if not isinstance(value, Mapping):
            return value
        return {str(key).removeprefix("_index_"): keyed(inner) for key, inner in value.items()}

    return {
        name: keyed(value) if name.partition(".")[0] in _ARRAYS else Unread("is not read")
        for name, value in arrays.items()
        if not (isinstance(value, Mapping) and not value)
    }


def _from_arrow(folder: Path) -> dict[str, Any]:
    """Here every array is padded to the number of observations."""
    from rlclt.tables.arrow import read_arrow, read_parquet

    files = [*folder.glob("*.arrow"), *folder.glob("*.parquet")]
    if len(files) != 1:
        raise RlcltError(f"{folder} should hold one episode's file. Fetch the data set again.")
    file = readable(files[0])
    try:
        arrays = (
            read_arrow(file) if file.suffix == ".arrow" else read_parquet(file, lambda _: False)
        )
    except (ValueError, OSError, NotImplementedError) as error:
        raise RlcltError(f"Cannot read {file}: {error}. Fetch the data set again.") from error
    episode = _plain(dict(arrays))
    for name, array in episode.items():
        if not isinstance(array, Unread):
            episode[name] = np.asarray(array)[: None if name.startswith("observations") else -1]
    described = folder / "metadata.json"
    return episode | _seed_in(json_files.read_json(described) if described.is_file() else None)
