"""A result whose study has no class of its own yet."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rlclt.reports.result import Result as TypedResult

if TYPE_CHECKING:
    from rlclt.reports.figures.style import Drawing

KINDS = ("run", "inspect", "forecast", "sweep", "estimate", "coverage", "reproduce", "clt", "proof")
_ORDER = ("kind", "title", "verdict", "settings", "data", "tables")
_OPTIONAL = ("notices", "frame", "arrays", "experiment")


@dataclass(frozen=True, eq=False, repr=False, init=False, kw_only=True)
class Result(TypedResult):
    kind: str  # type: ignore[misc]
    data: dict[str, Any]

    def __init__(self, *given: Any, **named: Any) -> None:
        named |= dict(zip(_ORDER + _OPTIONAL, given, strict=False))
        vars(self).update(kind=named.pop("kind"), data=named.pop("data"))
        TypedResult.__init__(self, **named)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["data"][name]
        except KeyError:
            raise AttributeError(f"This result has no {name!r}.") from None

    def drawings(self) -> "dict[str, Drawing]":
        from rlclt.reports.figures.kinds import BY_KIND

        return BY_KIND[self.kind]
