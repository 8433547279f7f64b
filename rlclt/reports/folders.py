"""A result's folder: one writer at a time, and no other result overwritten unasked."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from rlclt.base.errors import RlcltError
from rlclt.base.files import atomically
from rlclt.reports import storage
from rlclt.reports.document import Document, plain
from rlclt.reports.exports import EXPERIMENT, HEADER, csv_of, experiment_text

REPORT, TABLE, SHARDS = "report.html", "table.csv", "shards"


@dataclass(frozen=True)
class Folder:
    """A folder that this process holds. Get one from `claimed`."""

    path: Path
    overwrite: bool

    @property
    def shards(self) -> Path:
        return self.path / SHARDS

    def admit_run(self, settings: Mapping[str, Any]) -> None:
        """Let a run go on here only if it repeats or extends what the folder holds."""
        if self.overwrite:
            shutil.rmtree(self.shards, ignore_errors=True)
        elif (self.path / storage.RESULT).exists():
            stored = storage.decode(self.path).common["settings"]
            wanted = plain(settings)
            differing = [k for k in wanted if k != "replicates" and stored.get(k) != wanted[k]]
            if stored.get("replicates", 0) > wanted["replicates"]:
                differing.append("fewer replicates")
            if differing or not self.shards.is_dir():
                raise self._occupied(f"with other settings ({', '.join(differing) or 'no shards'})")
        else:
            self.require_free()

    def require_free(self) -> None:
        names = (storage.RESULT, storage.ARRAYS, REPORT, TABLE)
        taken = [name for name in names if (self.path / name).exists()]
        # Files beside shards, but without result.json, are those of a save that was cut short.
        if not self.overwrite and taken and (storage.RESULT in taken or not self.shards.is_dir()):
            raise self._occupied(f"({taken[0]})")

    def _occupied(self, detail: str) -> RlcltError:
        return RlcltError(
            f"{self.path} already holds a result {detail}. Choose another folder, or replace it "
            "with --overwrite (overwrite=True in Python)."
        )

    def write(self, document: Document) -> None:
        """All files are made before any is written, and result.json goes last."""
        from rlclt.reports import figures, html

        files = {f"figures/{name}.png": image for name, image in figures.images(document).items()}
        files[REPORT] = html.page([document]).encode()
        if document.frame:
            files[TABLE] = csv_of(document.frame).encode()
        if document.experiment:
            # The user's own experiment file may be here, and is never replaced.
            name = EXPERIMENT if self._may_replace_experiment() else "experiment.rerun.toml"
            files[name] = experiment_text(document.experiment).encode()
        stale = [self.path / "figures" / f"{name}.png" for name in self._stored_figures()]
        for name, content in (files | storage.encode(document)).items():
            with atomically(self.path / name) as file:
                file.write(content)
        for path in stale:
            if f"figures/{path.name}" not in files:
                path.unlink(missing_ok=True)

    def _may_replace_experiment(self) -> bool:
        file = self.path / EXPERIMENT
        return not file.exists() or file.read_bytes().startswith(HEADER.encode())

    def _stored_figures(self) -> list[str]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            from rlclt.reports.figures.kinds import BY_KIND

            return list(BY_KIND[json.loads((self.path / storage.RESULT).read_bytes())["kind"]])
        return []


@contextmanager
def claimed(path: str | Path, overwrite: bool = False) -> Iterator[Folder]:
    folder = Path(path)
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise RlcltError(
            f"Another run is using {folder}. Wait, or choose another folder."
        ) from error
    except OSError as error:
        raise RlcltError(f"Cannot write to {folder}: {error.strerror}. Choose another.") from error
    try:
        yield Folder(folder, overwrite)
    finally:
        lock.release()
