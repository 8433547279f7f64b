"""Which action a heading or a cell means: by its number, or by the environment's name for it."""

import re
from collections.abc import Sequence
from typing import Any

from rlclt.tables.cells import label_of

# From the documentation of each Gymnasium environment.
_GYMNASIUM = {
    "FrozenLake": ("left", "down", "right", "up"),
    "CliffWalking": ("up", "right", "down", "left"),
    "Taxi": ("south", "north", "east", "west", "pickup", "dropoff"),
    "Blackjack": ("stick", "hit"),
    "CartPole": ("left", "right"),
    "MountainCar-": ("left", "none", "right"),
}
_SYNONYMS = {
    "north": "up",
    "south": "down",
    "east": "right",
    "west": "left",
    "stand": "stick",
} | dict(zip("↑↓→←", ("up", "down", "right", "left"), strict=True))
_PREFIX = re.compile(r"^(action|act|move|go|probability|prob|pi|π|value|[apq])(\W|_)+(s\W+)?", re.I)


def known_action_names(env_id: str) -> tuple[str, ...]:
    """The names of a Gymnasium environment's actions; none for an unknown one.

    >>> known_action_names("FrozenLake8x8-v1")
    ('left', 'down', 'right', 'up')
    """
    return next((names for family, names in _GYMNASIUM.items() if env_id.startswith(family)), ())


def action_named(text: Any, names: Sequence[str]) -> int | None:
    """The place among `names` of the one that `text` means.

    >>> [action_named(text, ("left", "up")) for text in ("P(Up)", "west", "L", "note")]
    [1, 0, 0, None]
    """
    text = str(text).strip()
    if text in names:
        return names.index(text)

    def plain(word: str) -> str:
        word = re.sub(r"[\s_()\[\]%-]", "", _PREFIX.sub("", word)).lower()
        return _SYNONYMS.get(word, word)

    own = plain(text)
    found = [place for place, name in enumerate(names) if plain(name) == own]
    if not found and len(own) == 1:
        found = [place for place, name in enumerate(names) if name[:1].lower() == own]
    return found[0] if len(found) == 1 else None


def numbered_headings(headings: Sequence[str]) -> dict[int, int]:
    """The number in each heading of the largest family that differs only by it, by place.

    >>> numbered_headings(["action_3", "note", "action_0"]), numbered_headings(["Q(s, 1)", "2"])
    ({0: 3, 2: 0}, {0: 1})
    """
    families: dict[str, dict[int, int]] = {}
    for place, heading in enumerate(headings):
        if isinstance(number := label_of(heading), int):
            families.setdefault("", {})[place] = number
        elif found := re.fullmatch(r"(\D*)(\d{1,9})(\D*)", heading):
            families.setdefault(f"{found[1]}#{found[3]}".lower(), {})[place] = int(found[2])
    return max(families.values(), key=len, default={})
