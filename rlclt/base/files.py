"""Writing a file so that a crash leaves the old one or the new one, never part of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rlclt.base.errors import RlcltError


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
