"""Opening users' files without running them, and writing files so that a crash loses nothing."""

import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from rlclt.base import limits
from rlclt.base.errors import RlcltError
from rlclt.base.types import Array

_PICKLE_REMEDY = (
    "Loading a pickle can run code, so rlclt never does. If you trust it, load it yourself, and "
    "save the numbers with numpy.save(path, array), or a dict with json.dump."
)


def readable(path: str | Path) -> Path:
    """`path`, if it is a file of a size and kind that can be read."""
    file = Path(path)
    if not file.is_file():
        raise RlcltError(f"There is no file {path}. Check the path.")
    size = file.stat().st_size
    limits.require_within(size, limits.MAX_FILE_BYTES, f"bytes in {path}", "Use part of it.")
    if file.suffix.lower() in (".pkl", ".pickle", ".p", ".joblib", ".pt", ".pth"):
        raise RlcltError(f"{path} is a pickle. {_PICKLE_REMEDY}")
    if file.suffix.lower() == ".zip":
        raise RlcltError(
            f"{path} is an archive. Unpack it or, if it is a trained agent, load it in a Python "
            "file and give --policy file.py:name."
        )
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise RlcltError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return file


def is_numpy(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".npy", ".npz")


def read_arrays(path: str | Path) -> dict[str, Array]:
    """The arrays of an .npz file by name, or that of an .npy file under the name ""."""
    file = readable(path)
    try:
        if not zipfile.is_zipfile(file):
            with file.open("rb") as stream:
                return {"": _read_array(stream, path)}
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.require_within(size, limits.MAX_FILE_BYTES, f"bytes in {path}", "Use less.")
            return {
                n.removesuffix(".npy"): _read_array(archive.open(n), path)
                for n in archive.namelist()
            }
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise RlcltError(f"{path} is not a whole NumPy file ({error}). Save it again.") from error


def _read_array(stream: IO[bytes], path: str | Path) -> Array:
    layout = np.lib.format
    old = layout.read_magic(stream) == (1, 0)
    shape, _, dtype = (layout.read_array_header_1_0 if old else layout.read_array_header_2_0)(
        stream
    )
    if dtype.hasobject:
        raise RlcltError(f"{path} holds pickled Python objects, such as a dict. {_PICKLE_REMEDY}")
    limits.require_memory(math.prod(shape) * dtype.itemsize / 8, f"An array in {path}", "Use less.")
    stream.seek(0)
    return layout.read_array(stream, allow_pickle=False)


def read_one_array(path: str | Path, names: tuple[str, ...]) -> Array:
    return one_array(read_arrays(path), path, names)


def one_array(stored: dict[str, Array], path: str | Path, names: tuple[str, ...]) -> Array:
    """The only array of a NumPy file, or the one with the first of `names` that it has."""
    arrays = {name.lower(): array for name, array in stored.items()}
    for name in [*names, *arrays][: len(names) + (len(arrays) == 1)]:
        if name in arrays:
            return arrays[name]
    raise RlcltError(f"{path} has the arrays {', '.join(arrays)}. Name the right one {names[0]}.")


def require_new(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise RlcltError(
            f"{path} exists. Choose another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RlcltError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place, and run the same command again. What was written before is kept."
        ) from error
