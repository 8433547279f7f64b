"""A new plugin package, from the templates beside this file."""

import re
from importlib import resources
from pathlib import Path
from string import Template

from rlclt.base.errors import RlcltError
from rlclt.base.files import atomically
from rlclt.hooks.registry import registry

_FILES = {
    "pyproject.toml": "pyproject.txt",
    "README.md": "readme.txt",
    "$module/__init__.py": "plugin.txt",
    "tests/test_plugin.py": "test.txt",
}


def write_package(name: str, out: str | None) -> Path:
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or name in ("plugins", "envs"):
        raise RlcltError(
            f"{name!r} cannot name a plugin. Use lower case and hyphens, as in log-damped."
        )
    if any(entry.kind == "schedule" and entry.name == name for entry in registry().entries):
        raise RlcltError(f"There is already a schedule named {name}. Choose another name.")
    folder = Path(out or f"rlclt-{name}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise RlcltError(f"{folder} exists. Choose another name, or another place with --out.")
    words = re.split("[-_]", name)
    names = {
        "name": name,
        "module": "_".join(["rlclt", *words]),
        "cls": "".join(map(str.title, words)) + "Steps",
    }
    for target, source in _FILES.items():
        template = (resources.files("rlclt.cli") / "templates" / source).read_text("utf-8")
        with atomically(folder / Template(target).substitute(names)) as file:
            file.write(Template(template).substitute(names).encode())
    return folder
