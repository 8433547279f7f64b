"""The spellings that users' tables give each column, as `tables.normalised` writes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.records import Record

ColumnChoices = Mapping[str, str | Sequence[str]]
"""From a part to its column's name, or a vector's names. The part "ignore" sets columns aside."""
IGNORE = "ignore"

_WRITTEN = {
    "state": "state states s obs observation observations from fromstate currentstate",
    "next_state": "nextstate nextstates s' s′ snext nexts sprime next to tostate nextobs "
    "nextobservation nextobservations obsnext statenext newstate newobs",
    "reward": "reward rewards r rew",
    "probability": "probability probabilities prob p",
    "terminated": "terminated terminal terminals termination terminations isterminal term",
    "truncated": "truncated truncation truncations timeout timeouts trunc timelimit.truncated",
    "done": "done dones",
    "action": "action actions a act",
    "episode": "episode episodes episodeid ep epsid episodeindex trajectory trajectoryid",
    "env": "env envid envindex envidx environment worker workerid",
    "step": "step t timestep stepindex",
    "start": "start startprobability initial",
}
SPELLINGS = {name: tuple(written.split()) for name, written in _WRITTEN.items()}
KNOWN = frozenset(spelling for spellings in SPELLINGS.values() for spelling in spellings)


@dataclass(frozen=True, eq=False)
class ColumnUse(Record):
    """What became of each column of a table."""

    parts: dict[str, list[str]]
    """The columns that played each part."""
    ignored: list[str]
    """The columns that played none."""

    def sentence(self) -> str:
        """>>> ColumnUse({"state": ["x", "y"], "reward": ["reward"]}, ["note"]).sentence()
        'Columns read: state (x, y), reward. Ignored: note.'
        """
        read = [
            part if names == [part] else f"{part} ({some_of(names, 3)})"
            for part, names in self.parts.items()
        ]
        ignored = f" Ignored: {some_of(self.ignored, 20)}." if self.ignored else ""
        return f"Columns read: {', '.join(read)}.{ignored}"


def column_choices(pairs: Iterable[str]) -> dict[str, list[str]]:
    """The choices that `--column PART=NAME` makes, given any number of times.

    >>> column_choices(["reward=gain", "ignore=note", "ignore=mood"])
    {'reward': ['gain'], 'ignore': ['note', 'mood']}
    """
    choices: dict[str, list[str]] = {}
    for pair in pairs:
        part, _, name = pair.partition("=")
        if not name:
            raise RlcltError(f"--column takes PART=NAME, such as reward=gain, not {pair!r}.")
        choices.setdefault(part.strip(), []).append(name)
    return choices
