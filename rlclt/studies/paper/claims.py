"""A claim of the paper beside its measurement. Whether they agree is computed from the two."""

import math
from dataclasses import dataclass, field
from typing import Any

from rlclt.base import text

AGREES, LOOSE, UNRESOLVED, FAILS = "agrees", "agrees, but loose", "unresolved", "disagrees"
# Exponents closer than this cannot be told apart over a finite range of n.
_SLACK = 0.05


@dataclass(frozen=True)
class Claim:
    """`low` and `high` bound the measurement; they equal `value` where it is exact."""

    source: str
    subject: str
    claimed: str
    value: float
    low: float
    high: float
    outcome: str

    @property
    def measured(self) -> str:
        if self.low == self.high:
            return f"{self.value:.3g} (exact)"
        return text.with_interval(self.value, self.low, self.high)


@dataclass(frozen=True)
class Findings:
    claims: list[Claim]
    panels: dict[str, dict[str, Any]] = field(default_factory=dict)


def at_most_order(
    source: str, subject: str, order: float, rate: dict[str, Any] | None, logs: float = 0
) -> Claim:
    """The claim O(n^order·log^logs n), against a fitted slope, if there is one."""
    claimed = f"slope ≤ {order:.3g}" + ", up to logs" * bool(logs)
    if rate is None:
        return Claim(source, subject, claimed, math.nan, math.nan, math.nan, UNRESOLVED)
    highest = order + logs / math.log(rate["first"]) + _SLACK
    outcome = FAILS if rate["low"] > highest else UNRESOLVED if rate["high"] > highest else AGREES
    span = f"{subject}, n = {text.count(rate['first'])} to {text.count(rate['last'])}"
    loose = rate["high"] < order - _SLACK
    return Claim(
        source, span, claimed, rate["slope"], rate["low"], rate["high"], LOOSE if loose else outcome
    )


def at_most(
    source: str, subject: str, bound: float, value: float, low: float, high: float
) -> Claim:
    outcome = FAILS if low > bound else UNRESOLVED if high > bound else AGREES
    loose = 0 < 3 * high < bound
    return Claim(source, subject, f"≤ {bound:.3g}", value, low, high, LOOSE if loose else outcome)


def equal_to(
    source: str, subject: str, expected: float, value: float, reach: float = 0, within: float = 0
) -> Claim:
    """`reach` is half of a 95% interval; twice that, and `within`, are allowed."""
    outcome = AGREES if abs(value - expected) <= 2 * reach + within else FAILS
    return Claim(source, subject, f"{expected:.3g}", value, value - reach, value + reach, outcome)
