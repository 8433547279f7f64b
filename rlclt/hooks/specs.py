"""Specs: `name` or `name:key=value,key=value`, the same in Python and on the command line."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

from rlclt.base.checks import as_count, as_number
from rlclt.base.errors import RlcltError, unknown_name

T = TypeVar("T")

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_FRACTION = re.compile(r"(-?\d+)/([1-9]\d*)")
# A comma separates options only where a `key=` follows, so a value may be a list.
_SEPARATOR = re.compile(r",(?=\s*[\w-]+\s*=)")


def names_code(choice: object) -> bool:
    """Whether `choice` is file.py or file.py:name."""
    return isinstance(choice, str | Path) and bool(re.fullmatch(r".+\.py(:\w+)?", str(choice)))


def names_file(choice: object) -> bool:
    """Whether `choice` is a path, not a spec.

    >>> names_file("q.csv"), names_file("softmax:q=q.csv"), names_file("uniform")
    (True, False, False)
    """
    if not isinstance(choice, str):
        return isinstance(choice, Path)
    return not re.fullmatch(r"\s*[\w-]+\s*|\s*[\w-]{2,}\s*:.*", choice)


def parse_value(text: str) -> Any:
    """A number, fraction, truth value or list where the text is one, and otherwise the text.

    >>> [parse_value(text) for text in ("false", "1e6", "3/4", "[1, 2]", "8x8")]
    [False, 1000000.0, 0.75, [1, 2], '8x8']
    """
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if fraction := _FRACTION.fullmatch(text):
        return int(fraction[1]) / int(fraction[2])
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


@dataclass(frozen=True)
class Spec:
    """A name with options.

    >>> Spec.parse("polynomial: delta=3/4, scale=2")
    Spec(name='polynomial', options={'delta': 0.75, 'scale': 2})
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Spec":
        name, _, rest = text.partition(":")
        options: dict[str, Any] = {}
        for option in _options_in(rest):
            key, equals, value = option.partition("=")
            key = key.strip().replace("-", "_")
            if not (key and equals and value.strip()):
                raise RlcltError(f"Cannot read {text!r}. Write it as name:key=value,key=value.")
            if key in options:
                raise RlcltError(f"{text!r} sets {key} twice. Keep one.")
            options[key] = parse_value(value)
        return cls(name.strip(), options)

    def __str__(self) -> str:
        options = ",".join(f"{key}={_written(value)}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name

    def build(self, factory: Callable[..., T]) -> T:
        """Call `factory` with the options, checked against its signature."""
        parameters = inspect.signature(factory).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        options = dict(self.options)
        for key, value in options.items():
            if key in parameters:
                options[key] = _coerce(value, parameters[key].annotation, f"{self.name}'s {key}")
            elif not takes_any:
                raise unknown_name(f"{self.name} option", key, parameters)
        for key, parameter in parameters.items():
            variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if parameter.default is parameter.empty and not variadic and key not in options:
                raise RlcltError(f"{self.name} needs {key}. Write it as {self.name}:{key}=VALUE.")
        return factory(**options)


def _options_in(text: str) -> list[str]:
    """Each key=value. A value that is a spec with options of its own takes all that follow.

    >>> _options_in("ratio=2,fast=polynomial:delta=0.6,scale=1")
    ['ratio=2', 'fast=polynomial:delta=0.6,scale=1']
    """
    options = _SEPARATOR.split(text) if text.strip() else []
    for place, option in enumerate(options):
        if re.match(r"[^=]+=\s*[\w-]{2,}\s*:\s*[\w-]+\s*=", option):
            return [*options[:place], ",".join(options[place:])]
    return options


def _written(value: Any) -> str:
    """The shortest text that `parse_value` reads back exactly.

    >>> [_written(value) for value in (2 / 3, 0.75, 200.0, False)]
    ['2/3', '0.75', '200', 'false']
    """
    if isinstance(value, float) and math.isfinite(value):
        fraction = Fraction(value).limit_denominator(100)
        if float(fraction) == value and len(str(fraction)) + 1 < len(str(value)):
            return str(fraction)
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def options_of(factory: Callable[..., Any]) -> list[str]:
    """Each option as key=default, or as key=? where it must be given."""
    return [
        f"{name}={'?' if parameter.default is parameter.empty else _written(parameter.default)}"
        for name, parameter in inspect.signature(factory).parameters.items()
    ]


def summary_of(factory: Callable[..., Any]) -> str:
    return (inspect.getdoc(factory) or "").partition("\n")[0]


def _coerce(value: Any, annotation: Any, name: str) -> Any:
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    if value is None and written.endswith(" | None"):
        return None
    match written.removesuffix(" | None"):
        case "float":
            return as_number(value, name)
        case "int":
            return as_count(value, name, least=0) if as_number(value, name) >= 0 else value
        case "bool" if not isinstance(value, bool):
            raise RlcltError(f"{name} must be true or false, not {value!r}.")
    return value
