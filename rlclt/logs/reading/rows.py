"""A log's rows as arrays, before it is known where its episodes begin and end."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Array, Bools, Floats, Ints
from rlclt.logs.reading.observations import labelled
from rlclt.logs.reading.parts import Parts
from rlclt.tables.arrays import Unread
from rlclt.tables.cells import NO_LABEL, Cells, case_warning, label_array, shared_labels
from rlclt.tables.naming import END_PARTS

_NOT_BY_ROW = ("labels", "action_labels", "seed_labels")


@dataclass(eq=False)
class Rows:
    """Each stage of the reading changes these in place. None stands for an absent column."""

    parts: Parts
    place: Ints
    """Each row's position in the table."""
    reward: Floats
    terminated: Bools
    truncated: Bools
    done: Bools
    """The episode ends here, for either cause."""
    state: Ints
    labels: Array
    next_state: Ints | None = None
    final: Bools | None = None
    """The row has a final observation."""
    first: Bools | None = None
    last: Bools | None = None
    """The row holds its episode's last observation, and no step."""
    stops: Bools | None = None
    """The row's discount is 0."""
    step: Array | None = None
    stream: Ints | None = None
    """The environment, or agent, that the row is from."""
    episode: Ints | None = None
    action: Ints | None = None
    action_labels: Array | None = None
    action_prob: Floats | None = None
    target_prob: Floats | None = None
    seed: Ints | None = None
    seed_labels: Array | None = None
    reordered: bool = False
    """Whether the rows came shuffled, and were sorted by their steps."""
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.place)

    def keep(self, rows: Ints | Bools) -> None:
        for name, values in list(vars(self).items()):
            if isinstance(values, np.ndarray) and name not in _NOT_BY_ROW:
                setattr(self, name, values[rows])
        if not len(self):
            raise RlcltError(f"{self.parts.source} has no rows with a step. Give a longer log.")

    @property
    def flagged(self) -> Bools:
        return self.terminated | self.truncated | self.done

    @property
    def stream_ends(self) -> Bools:
        return _changes(self.stream, len(self))

    @property
    def boundaries(self) -> Bools:
        """The rows that are last of their episode by something other than their own flags."""
        ends = self.stream_ends | _changes(self.episode, len(self))
        if self.first is not None:
            ends[:-1] |= self.first[1:]
        if self.step is not None:
            restarts = (self.step[1:] == self.step.min()) & (self.step[1:] < self.step[:-1])
            ends[:-1] |= restarts
        return ends

    @property
    def discrete(self) -> bool:
        return self.labels.ndim == 1 and len(self.labels) > 0

    @property
    def tells_terminations(self) -> bool:
        return any(part in self.parts for part in ("terminated", "discount", "continues"))

    @property
    def tells_ends(self) -> bool:
        """Whether some column marks every end, time limits included."""
        return any(part in self.parts for part in ("done", "first", "last", "step_type"))

    def where(self, row: int) -> str:
        return self.parts.table.place(self.place[row])

    def refuse(self, part: str, bad: Bools, wanted: str) -> None:
        if bad.any():
            in_table = np.zeros(len(self.parts.table), dtype=bool)
            in_table[self.place[bad]] = True
            axes = self.parts.axes(part)
            blank = (cells for cells in axes if cells.series[in_table].isna().any())
            next(blank, axes[0]).refuse(in_table, wanted)


def _changes(ids: Ints | None, size: int) -> Bools:
    ends = np.zeros(size, dtype=bool)
    ends[-1] = True
    if ids is not None:
        ends[:-1] = ids[1:] != ids[:-1]
    return ends


def lengths_of(ends: Bools) -> tuple[Ints, Ints]:
    """The last row of each piece, and its number of rows."""
    lasts = np.flatnonzero(ends)
    return lasts, np.diff(lasts, prepend=-1)


def rows_of(parts: Parts) -> Rows:
    size = len(parts.table)
    rewards = parts.one("arrival_reward") or parts.one("reward") or _no_reward(parts)
    # RLDS and dm_env leave cells blank in the rows that hold no step.
    sparse_rows = any(part in parts for part in ("last", "step_type", "arrival_reward"))
    terminated, truncated, done = (
        cells.truths(sparse_rows)
        if (cells := parts.one(part)) and not marks_breaks(parts, part)
        else np.zeros(size, dtype=bool)
        for part in END_PARTS
    )
    no_states: Array = np.broadcast_to(np.int32(NO_LABEL), size)
    place: Array = np.arange(size, dtype=np.int32)
    reward = rewards.numbers(blank_ok=True)
    rows = Rows(parts, place, reward, terminated, truncated, done, no_states, label_array([]))
    _read_states(rows)
    _read_actions(rows)
    _read_marks(rows)
    _read_ids(rows)
    return rows


def marks_breaks(parts: Parts, flag: str) -> bool:
    """Whether the user has said, as with terminated=episode, how the unflagged ends are meant."""
    return parts.same(flag, "episode") or parts.same(flag, "next_state")


