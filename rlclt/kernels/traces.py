"""One update of one replicate with an accumulating trace.

`state` has θ and then each accumulator (see `updates.py`), `step.width` apart. `memory` has a
vector of numbers, then the trace, and on the visit clock a count for each parameter.

With sparse features the trace is kept as scale·ẑ, and θ as θ̂ + pending·ẑ. A step then changes
only the two numbers and the entries of its own features, however long the trace is. When the scale
has shrunk so far that digits would be lost, both are multiplied out.
"""

from typing import Any, NamedTuple

import numpy as np

from rlclt.base.types import Floats
from rlclt.kernels.compiling import inlined, u64
from rlclt.kernels.factors import (
    Factors,
    add_features,
    add_vector,
    factors_of,
    first_written,
    residual,
    scale_vector,
)
from rlclt.kernels.intrinsics import WIDTH, fma, from_index, load, splat, store, times, unlikely
from rlclt.kernels.tables import padded
from rlclt.kernels.updates import Step
from rlclt.kernels.visit_clock import step_at
from rlclt.problems.recursion import Recursion
from rlclt.problems.traces.accumulating import TraceRecursion

FOLLOW_ON, SCALE, TRACE = 0, 1, WIDTH
"""Places in a replicate's memory."""

_DECAY, _INCREMENT, _EMPHASIS, _FOLLOW_DECAY, _INTEREST, _NUMBERS = range(6)
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-13, 2.0**4


class Traced(NamedTuple):
    factors: Factors
    numbers: Floats
    """For each transition, the decay, the increment, and the follow-on trace's three numbers."""
    length: int
    """The padded length of θ, and of the trace."""


class DenseTrace(NamedTuple):
    traced: Traced


class SparseTrace(NamedTuple):
    """Each slot of the state has its `pending` number at index `length`."""

    traced: Traced
    knots: Floats
    """The schedule by visits, or empty."""


def traced_of(recursion: Recursion, vectors: bool = True) -> Traced:
    """The tables of a recursion of one term. Without a trace, its decay is 0."""
    numbers = np.zeros((len(recursion), _NUMBERS))
    numbers[:, _INCREMENT] = 1
    if isinstance(recursion, TraceRecursion):
        follow_on = (recursion.emphasis, recursion.follow_decay, recursion.interest)
        numbers = np.column_stack([recursion.decay, recursion.increment, *follow_on])
    return Traced(factors_of(recursion, vectors), numbers.ravel(), padded(recursion.dimension))


@inlined
def decay_of(traced: Traced, row: int) -> Any:
    return traced.numbers[row * u64(_NUMBERS) + u64(_DECAY)]


@inlined
def _increment(traced: Traced, row: int, memory: Floats) -> Any:
    """The factor on u(e). The follow-on trace moves on."""
    numbers, follow_on = from_index(traced.numbers, row * u64(_NUMBERS)), memory[FOLLOW_ON]
    memory[FOLLOW_ON] = numbers[_FOLLOW_DECAY] * (follow_on + numbers[_INTEREST])
    return fma(numbers[_EMPHASIS], follow_on, numbers[_INCREMENT])


@inlined
def extend(traced: Traced, row: int, memory: Floats) -> None:
    """Add this transition's increment to a trace that is kept in full."""
    add_features(traced.factors, row, _increment(traced, row, memory), memory, u64(TRACE))


@inlined
def fade(traced: Traced, row: int, memory: Floats) -> None:
    """Multiply a trace that is kept in full by this transition's decay."""
    trace, decay = from_index(memory, u64(TRACE)), decay_of(traced, row)
    for j in range(u64(traced.length)):  # numbers too small for a normal float are very slow
        trace[j] = decay * trace[j] if abs(trace[j]) > 1e-200 else 0.0


@inlined
def update_dense(tables: DenseTrace, row: int, state: Floats, memory: Floats, step: Step) -> None:
    traced, factors, trace = tables.traced, tables.traced.factors, from_index(memory, u64(TRACE))
    error, first = residual(factors, row, state), first_written(factors, row)
    increment, decay = splat(_increment(traced, row, memory)), splat(decay_of(traced, row))
    for j in range(u64(0), u64(traced.length), u64(WIDTH)):
        z, at = fma(increment, load(factors.values, first + j), load(trace, j)), j
        store(trace, j, times(decay, z))
        for gain in step.gains:
            store(state, at, fma(splat(gain * error), z, load(state, at)))
            at += step.width


@inlined
def update_sparse(tables: SparseTrace, row: int, state: Floats, memory: Floats, step: Step) -> None:
    traced, factors, trace = tables.traced, tables.traced.factors, from_index(memory, u64(TRACE))
    length, scale, first = u64(traced.length), memory[SCALE], first_written(factors, row)
    error, pending = factors.offset[row], state[length]
    for i in range(first - u64(factors.reads), first):
        column = factors.columns[i]
        error = fma(factors.values[i], fma(pending, trace[column], state[column]), error)
    increment = _increment(traced, row, memory) / scale
    if len(tables.knots):
        counter = length + u64(factors.columns[first])
        increment *= step_at(tables.knots, trace[counter])
        trace[counter] += 1
    for i in range(first, first + u64(factors.writes)):
        entry, added, at = u64(factors.columns[i]), increment * factors.values[i], u64(0)
        trace[entry] += added
        for _ in step.gains:  # what is pending was earned before this was added
            state[at + entry] = fma(-added, state[at + length], state[at + entry])
            at += step.width
    at = length
    for gain in step.gains:
        state[at] = fma(gain, error * scale, state[at])
        at += step.width
    scale *= decay_of(traced, row)
    if unlikely(not _SMALLEST_SCALE < scale < _LARGEST_SCALE):
        at = u64(0)
        for _ in step.gains:
            add_vector(trace, state[at + length], state, at, length)
            state[at + length] = 0
            at += step.width
        scale_vector(trace, scale, length)
        scale = 1.0
    memory[SCALE] = scale
