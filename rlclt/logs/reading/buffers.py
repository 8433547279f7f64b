"""Arrays as a table with a row for each step: a buffer of several environments, or episodes."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Array, Bools
from rlclt.logs.reading.evidence import OVERWHELMING, dependence, typical_distance
from rlclt.tables.arrays import Unread, concatenated, leaves, loaded, require_cells
from rlclt.tables.columns import IGNORE
from rlclt.tables.naming import END_PARTS, Naming, spelt
from rlclt.tables.reading import Table

Arrays = dict[str, Any]
_BY_EPISODE = ("episode", "env", "agent", "seed")
_FEWEST_UNFILLED = 10
_SAMPLED = 100


def buffer_table(named: Mapping[str, Any], naming: Naming, source: str) -> Table:
    """From arrays of (steps, …), or of (steps, environments, …)."""
    stored = _stored(named, naming)
    shape = _reward_shape(stored, naming, source)
    if np.all(stored.get("generator_ready", False)) and len(shape) == 2:
        stored = {name: _unflattened(array, *shape) for name, array in stored.items()}
    # A reward of several numbers is told apart by the flags and states, which lack that axis.
    others = _playing(stored, naming, "state", *END_PARTS).values()
    several = len(shape) > 1 and all(array.shape[1:2] == shape[1:2] for array in others)
    arrays = _by_step(stored, shape[: 1 + several], naming, source)
    if several:
        arrays = _of_environments(arrays, stored, naming, source)
    return Table.of_arrays(arrays.items(), source)


def episodes_table(episodes: Iterable[Mapping[str, Any]], naming: Naming, source: str) -> Table:
    """From each episode's arrays. Batches that name their rows' episodes will do as well."""

    def piece(number: int, episode: Mapping[str, Any]) -> tuple[int, Arrays]:
        stored = _stored(episode, naming)
        (steps, *_) = _reward_shape(stored, naming, source)
        for name, array in _playing(stored, naming, *END_PARTS).items():
            if not array.shape:  # said once, of the episode's end
                stored[name] = np.where(np.arange(steps) == steps - 1, np.asarray(array), False)
        arrays = _by_step(stored, (steps,), naming, source)
        if not _playing(arrays, naming, "episode"):
            if _ends(arrays, naming, (steps,))[:-1].any():
                raise RlcltError(
                    f"Record {number + 1} of {source} holds several steps, with an episode's end "
                    "among them. Write a record for each step, or add an episode column."
                )
            arrays["episode"] = np.full(steps, number, np.int32)
        return steps, arrays

    pieces = (piece(*pair) for pair in enumerate(episodes))
    return Table.of_arrays(concatenated(pieces, source).items(), source)


def _stored(named: Mapping[str, Any], naming: Naming) -> Arrays:
    """The arrays by name. One is split where the user has chosen from it, as with reward[1]."""
    stored = dict(leaves("", named))
    chosen = ",".join(name for names in naming.choices.values() for name in names)
    for name in [name for name in stored if f",{name}[" in f",{chosen}"]:
        if not isinstance(array := loaded(stored[name]), Unread) and array.ndim > 1:
            del stored[name]
            stored |= {f"{name}[{axis}]": array[..., axis] for axis in range(array.shape[-1])}
    return stored


def _unflattened(array: Any, steps: int, count: int) -> Any:
    """Training flattens some of a Stable-Baselines3 rollout buffer's arrays, by environment."""
    if isinstance(array, Unread) or array.shape[:1] != (steps * count,):
        return array
    read = loaded(array)
    if isinstance(read, Unread):
        return read
    return read.reshape(count, steps, *read.shape[1:]).swapaxes(0, 1)


def _playing(arrays: Arrays, naming: Naming, *parts: str) -> Arrays:
    return {
        name: array
        for name, array in arrays.items()
        if naming.part(name) in parts and not isinstance(array, Unread)
    }


