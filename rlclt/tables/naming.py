"""From a heading to its part in a log: by the user's choice, or else by its spelling."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping

from rlclt.base.errors import RlcltError, some_of, unknown_name
from rlclt.tables.columns import IGNORE, LOG_SPELLINGS, VECTOR_PARTS, ColumnChoices, normalised

END_PARTS = ("terminated", "truncated", "done")
_PART_BY_SPELLING = {each: part for part, spellings in LOG_SPELLINGS.items() for each in spellings}
_NO_VECTORS = ("from", "to", "next")  # as in next.reward
_SUGGESTIONS = {
    "end": r"done|termin|trunc|time.?(out|limit)|finish|absorb|reset|^masks?$|valid$|padd|"
    r"(\b|_)(end|ends|ended|last|final|over|dead|died|alive|stop|cont|continues?)(\b|_)",
    "discount": r"gamma|discount(?!ed)|^disc$",
    "next_state": r"^(?!.*value).*"
    r"((next|new|succ|after|final).?(obs|state)|(obs|state|^s).?(next|new|prime|after|tp1)|"
    r"^(obs|state|s)2(\[|$))",
    "earlier_state": r"^(prev|previous|old|last).?(obs|observation|state|s)($|[\W_\d])",
    "count": r"^(n|counts?|freq|frequency|weights?)$",
    "outcome": r"success",
}


@functools.lru_cache(maxsize=2**14)
def spelt(heading: str) -> tuple[str | None, str]:
    """The part that a heading spells, and the axis that it names in a vector.

    >>> spelt("Next Obs"), spelt("obs_12"), spelt("observation.goal[0]"), spelt("mood")
    (('next_state', ''), ('state', '12'), ('state', '.goal[0]'), (None, ''))
    """
    name = normalised(heading).replace("/", ".")
    for cut in [len(name), *(found.start() for found in re.finditer(r"[.\[]|\d+$", name))]:
        part = _PART_BY_SPELLING.get(name[:cut])
        if part and (cut == len(name) or (part in VECTOR_PARTS and name[:cut] not in _NO_VECTORS)):
            return part, name[cut:]
    return None, ""


def suggests(heading: str, meaning: str) -> bool:
    """Whether an unknown heading has a word for one of the meanings listed above.

    >>> suggests("gameOver", "end"), suggests("weekend", "end"), suggests("s_tp1", "next_state")
    (True, False, True)
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading).lower()
    return bool(re.search(_SUGGESTIONS[meaning], words))


def _in_order(headings: Iterable[str]) -> list[str]:
    """A vector's axes: keys in alphabetical order, and numbers in their own."""

    def key(heading: str) -> list[tuple[int, str]]:
        steps = re.split(r"[./\[\]]+", re.sub(r"^([^./\[]*?)_?(\d+)$", r"\1.\2", heading))
        return [(int(step), "") if step.isdecimal() else (-1, step) for step in steps]

    return sorted(headings, key=key)


def _fits(heading: str, name: str) -> bool:
    """Whether `name` is the heading, the dict or vector that it is in, or a pattern for it."""
    return (
        normalised(heading) == normalised(name)
        or heading.startswith((f"{name}.", f"{name}[", f"{name}/"))
        or ("*" in name and fnmatch.fnmatchcase(heading, name))
    )


class Naming:
    """The parts of a log's columns, given what the user has chosen."""

    def __init__(self, choices: ColumnChoices | None = None) -> None:
        if not isinstance(choices, Mapping | None):
            raise RlcltError("columns must be a dict from part to name, as {'reward': 'gain'}.")
        self.choices: dict[str, list[str]] = {}
        for given, names in (choices or {}).items():
            part = IGNORE if given == IGNORE else _PART_BY_SPELLING.get(normalised(given), given)
            if part not in (*LOG_SPELLINGS, IGNORE):
                raise unknown_name("part for a column", given, [*LOG_SPELLINGS, IGNORE])
            listed = names if isinstance(names, list | tuple) else [names]
            self.choices.setdefault(part, []).extend(map(str, listed))
        self.parts = functools.cache(self._parts)

    def _parts(self, heading: str) -> list[str]:
        chosen = [
            part
            for part, names in self.choices.items()
            if any(_fits(heading, each) for name in names for each in (name, *name.split(",")))
        ]
        if IGNORE in chosen:
            return [IGNORE]
        own = spelt(heading)[0]
        # terminated=episode says how episodes end, and leaves that column its own part.
        kept = not chosen or (own in ("episode", "next_state") and set(chosen) <= set(END_PARTS))
        if own is None or not kept:
            return chosen
        return [own, *chosen] if own not in self.choices else chosen or [IGNORE]

    def part(self, heading: str) -> str | None:
        """IGNORE for a column that the user set aside or replaced, and None for an unknown one."""
        return next(iter(self.parts(heading)), None)

    def assign(self, headings: list[str], source: str) -> dict[str, list[str]]:
        """The headings of each part that has any. A vector's are in the order of its axes."""
        found = {part: [h for h in headings if part in self.parts(h)] for part in LOG_SPELLINGS}
        for part, own in found.items():
            if part in self.choices:
                found[part] = self._chosen(part, headings, source)
            else:
                found[part] = [h for h in own if not spelt(h)[1]] or _in_order(own)
        return {part: own for part, own in found.items() if own}

    def _chosen(self, part: str, headings: list[str], source: str) -> list[str]:
        chosen: list[str] = []
        for given in self.choices[part]:
            for name in [given] if given in headings else given.split(","):
                fitting = [name] if name in headings else [h for h in headings if _fits(h, name)]
                if not fitting:
                    raise RlcltError(
                        f"{source} has no column {name!r} to be the {part}. Choose from: "
                        f"{some_of(headings, 20)}."
                    )
                chosen += [h for h in _in_order(fitting) if self.part(h) != IGNORE]
        return chosen
