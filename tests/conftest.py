import json
from dataclasses import dataclass

import hypothesis
import pytest

from rlclt.cli.main import main
from rlclt.hooks.registry import registry

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def refusal(self):
        assert (self.code, self.out) == (2, "")
        assert "Traceback" not in self.err
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run `rlclt` in this process, from an empty folder. The first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *map(str, more)])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def forget_plugin_files():
    yield
    registry().entries = [entry for entry in registry().entries if entry.file is None]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("rlclt.reports.figures.available", lambda document: {})


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return written