def _no_reward(parts: Parts) -> Cells:
    if not parts.headings:
        raise RlcltError(f"{parts.source} has no header. Add one, as state,reward,terminated.")
    names = some_of(parts.use().ignored, 12) or some_of(parts.headings, 12)
    if any(heading.lower().startswith("reward[") for heading in parts.headings):
        raise RlcltError(
            f"Each reward in {parts.source} has several numbers. Add them up with your weights, "
            "or choose one, as with --column 'reward=reward[0]'."
        )
    raise RlcltError(
        f"{parts.source} has no reward column; its other columns are {names}. Name it with "
        "--column reward=NAME."
    )


def _read_states(rows: Rows) -> None:
    parts = rows.parts
    given = {p: parts.axes(p) for p in ("state", "next_state", "final_state") if parts.axes(p)}
    if "state" not in parts and "next_state" in parts:
        raise RlcltError(
            f"{parts.source} has no state column to go with {parts.name('next_state')}."
            f"{parts.hint()} For returns alone, give --column ignore={parts.name('next_state')}."
        )
    why = parts.why_unread("state") or parts.why_unread("next_state")
    if not why and "state" in parts:
        if len(set(map(len, given.values()))) > 1:
            counts = " but ".join(f"{len(axes)} for {part}" for part, axes in given.items())
            names = some_of(axes[0].name for axes in given.values())
            raise RlcltError(
                f"{parts.source} has columns {counts} ({names}).{parts.hint()} Match them."
            )
        found = labelled(*given.values())
        why = f"{parts.name('state')} {found.reason}" if isinstance(found, Unread) else ""
    if why or "state" not in parts or isinstance(found, Unread):
        cause = (
            f"The observations cannot serve as states, for {why}"
            if why
            else "No column holds states"
        )
        rows.notices.append(f"{cause}. So only returns are estimated.{parts.hint() * (not why)}")
        parts.set_aside("state", "next_state", "final_state")
        return
    rows.labels, indices = found[0], dict(zip(given, found[1], strict=True))
    rows.state, rows.next_state = indices["state"], indices.get("next_state")
    if (final := indices.get("final_state")) is not None:
        rows.final = final != NO_LABEL
        others = NO_LABEL if rows.next_state is None else rows.next_state
        rows.next_state = np.where(rows.flagged & rows.final, final, others)
    if doubt := case_warning(rows.labels):
        rows.notices.append(doubt)


def _read_actions(rows: Rows) -> None:
    parts = rows.parts
    found = labelled(axes) if (axes := parts.axes("action")) else Unread("")
    if isinstance(found, Unread):
        parts.set_aside("action")
    else:
        rows.action_labels, (rows.action,) = found
    if cells := parts.one("action_logp"):
        parts.set_aside("action_prob")  # the same, with less range
        with np.errstate(over="ignore"):
            rows.action_prob = np.exp(cells.numbers(blank_ok=True))
    elif cells := parts.one("action_prob"):
        rows.action_prob = cells.numbers(blank_ok=True)
    if cells := parts.one("target_prob"):
        rows.target_prob = cells.numbers(blank_ok=True)


def _read_marks(rows: Rows) -> None:
    """The columns other than end flags that say where episodes begin and end."""
    parts = rows.parts
    if cells := parts.one("first"):
        rows.first = cells.truths()
    if cells := parts.one("last"):
        rows.last = cells.truths()
    if cells := parts.one("step_type"):
        kinds = cells.step_types()
        rows.first, rows.last = kinds == 0, kinds == 2
    if cells := parts.one("continues"):
        goes_on = (
            cells.numbers(blank_ok=True) != 0 if cells.share_of_numbers() == 1 else cells.truths()
        )
        rows.stops = ~goes_on
    if cells := parts.one("discount"):
        discount = cells.numbers(blank_ok=True)
        cells.refuse(
            (discount != 0) & (discount != 1) & ~np.isnan(discount),
            f"0 or 1. If it is γ until a termination, give --column continues={cells.name}",
        )
        rows.stops = discount == 0
    if cells := parts.one("step"):
        small = cells.series.dtype in (np.int8, np.int16, np.int32)
        rows.step = cells.series.to_numpy(np.int32) if small else cells.numbers()


def _read_ids(rows: Rows) -> None:
    def ids(part: str) -> Ints | None:
        cells = rows.parts.one(part)
        if cells is None:
            return None
        (indices,) = shared_labels(cells)[1]
        if (indices == NO_LABEL).all():  # as RLlib leaves a single agent's id
            rows.parts.set_aside(part)
            return None
        cells.refuse(indices == NO_LABEL, f"the row's {part}")
        return indices

    rows.stream, rows.episode = paired(ids("env"), ids("agent")), ids("episode")
    if cells := rows.parts.one("seed"):
        rows.seed_labels, (rows.seed,) = shared_labels(cells)
        # Runs of several seeds may each number their episodes from 0.
        if rows.episode is not None and rows.seed.min() >= 0 and rows.seed.max() < len(rows) / 2:
            rows.episode = paired(rows.seed, rows.episode)


def paired(outer: Ints | None, inner: Ints | None) -> Ints | None:
    """An id for each pair of ids, in their order."""
    if outer is None or inner is None:
        return inner if outer is None else outer
    key = outer * (np.int64(inner.max()) + 1) + inner
    return pd.factorize(key, sort=True)[0].astype(np.int32)  # type: ignore[no-any-return]
