"""The user's direction f(θ, e): calling it safely, and its mean and derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlclt.base.errors import some_of
from rlclt.base.types import Floats, Ints
from rlclt.hooks.plugin import Plugin

Direction: TypeAlias = Callable[[Floats, Ints], ArrayLike]
"""From (replicates, d) θ and (replicates,) rows of `chain.transitions` to (replicates, d)."""

# Central differences are tried from a quarter of θ's size down to 6e-8 of it.
_SPACINGS = 4.0 ** -np.arange(1, 13)
_ROUNDING = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Function:
    """A direction, whose faults are reported under its name."""

    plugin: Plugin
    frequencies: Floats
    """π over the transitions."""

    @property
    def name(self) -> str:
        return self.plugin.name

    def __call__(self, theta: Floats, rows: Ints) -> Floats:
        """f(θ, e) for each replicate. It may hold NaN: see `require_numbers`."""
        with self.plugin.blamed(), np.errstate(all="ignore"):
            answer = self.plugin.instance(theta.copy(), rows.copy())
            if answer is None or np.iscomplexobj(answer):
                raise self.plugin.fault("must return an array of real numbers")
            given = np.asarray(answer)
            values = np.array(given, dtype=np.float64)
        if given.dtype.kind == "f" and given.itemsize < 8:
            raise self.plugin.fault(
                f"returned {given.dtype}, which has too few digits to take a Jacobian from. "
                "Compute it in float64"
            )
        if values.shape != theta.shape:
            raise self.plugin.fault(
                f"returned shape {values.shape} for θ of shape {theta.shape}. It must return one "
                "row for each replicate, and one column for each parameter"
            )
        return values

    def require_numbers(self, values: Floats, theta: Floats, rows: Ints, bound: float) -> None:
        """Refuse a NaN, except from a θ beyond `bound`, whose replicate has already diverged."""
        if not np.isnan(values).any():
            return
        faulty = np.isnan(values).any(axis=1) & (np.abs(theta) <= bound).all(axis=1)
        for first in np.flatnonzero(faulty):
            raise self.plugin.fault(
                f"returned NaN at θ = {shown(theta[first])}, for row {rows[first]} of "
                "chain.transitions. It must be defined wherever the steps can take θ"
            )

    def at(self, theta: Floats, checked: bool = True) -> Floats:
        """f(θ, e) at one θ, as (transitions, d)."""
        rows = np.arange(len(self.frequencies))
        every = np.tile(theta, (len(rows), 1))
        values = self(every, rows)
        if checked:
            self.require_numbers(values, every, rows, np.inf)
        return values

    def mean(self, theta: Floats, checked: bool = True) -> Floats:
        with np.errstate(all="ignore"):
            return self.frequencies @ self.at(theta, checked)

    def require_batched(self, theta0: Floats) -> None:
        """Refuse a function whose answer for one replicate depends on the others, or on chance."""
        if np.isinf(self.at(theta0)).any():
            raise self.plugin.fault(f"returned an infinity at θ = {shown(theta0)}")
        rng, count = np.random.default_rng(0), len(theta0) + 5
        rows = rng.integers(len(self.frequencies), size=count)
        spread = 1e-2 * np.where(theta0 == 0, 1, np.abs(theta0))
        theta = theta0 + spread * rng.random((count, len(theta0)))
        together = self(theta, rows)
        apart = np.vstack([self(theta[part], rows[part]) for part in (slice(2), slice(2, None))])
        size = np.abs(together[np.isfinite(together)]).max(initial=0)
        if not np.allclose(together, apart, rtol=0, atol=1e-5 * size, equal_nan=True):
            raise self.plugin.fault(
                "gave another answer for the same θ and row in another batch. Each replicate's "
                "direction must depend on its own θ and row alone: sum along axis 1, and put any "
                "randomness in the chain"
            )

    def jacobians(self, theta: Floats, sizes: Floats) -> Floats:
        """∂f/∂θ for each transition, as (transitions, d, d). `sizes` are θ's typical sizes."""
        return np.stack(
            [self._slopes(theta, along) / along.max() for along in np.diag(sizes)], axis=-1
        )

    def _slopes(self, theta: Floats, along: Floats) -> Floats:
        """Fourth-order differences, at whichever spacing agrees best with the next one."""
        found: list[Floats] = []
        best, least, last = np.full((len(self.frequencies), len(theta)), np.nan), np.inf, None
        with np.errstate(all="ignore"):
            for spacing in _SPACINGS:
                ahead, behind = (self.at(theta + s * along, False) for s in (spacing, -spacing))
                central = (ahead - behind) / (2 * spacing)
                if last is not None:
                    found = [*found[-1:], (16 * central - last) / 15]
                last, rounding = central, _ROUNDING * np.abs(ahead).max() / spacing
                if rounding > least:
                    break
                if len(found) == 2 and (error := np.abs(found[0] - found[1]).max()) < least:
                    best, least = found[0], error + rounding
        return best


def shown(theta: Floats) -> str:
    """A parameter vector for a message."""
    return f"[{some_of(f'{entry + 0.0:.4g}' for entry in theta)}]"
