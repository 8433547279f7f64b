"""Unknown columns that could change the answer, by their names or by their values."""

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.parts import whole_names
from rlclt.logs.reading.rows import Rows, lengths_of
from rlclt.tables.cells import Cells, truth_of
from rlclt.tables.naming import suggests

_WHAT = {
    "terminated": "an end flag",
    "continues": "a discount",
    "next_state": "the next state",
    "episode": "the episode's number",
    "env": "the environment's number",
    "step": "the step's number",
}
_SAMPLED_ROWS = 2_000
_FEWEST_ENDS = 5


def refuse_suspects(rows: Rows) -> None:
    parts = rows.parts
    _refuse_pairs_of_states(rows)
    for heading in parts.unknown:
        cells = parts.column(heading)
        part = (
            "next_state"
            if _is_next_state(rows, heading, cells)
            else cells and _part(rows, heading, cells)
        )
        if part:
            others = " (or truncated=, done=, continues=, first=, valid=)" * (part == "terminated")
            (whole,) = whole_names([heading])
            raise RlcltError(
                f"In {parts.source}, the column {whole!r} looks like {_WHAT[part]}, which would "
                f"change the answer. Say what it is with --column {part}={whole}{others}, or "
                f"leave it out with --column ignore={whole}."
            )


def refuse_counts(rows: Rows) -> None:
    """Rows in no order may be distinct transitions, with how often each happened beside them."""
    for heading in rows.parts.unknown:
        cells = rows.parts.column(heading)
        if suggests(heading, "count") and cells and cells.series.nunique() > 1:
            raise RlcltError(
                f"In {rows.parts.source}, the column {heading!r} looks like a count of each row. "
                f"Repeat the rows that many times, or give --column ignore={heading}."
            )


def _refuse_pairs_of_states(rows: Rows) -> None:
    """prev_state beside state, or s1 beside s2, may be a state and the next one."""
    parts = rows.parts
    if "next_state" in parts or "state" not in parts or "state" in parts.naming.choices:
        return
    axes = parts.axes("state")
    earlier = [heading for heading in parts.unknown if suggests(heading, "earlier_state")]
    if earlier:
        here, there = whole_names([earlier[0], axes[0].name])
        otherwise = f"ignore={here}"
    elif len(axes) == 2 and _repeats_the_next_row(rows, axes[1]):
        here, there = (axis.name for axis in axes)
        otherwise = f"state={here},{there}"
    else:
        return
    raise RlcltError(
        f"In {parts.source}, {there} may be the state that follows {here}. If it is, give --column "
        f"state={here} --column next_state={there}, and otherwise --column {otherwise}."
    )


def _ends(rows: Rows) -> Bools:
    """The rows that a column is already known to flag."""
    ends = rows.flagged
    for marks in (rows.last, rows.stops):
        ends = ends if marks is None else ends | marks
    return ends


def _is_next_state(rows: Rows, name: str, cells: Cells | None) -> bool:
    if not len(rows.labels) or "next_state" in rows.parts:
        return False
    if suggests(name, "next_state"):
        return True
    return cells is not None and _repeats_the_next_row(rows, cells)


def _repeats_the_next_row(rows: Rows, cells: Cells) -> bool:
    """Whether a column holds the following row's state, or the first axis of that."""
    inside = np.flatnonzero(~(_ends(rows) | rows.boundaries)[:_SAMPLED_ROWS])
    states = rows.parts.axes("state")[0].series
    own = cells.series.iloc[rows.place[inside]].astype(str).str.removesuffix(".0").to_numpy()
    here, below = (
        states.iloc[rows.place[inside + k]].astype(str).str.removesuffix(".0").to_numpy()
        for k in (0, 1)
    )
    # Time limits that no flag marks leave some rows that differ, but the moves go elsewhere.
    matches, moves = own == below, here != below
    if not moves.any() or matches.sum() < _FEWEST_ENDS or not matches[moves].any():
        return False
    restarts = set(below[~matches])
    return bool(matches.mean() > 0.9 or (matches.mean() >= 0.5 and restarts == {here[0]}))


