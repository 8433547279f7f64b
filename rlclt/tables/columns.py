"""The spellings that users' tables give each column, as `tables.normalised` writes them."""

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
