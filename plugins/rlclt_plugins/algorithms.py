"""Linear recursions for policy evaluation, in the signs θ ← θ − ε (A θ + b)."""

from dataclasses import dataclass

import rlclt


@dataclass(frozen=True)
class TD0:
    """A(e) = φ(s) (φ(s) − γ·[not terminated]·φ(s'))ᵀ and b(e) = −reward·φ(s) (Sutton, 1988)."""

    def recursion(self, task: rlclt.Task) -> rlclt.Recursion:
        table, phi = task.transitions, task.features
        parts = [(table.state, 1.0), (table.next_state, -task.gamma * ~table.terminated)]
        term = rlclt.Term.of(table.state, parts, -table.reward, size=phi.shape[0])
        return rlclt.Recursion(phi, (term,), phi, gain=float((phi * phi).sum(axis=1).max()))


@rlclt.hookimpl
def rlclt_algorithms() -> dict[str, type]:
    return {"td0": TD0}