def _part(rows: Rows, name: str, cells: Cells) -> str | None:
    if suggests(name, "discount") and cells.series.nunique() > 1:
        return "continues"
    if cells.series.iloc[:_SAMPLED_ROWS].nunique() <= 3 and _is_a_flag(rows, name, cells):
        return "terminated"
    if pd.api.types.is_float_dtype(cells.series) or (
        rows.episode is not None and rows.step is not None
    ):
        return None
    ids = pd.factorize(cells.series, use_na_sentinel=False)[0][rows.place]
    if rows.episode is None:
        if _numbers_episodes(rows, ids):
            return "episode"
        return (
            "env"
            if rows.stream is None and rows.next_state is None and _takes_turns(rows, ids)
            else None
        )
    return (
        "step"
        if pd.api.types.is_integer_dtype(cells.series) and _numbers_steps(rows, rows.episode, cells)
        else None
    )


def _is_a_flag(rows: Rows, name: str, cells: Cells) -> bool:
    codes, texts = cells.distinct()
    if len(texts) > 3:
        return False
    codes, truths = codes[rows.place], [truth_of(text) for text in texts]
    # A discount is 0 at a termination, and one other number elsewhere.
    binary = None not in truths or (
        False in truths and len(texts) == 2 and cells.share_of_numbers() == 1
    )
    named = (binary and suggests(name, "end")) or any(suggests(t, "end") for t in texts)
    flagged, tells_how = (
        _ends(rows),
        rows.tells_terminations or ("done" in rows.parts and "truncated" in rows.parts),
    )
    ends = flagged | rows.boundaries
    if ends.all() and not named:  # in episodes of one step, every column is at an end
        return False
    marks = [own for code in range(-1, len(texts)) if (own := codes == code).any()]
    if len(marks) == 1:
        return bool(named and truths == [True] and not flagged.any())
    at_ends = [own for own in marks if not (own & ~ends).any()]
    for own in at_ends:
        unflagged = own & ~flagged & ~rows.stream_ends
        if rows.first is not None and not flagged.any():
            unflagged[:] = False
        tells_apart = not tells_how and (own != flagged).any() and not suggests(name, "outcome")
        if (unflagged.any() or (tells_apart and (own & ~rows.truncated).any())) and (
            named or own.sum() >= _FEWEST_ENDS
        ):
            return True
    at_starts = [own for own in marks if not (own & ~np.roll(ends, 1)).any()]
    if len(at_ends) + len(at_starts) >= len(marks) - 1:
        return False
    if named or "episode" in rows.parts or rows.tells_ends:
        return bool(named)
    if binary and not rows.tells_terminations:
        return True
    return any(_marks_a_time_limit(own & ~ends, ends) for own in marks)


def _marks_a_time_limit(marks: Bools, ends: Bools) -> bool:
    lasts, lengths = lengths_of(ends | marks)
    at_limit = lengths[marks[lasts]] == lengths.max()
    return bool(len(at_limit) >= 2 and at_limit.all() and lengths.max() > 1)


def _numbers_episodes(rows: Rows, ids: Ints) -> bool:
    """Each id has one end at most, and the ids are not just the episodes that are known."""
    flagged, count = _ends(rows), ids.max() + 1
    if not (np.diff(ids) != 0)[~(flagged | rows.boundaries)[:-1]].any() or count > len(rows) / 1.5:
        return False
    if flagged.sum() < _FEWEST_ENDS or np.bincount(ids[flagged]).max() > 1:
        return False
    last_rows = np.zeros(count, dtype=np.int64)
    last_rows[ids] = np.arange(len(ids))
    return bool(count <= 1.5 * flagged.sum() or flagged[last_rows].sum() == flagged.sum())


def _takes_turns(rows: Rows, ids: Ints) -> bool:
    """The ids go round and round, whatever the episodes do."""
    count = ids.max() + 1
    cyclic = 1 < count <= len(ids) / 10 and (ids == np.arange(len(ids)) % count).all()
    return bool(cyclic and len(np.unique(ids[_ends(rows)])) > 1)


def _numbers_steps(rows: Rows, episode: Ints, cells: Cells) -> bool:
    """Sorted by it, each episode's rows would count up by one; as they are, they do not."""
    values, same = cells.series.to_numpy(np.int64, na_value=0)[rows.place], np.diff(episode) == 0
    if same.sum() < 4 * _FEWEST_ENDS or (np.diff(values)[same] > 0).all():
        return False
    if rows.next_state is not None and (rows.next_state[:-1] == rows.state[1:])[same].all():
        return False
    order = np.lexsort([values, episode])
    counts = (np.diff(values[order])[np.diff(episode[order]) == 0] == 1).all()
    return bool(counts and (np.diff(values)[same] > 0).any())
