"""Typed groups of values that also read as the JSON objects that they are saved as."""

import dataclasses
import enum
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Record(Mapping[str, Any]):
    """A frozen dataclass whose fields are also keys: `start.low` is `start["low"]`.

    Subclass it with `@dataclass(frozen=True, eq=False)`.

    >>> @dataclass(frozen=True, eq=False)
    ... class Span(Record):
    ...     low: float
    >>> Span(1.5).low, dict(Span(1.5))
    (1.5, {'low': 1.5})
    """

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in dataclasses.fields(self))

    def __len__(self) -> int:
        return len(dataclasses.fields(self))


def typed_fields(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Values that were read from JSON, as the types that the fields of `cls` declare."""
    hints = typing.get_type_hints(cls)
    return {name: _typed(hints[name], value) for name, value in values.items()}


def _typed(hint: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        choices = [choice for choice in arguments if choice is not types.NoneType]
        return value if value is None or len(choices) > 1 else _typed(choices[0], value)
    if hint is float and value is None:  # strict JSON writes NaN as null
        return float("nan")
    if origin in (dict, Mapping) and isinstance(value, Mapping):
        return {key: _typed(arguments[1], item) for key, item in value.items()}
    if origin in (list, Sequence) and isinstance(value, list):
        return [_typed(arguments[0], item) for item in value]
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(arguments[0], item) if ... in arguments else item for item in value)
    if origin is None and isinstance(hint, type) and value is not None:
        if issubclass(hint, Record):
            return hint(**typed_fields(hint, value))
        if issubclass(hint, enum.Enum):
            return hint(value)
    return value