def _reward_shape(stored: Arrays, naming: Naming, source: str) -> tuple[int, ...]:
    naming.assign(list(stored), source)
    rewards = list(_playing(stored, naming, "reward", "arrival_reward").values())
    if not rewards or not rewards[0].shape:
        raise RlcltError(
            f"{source} has no array of rewards; it has {some_of(stored, 12)}. Name it with "
            "--column reward=NAME."
        )
    return tuple(rewards[0].shape)


def _by_step(stored: Arrays, leading: tuple[int, ...], naming: Naming, source: str) -> Arrays:
    """The arrays that have an entry for each step, read. The others are Unread."""
    arrays: Arrays = {}
    cells, depth = 0, len(leading)
    derive_next = not any(naming.part(name) == "next_state" for name in stored)
    for name, array in stored.items():
        part = naming.part(name)
        shape = () if isinstance(array, Unread) else tuple(array.shape)
        # Some keep the last observation too, in place of next states.
        longer = part == "state" and derive_next and shape[:depth] == (leading[0] + 1, *leading[1:])
        if isinstance(array, Unread):
            arrays[name] = array
        elif not shape and part in _BY_EPISODE:
            arrays[name] = np.full(leading, np.asarray(array))
        elif shape[:depth] != leading and not longer:
            if part not in (None, IGNORE) and (shape or part in ("state", "action")):
                raise RlcltError(
                    f"The lengths in {source} differ: {name} has shape {shape}, and the rewards "
                    f"{leading}. Give one row for each step, and one number for each reward."
                )
            arrays[name] = Unread("has no entry for each step")
        elif part == IGNORE or (part is None and math.prod(shape[depth:]) > 1):
            arrays[name] = Unread("is not read")
        elif isinstance(array, pd.Series):
            arrays[name] = array.to_numpy()
        else:
            arrays[name] = loaded(array, depth)
            require_cells(cells := cells + getattr(arrays[name], "size", 0), source)
        if longer and not isinstance(whole := arrays[name], Unread):
            arrays[name] = whole[:-1]
            arrays[f"next_state{_axis_of(name)}"] = whole[1:]
    return arrays


def _axis_of(name: str) -> str:
    part, axis = spelt(name)
    return axis if part == "state" else f".{name}"


def _ends(arrays: Arrays, naming: Naming, leading: tuple[int, ...]) -> Bools:
    ends = np.zeros(leading, dtype=bool)
    for array in _playing(arrays, naming, *END_PARTS).values():
        if array.size == ends.size:
            ends |= array.reshape(leading) == 1
    return ends


def _of_environments(arrays: Arrays, stored: Arrays, naming: Naming, source: str) -> Arrays:
    """Rows by step and then by environment, oldest first, with a column for the environment."""
    read = {name: array for name, array in arrays.items() if not isinstance(array, Unread)}
    if _environments_come_first(read, naming, source):
        read = {name: array.swapaxes(0, 1) for name, array in read.items()}
    order, wrapped = _filled_steps(read, stored, naming)
    read = {name: array[order] for name, array in read.items()}
    steps, count = next(iter(read.values())).shape[:2]
    if wrapped and not _playing(read, naming, "first", "step"):
        # The oldest rows were overwritten, so the first ones left may be midway in an episode.
        read["is_first"] = np.roll(_ends(read, naming, (steps, count)), 1, axis=0)
        read["is_first"][0] = False
    if count > 1 and not _playing(read, naming, "env"):
        read["env"] = np.broadcast_to(np.arange(count, dtype=np.int32), (steps, count))
    return arrays | {n: array.reshape(steps * count, *array.shape[2:]) for n, array in read.items()}


def _breaks(arrays: Arrays, naming: Naming, axis: int) -> Bools | None:
    """Where a step that ends nothing is not followed along `axis` by its next state."""
    here, there = (_playing(arrays, naming, part) for part in ("state", "next_state"))
    if not here or not there:
        return None
    state, next_state = here[min(here)], there[min(there)]
    if state.shape != next_state.shape:
        return None
    differs = (np.roll(state, -1, axis) != next_state).reshape(*state.shape[:2], -1).any(axis=2)
    return np.asarray(differs & ~_ends(arrays, naming, state.shape[:2]))


