"""Specs with several values, the families that specs belong to, and contestants' names."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from rlclt.base.checks import as_list
from rlclt.hooks.specs import Spec, parse_value

T = TypeVar("T")


def expanded(choices: T | Sequence[T]) -> list[T]:
    """A spec for each combination of its options' lists. Objects stay as they are.

    >>> expanded(["polynomial:delta=0.6,3/4,scale=2", "auto"])
    ['polynomial:delta=0.6,scale=2', 'polynomial:delta=0.75,scale=2', 'auto']
    """
    return [each for choice in as_list(choices) for each in _combinations(choice)]


def _combinations(choice: Any) -> list[Any]:
    if not isinstance(choice, str):
        return [choice]
    spec = Spec.parse(choice)
    lists = [_listed(value) for value in spec.options.values()]
    return [
        str(Spec(spec.name, dict(zip(spec.options, values, strict=True))))
        for values in itertools.product(*lists)
    ]


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [parse_value(part) for part in value.strip("[]").split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


def without(spec: Spec, *options: str) -> str:
    """The family of specs that differ from this one only in `options`.

    >>> without(Spec.parse("auto:delta=0.6,hold=1"), "delta")
    'auto:hold=1'
    """
    kept = {key: value for key, value in sorted(spec.options.items()) if key not in options}
    return str(Spec(spec.name, kept))


def distinct(names: Sequence[str]) -> list[str]:
    """With its place after each name that occurs twice.

    >>> distinct(["a", "b", "a"])
    ['a (1)', 'b', 'a (3)']
    """
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} ({place})"
        for place, name in enumerate(names, start=1)
    ]


def short_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row as the parts that tell it from the others. An empty part does not apply.

    >>> short_names([("td0", "auto", "tail"), ("td0", "adam", "tail")])
    ['auto', 'adam']
    """
    varying = [len(set(column) - {""}) > 1 for column in zip(*rows, strict=True)]
    names = []
    for row in rows:
        parts = [part for part, varies in zip(row, varying, strict=True) if varies and part]
        names.append("; ".join(parts or filter(None, row)))
    return names
