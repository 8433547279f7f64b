"""The manual's code blocks run, in order, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(sh|python|\w+ title=\S+)\n(.*?)^```", re.M | re.S)


@pytest.mark.manual
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))])
def test_code_blocks_run(page, tmp_path):
    """A titled block is a file. Python blocks continue each other; `make` runs at the root."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path, "MPLBACKEND": "Agg"}, "check": True}
    blocks, program = BLOCK.findall((ROOT / page).read_text()), []
    for kind, code in blocks:
        if "title=" in kind:
            (tmp_path / kind.partition("=")[2]).write_text(code)
        elif kind == "python":
            program.append(code)
        else:
            folder = ROOT if code.startswith("make") else tmp_path
            subprocess.run(["bash", "-euc", code.replace("make test", ":")], cwd=folder, **options)
    subprocess.run([sys.executable, "-c", "\n".join(program)], cwd=tmp_path, **options)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
