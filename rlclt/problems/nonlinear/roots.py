"""Where the mean direction leads: the stable roots of F(θ) = Σ_e π(e) f(θ, e)."""

import warnings
from dataclasses import dataclass

import numpy as np

from rlclt.base.errors import RlcltError, UnstableError
from rlclt.base.types import Floats
from rlclt.problems.nonlinear.function import Function, shown

# The flow is followed for 1, 10, 100, … of its first time scale.
_STAGES = 14
_MOST_CALLS = 5_000
_NEWTON_STEPS = 12
_ESCAPED = 1e12


@dataclass(frozen=True, eq=False)
class Root:
    """A θ with F(θ) = 0, and F's Jacobian there."""

    theta: Floats
    jacobian: Floats
    sizes: Floats
    """The size of each parameter, from which the differences are taken."""

    @property
    def stable(self) -> bool:
        values = np.linalg.eigvals(self.jacobian)
        return bool((values.real > 1e-9 * np.abs(values)).all())

    def same_as(self, other: "Root") -> bool:
        sizes = np.maximum(self.sizes, other.sizes)
        return bool((np.abs(self.theta - other.theta) <= 1e-6 * sizes).all())


def stable_root(function: Function, theta0: Floats) -> Root:
    """The root that small steps lead to from θ_0, or an error that says why there is none."""
    root, reached = root_from(function, theta0)
    if root is None:
        raise UnstableError(
            f"The direction {function.name!r} has no stable root within reach: from θ_0 its mean "
            f"leads to θ = {shown(reached)}, and settles on no root with an invertible Jacobian. "
            "Check the sign in θ ← θ − ε·direction and that it is smooth, start elsewhere, or add "
            "a penalty on θ."
        )
    if not root.stable:
        root = _off_the_ridge(function, root)
    _require_smooth(function, root)
    return root


def root_from(function: Function, start: Floats) -> tuple[Root | None, Floats]:
    """The root that the flow θ' = −F(θ) ends at, if there is one, and the last point reached.

    Newton's method only polishes it. On its own it could jump to a root that the runs never see.
    """
    theta, sizes = start, _sizes(start, start)
    speed = np.abs(_mean_jacobian(function, start, sizes)).sum(axis=1).max()
    first_span = 1 / speed if 0 < speed < np.inf else 1.0
    for stage in range(_STAGES):
        root = _polished(function, theta, start)
        if root is not None:
            near = 1e-2 if root.stable else 1e-7
            if (np.abs(theta - root.theta) <= near * root.sizes).all():
                return root, theta
        theta, finished = _followed(function, theta, first_span * 10.0**stage, start)
        if not finished:
            break
    return None, theta


def _sizes(theta: Floats, start: Floats) -> Floats:
    """Each parameter's own size, or the others' where it is close to zero."""
    sizes = np.maximum(np.abs(theta), np.abs(start))
    largest = sizes.max() if sizes.max() > 1e-12 else 1.0
    return np.where(sizes > 1e-9 * largest, sizes, largest)


def _mean_jacobian(function: Function, theta: Floats, sizes: Floats) -> Floats:
    return np.tensordot(function.frequencies, function.jacobians(theta, sizes), 1)


def _followed(function: Function, theta: Floats, span: float, start: Floats) -> tuple[Floats, bool]:
    """The flow's point after `span`, and whether it got that far."""
    from scipy.integrate import LSODA  # slow to import, and only this needs it

    reach = np.abs(function.at(start)).max() + np.abs(start).max()
    tolerance = 1e-9 * (np.abs(theta).max() + span * np.abs(function.mean(theta)).max() or 1)
    tolerance = min(tolerance, 1e-9 * _sizes(theta, start).max())
    flow = LSODA(lambda _, at: -function.mean(at), 0, theta, span, rtol=1e-6, atol=tolerance)
    for _ in range(_MOST_CALLS):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lsoda")  # its status reports the failure
            flow.step()
        if flow.status == "failed" or not np.abs(flow.y).max() <= _ESCAPED * max(reach, 1):
            break
        theta = flow.y.copy()
        if flow.status == "finished":
            return theta, True
    return theta, False


def _polished(function: Function, theta: Floats, start: Floats) -> Root | None:
    """Newton's method, for as long as it converges as fast as it does beside a simple root."""
    last = np.inf
    for _ in range(_NEWTON_STEPS):
        sizes = _sizes(theta, start)
        jacobian = _mean_jacobian(function, theta, sizes)
        try:
            step = np.linalg.solve(jacobian, function.mean(theta, checked=False))
        except np.linalg.LinAlgError:
            return None
        theta = theta - step
        sizes = _sizes(theta, start)
        length = float(np.abs(step / sizes).max())
        if length < 1e-8:
            return Root(theta, jacobian, sizes)
        if not length < last / 2:
            return None
        last = length
    return None


def _off_the_ridge(function: Function, root: Root) -> Root:
    """The flow stays on an unstable root, but noise pushes the runs off it, to either side."""
    values, vectors = np.linalg.eig(root.jacobian)
    away = vectors[:, np.argmin(values.real)].real
    push = 1e-3 * away / np.abs(away / root.sizes).max()
    ends = [root_from(function, root.theta + side * push)[0] for side in (1, -1)]
    stable = [end for end in ends if end is not None and end.stable]
    if len(stable) == 2 and stable[0].same_as(stable[1]):
        return stable[0]
    cause = (
        f"From θ_0 the mean of the direction {function.name!r} leads to θ = {shown(root.theta)}, "
        f"an unstable root: its Jacobian has an eigenvalue of real part {values.real.min():.3g}."
    )
    if not stable:
        raise UnstableError(
            f"{cause} There is no stable root within reach. Check the sign in "
            "θ ← θ − ε·direction, or start elsewhere."
        )
    first = shown(stable[0].theta)
    fates = (
        f"settle on several roots, {first} and {shown(stable[1].theta)}. Start nearer to one"
        if len(stable) == 2
        else f"either settle on {first} or never settle. Start nearer to that root"
    )
    raise UnstableError(f"{cause} From there the runs {fates}.")


def _require_smooth(function: Function, root: Root) -> None:
    """Refuse a root where the Jacobian does not describe F, on both sides of each parameter."""
    for parameter, along in enumerate(np.diag(root.sizes)):
        for spacing in (1e-4, 1e-6):
            shifts = np.array([spacing * along, -spacing * along])
            changes = [function.mean(root.theta + shift, checked=False) for shift in shifts]
            missed = np.linalg.solve(root.jacobian, np.transpose(changes)).T - shifts
            if (np.abs(missed) <= 0.02 * spacing * root.sizes).all():
                break
        else:
            raise RlcltError(
                f"The mean of the direction {function.name!r} has a root at θ = "
                f"{shown(root.theta)}, but along θ[{parameter}] it has a kink there, or is flat, "
                "so no Gaussian limit follows. Smooth it, or add a penalty on θ."
            )
