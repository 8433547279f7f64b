"""Finding plugins: installed ones by entry point, and the user's own from a file."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import pluggy

from rlclt.base.errors import PluginError, RlcltError, unknown_name
from rlclt.hooks.hookspecs import KINDS, PROJECT, Hooks


@dataclass(frozen=True)
class Entry:
    """One registered name, and the package or file that it came from."""

    kind: str
    name: str
    factory: Callable[..., Any]
    origin: str
    file: Path | None = None


class Registry:
    """Every plugin by kind and name. A broken package is named in `broken` and skipped."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.broken: list[str] = []
        # pluggy's own loader stops at the first failing import, and hides duplicate names.
        for point in importlib.metadata.entry_points(group=PROJECT):
            origin = f"{point.dist.name if point.dist else point.name} ({point.value})"
            try:
                self.add(point.load(), origin)
            except Exception as error:
                self.broken.append(f"Skipped the broken plugin {origin}: {error}")
                warnings.warn(self.broken[-1], stacklevel=2)

    def add(self, plugin: object, origin: str, file: Path | None = None) -> None:
        """Register what the hooks of `plugin` return, in place of what `origin` gave before."""
        entries = [
            Entry(kind, name, factory, origin, file)
            for kind, factories in _call_hooks(plugin, origin)
            for name, factory in factories.items()
        ]
        self.entries = [entry for entry in self.entries if entry.origin != origin] + entries

    def find(self, kind: str, name: str) -> Entry:
        of_kind = [entry for entry in self.entries if entry.kind == kind]
        found = [entry for entry in of_kind if entry.name.lower() == name.lower()]
        if not found:
            raise unknown_name(kind, name, {entry.name for entry in of_kind})
        if len(found) > 1:
            raise PluginError(
                f"The {kind} name {name!r} is claimed by both {found[0].origin} and "
                f"{found[1].origin}. Rename one, or remove it."
            )
        return found[0]


def _call_hooks(plugin: object, origin: str) -> list[tuple[str, Mapping[str, Any]]]:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    try:
        manager.register(plugin, origin)
        manager.check_pending()
        answers = [
            (kind, answer)
            for kind, described in KINDS.items()
            for hook in described.hooks
            for answer in getattr(manager.hook, hook)()
        ]
    except pluggy.PluginValidationError as error:
        hooks = ", ".join(hook for kind in KINDS.values() for hook in kind.hooks)
        raise PluginError(f"{origin}: {error}. The hooks are {hooks}.") from error
    except Exception as error:
        raise PluginError(f"A hook of {origin} failed: {error!r}") from error
    if not answers:
        raise PluginError(
            f"{origin} provides nothing. Mark a function such as rlclt_schedules with "
            "@rlclt.hookimpl, and return a dict from it."
        )
    for kind, answer in answers:
        if not isinstance(answer, Mapping) or not all(
            isinstance(name, str) and callable(factory) for name, factory in answer.items()
        ):
            raise PluginError(f"The {kind} hook of {origin} must return a dict of name: class.")
    return answers


@functools.cache
def registry() -> Registry:
    """The registry of this process."""
    return Registry()


def import_file(path: str | Path) -> ModuleType:
    """Run a Python file that the user named as code, and return it as a module."""
    file = Path(path).resolve()
    if file.suffix != ".py" or not file.is_file():
        raise RlcltError(f"{path} is not a Python file. Give the path of a .py file.")
    name = f"rlclt_user_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Python's cache of bytecode would miss an edit made within the same second.
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise PluginError(f"{path} failed as it loaded: {error!r}. Mend the file.") from error
    # Workers on other machines do not have the file.
    cloudpickle.register_pickle_by_value(module)
    return module


def import_object(reference: str | Path) -> Any:
    """The object that file.py:name names."""
    path, _, name = str(reference).rpartition(":")
    if not path.endswith(".py"):
        raise RlcltError(f"Say which object of {reference} to use, as {reference}:name.")
    defined = vars(import_file(path))
    if name not in defined:
        raise unknown_name(f"object in {path} named", name, [n for n in defined if n[0] != "_"])
    return defined[name]


def load_plugin(path: str | Path) -> None:
    """Run a Python file and register its plugins, as `--plugin FILE` does.

    Args:
        path: A file with functions such as `rlclt_schedules`, marked with `rlclt.hookimpl`.

    >>> load_plugin("notes.txt")
    Traceback (most recent call last):
    rlclt.base.errors.RlcltError: notes.txt is not a Python file. Give the path of a .py file.
    """
    file = Path(path).resolve()
    registry().add(import_file(path), str(file), file)
    for entry in registry().entries:
        if entry.file == file:
            try:
                registry().find(entry.kind, entry.name)
            except PluginError:
                registry().entries = [kept for kept in registry().entries if kept.file != file]
                raise
