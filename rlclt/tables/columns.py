"""The parts that a table's columns can play, and how users spell them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.records import Record

ColumnChoices = Mapping[str, str | Sequence[str]]
"""From a part to its column's name, or a vector's names. The part "ignore" sets columns aside."""
IGNORE = "ignore"

# Spellings are as `normalised` writes them.
_WRITTEN = {
    "state": "state states s obs observation observations from fromstate currentstate stateid "
    "stateindex statename st",
    "next_state": "nextstate nextstates s' s′ sp snext nexts sprime next to tostate nextobs "
    "nextobservation nextobservations obsnext statenext newstate newobs nextstateid state' obs' "
    "observation' st+1",
    "reward": "reward rewards r rew rews rt rt+1",
    "probability": "probability probabilities prob p",
    "terminated": "terminated terminateds terminal terminals termination terminations isterminal "
    "isterminated term",
    "truncated": "truncated truncateds truncation truncations timeout timeouts istruncated trunc "
    "timelimit.truncated info.timelimit.truncated infos.timelimit.truncated",
    "done": "done dones isdone episodeterminals",
    "action": "action actions a act acts at",
    "episode": "episode episodes episodeid ep epsid episodeindex trajectory trajectoryid",
    "env": "env envid envindex envidx environment worker workerid",
    "step": "step t timestep stepindex",
    "start": "start startprobability initial",
}
_WRITTEN_IN_LOGS = {
    "agent": "agentid agentindex",
    "seed": "seed seeds episodeseed",
    "first": "isfirst episodestart episodestarts",
    "last": "islast",
    "step_type": "steptype",
    "next_step_type": "nextsteptype",
    "discount": "discount discounts",
    "continues": "notdone notdones nonterminal",
    "autoreset": "autoreset",
    "valid": "",
    "arrival_reward": "",
    "final_state": "finalobs finalobservation terminalobservation info.finalobs infos.finalobs "
    "info.finalobservation infos.finalobservation info.terminalobservation "
    "infos.terminalobservation",
    "action_prob": "actionprob actionprobability propensity behaviorprob behaviourprob",
    "action_logp": "actionlogp actionlogprob logp logprob logprobs infos.actionlogprobs",
    "target_prob": "targetprob targetprobability",
}
SPELLINGS = {name: tuple(written.split()) for name, written in _WRITTEN.items()}
KNOWN = frozenset(spelling for spellings in SPELLINGS.values() for spelling in spellings)
LOG_SPELLINGS = {
    name: tuple(written.split())
    for name, written in (_WRITTEN | _WRITTEN_IN_LOGS).items()
    if name not in ("probability", "start")
}
VECTOR_PARTS = ("state", "next_state", "final_state", "action")
"""The parts that several columns may play together."""
TOTALS = ("return", "returns", "episodereturn", "episodereward", "totalreward", "l", "length")
"""The headings in a monitor's list of episodes, which is no log of steps."""
NAME_PARTS = (*VECTOR_PARTS, "episode", "env", "agent", "seed")
"""The parts whose cells are names, and so are read as text."""


def normalised(name: object) -> str:
    """A column's name without its case, spacing or hyphens. A last underscore is a prime.

    >>> normalised(" Next-State "), normalised("nextState"), normalised("s_")
    ('nextstate', 'nextstate', "s'")
    """
    return re.sub(r"[\s_-]+", "", re.sub(r"(?<=[a-zA-Z])_$|’", "'", str(name))).lower()


@dataclass(frozen=True, eq=False)
class ColumnUse(Record):
    """What became of each column of a table."""

    parts: dict[str, list[str]]
    """The columns that played each part."""
    ignored: list[str]
    """The columns that played none."""

    def sentence(self) -> str:
        """The same in words.

        >>> ColumnUse({"state": ["x", "y"], "reward": ["reward"]}, ["note"]).sentence()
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
