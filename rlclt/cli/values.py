"""Values as people type them. An experiment file gives the same ones, already parsed."""

from typing import Any

import click

from rlclt.base.errors import RlcltError


class Count(click.ParamType):  # type: ignore[type-arg]
    """A whole number, such as 2000, 1e6 or 1_000_000."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = -1
        if isinstance(value, bool) or not (number >= 1 and number.is_integer()):
            self.fail(f"{value!r} is not a whole number above 0, such as 2000 or 1e6.", param, ctx)
        return int(number)


class Counts(click.ParamType):  # type: ignore[type-arg]
    name = "N,N,…"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> list[int]:
        parts = (
            value if isinstance(value, list) else str(value).strip("[]").replace(",", " ").split()
        )
        return [Count().convert(part, param, ctx) for part in parts]


def parsed(value: Any) -> Any:
    """A number or a list from its text; a vector may also come from a NumPy file."""
    from rlclt.base.files import is_numpy, read_one_array
    from rlclt.hooks.specs import parse_value

    if not isinstance(value, str):
        return value
    return read_one_array(value, ("theta0", "start")) if is_numpy(value) else parse_value(value)


def pairs(texts: Any, example: str) -> dict[str, Any]:
    """KEY=VALUE texts as a dict. A table in an experiment file is one already."""
    from rlclt.hooks.specs import parse_value

    found: dict[str, Any] = {}
    for text in texts:
        if isinstance(text, dict):
            found |= text
            continue
        key, equals, value = str(text).partition("=")
        if not (equals and key.strip()):
            raise RlcltError(f"Cannot read {text!r}. Write it as {example}.")
        found[key.strip()] = parse_value(value)
    return found