def _environments_come_first(arrays: Arrays, naming: Naming, source: str) -> bool:
    """Whether the arrays are (environments or episodes, steps), as a batched rollout gives."""
    steps, count = shape = next(iter(arrays.values())).shape[:2]
    if count == 1 or steps == 1:
        return bool(count > 1)
    down, across = _breaks(arrays, naming, 0), _breaks(arrays, naming, 1)
    if down is not None and across is not None:
        return bool(across[:, :-1].mean() < down[:-1].mean() / 2)
    ends = _ends(arrays, naming, shape)
    if ends[:, -1].all() and not ends[:, 0].all():
        return True
    if (ends.sum(axis=1) <= 1).all() and ends.any(axis=1).mean() > 0.9 and count > 2:
        return True  # an episode in each row, with padding
    if (time := _time_axis(arrays, naming)) is not None:
        return time == 1
    if count > steps:
        raise RlcltError(
            f"The rewards in {source} have shape {shape}, and it is unclear which axis is time. "
            "Add the next observations, or flatten the arrays and add an env column."
        )
    return False


def _time_axis(arrays: Arrays, naming: Naming) -> int | None:
    """The axis along which each state tells far more of the next, if there is one."""
    states = _playing(arrays, naming, "state")
    corner = states[min(states)][:_SAMPLED, :_SAMPLED] if states else np.empty(0, object)
    if corner.dtype.kind not in "biuf":
        return None
    points = np.nan_to_num(corner.reshape(*corner.shape[:2], -1).astype(np.float64))
    every = points.reshape(-1, points.shape[2])
    place = np.arange(len(every)).reshape(points.shape[:2])
    pairs = [(own[1:].ravel(), own[:-1].ravel()) for own in (place, place.T)]
    if (every % 1).any():
        far = [typical_distance(every[later], every[earlier], every) for later, earlier in pairs]
        return next((axis for axis in (0, 1) if 2 * far[axis] < far[1 - axis]), None)
    codes = np.unique(every, axis=0, return_inverse=True)[1].ravel()
    told = [dependence(codes[later], codes[earlier], codes.max() + 1) for later, earlier in pairs]
    return next((axis for axis in (0, 1) if told[axis] > 1.5 * told[1 - axis] + OVERWHELMING), None)


def _filled_steps(arrays: Arrays, stored: Arrays, naming: Naming) -> tuple[Array | slice, bool]:
    """The steps that hold data, oldest first, and whether the buffer has overwritten any.

    A Stable-Baselines3 buffer is a ring, which starts as zeros. `pos` is its next place to write.
    """
    steps = len(next(iter(arrays.values())))
    breaks = _breaks(arrays, naming, 0)
    if all(getattr(stored.get(name), "shape", None) == () for name in ("pos", "full")):
        position = int(np.asarray(stored["pos"]))
        if not np.asarray(stored["full"]):
            return slice(position), False
        if _playing(arrays, naming, "first"):  # a rollout buffer, which is no ring
            return slice(None), False
        # Without next observations, the newest step has overwritten the oldest one's observation.
        return np.roll(np.arange(steps), -position)[int(breaks is None) :], True
    written = np.zeros(steps, dtype=bool)
    for array in arrays.values():
        written |= (array != 0).reshape(steps, -1).any(axis=1)
    empty_runs = np.diff(np.flatnonzero(np.r_[True, written, True])) - 1
    if len(empty_runs) > 1 and empty_runs[-1] > max(2 * empty_runs[:-1].max(), _FEWEST_UNFILLED):
        return slice(steps - empty_runs[-1]), False
    seams = np.empty(0, int) if breaks is None else np.flatnonzero(breaks.any(axis=1))
    if len(seams) == 1 and seams[0] < steps - 1:
        return np.roll(np.arange(steps), -seams[0] - 1), True
    return slice(None), False
