"""Where and how each episode ends, with the log's structure checked against its flags."""

from dataclasses import dataclass

import numpy as np

from rlclt.base.errors import RlcltError
from rlclt.base.types import Bools, Ints
from rlclt.logs.reading.rows import Rows, lengths_of, marks_breaks
from rlclt.tables.cells import NO_LABEL, case_warning
from rlclt.tables.columns import normalised
from rlclt.tables.naming import END_PARTS

_FEWEST_BREAKS = 5
_FEWEST_AT_A_LIMIT = 3


@dataclass(frozen=True, eq=False)
class Ends:
    """The rows that end a piece of an episode. Those with no flag in `Rows` cut it short."""

    all: Bools
    gaps: Bools
    """The following row neither follows on, nor is said to begin an episode."""
    shuffled: bool = False


def find_ends(rows: Rows) -> Ends:
    """Also settles `rows.terminated` and `rows.truncated`, which leaves no row merely done."""
    boundaries = rows.boundaries
    if rows.first is not None and not rows.tells_terminations and "done" not in rows.parts:
        rows.done[:-1] |= rows.first[1:] & ~rows.stream_ends[:-1]
    if not rows.tells_terminations and "truncated" in rows.parts:
        rows.terminated |= rows.done & ~rows.truncated
    if rows.tells_terminations or "truncated" in rows.parts:
        rows.truncated |= rows.done & ~rows.terminated
        rows.done = np.zeros(len(rows), dtype=bool)
    inside = ~rows.flagged & ~boundaries
    skips, jumps = _skipped_steps(rows, inside), inside & _breaks(rows)
    gaps = skips | jumps
    for part in END_PARTS:
        if marks_breaks(rows.parts, part):
            getattr(rows, part)[(boundaries | jumps) & ~rows.flagged] = True
            gaps = skips & ~jumps
    if _is_shuffled(rows, boundaries, gaps):
        return _as_single_steps(rows)
    ends = rows.flagged | boundaries | gaps
    _refuse_misplaced_flags(rows)
    _refuse_stray_finals(rows)
    if gaps.any() and rows.reordered:
        rows.notices.append(f"Episodes are cut at {gaps.sum():,} gaps, where rows are missing.")
    elif skips.any() and gaps.any():
        raise _gap_error(
            rows, gaps & skips, f"{rows.parts.name('step')} does not follow on from {{}}"
        )
    else:
        gaps = _explain_unflagged(rows, ends, gaps)
    if rows.done.any():
        _tell_limits_from_terminations(rows, ends)
    elif not rows.terminated.any() and not (rows.tells_terminations or rows.tells_ends):
        rows.notices.append(
            "The log has no terminated column, so no transition is taken to terminate."
        )
    return Ends(ends, gaps)


def _breaks(rows: Rows) -> Bools:
    if rows.next_state is None:
        return np.zeros(len(rows), dtype=bool)
    return np.asarray((rows.next_state != np.roll(rows.state, -1)) & (rows.next_state != NO_LABEL))


def _skipped_steps(rows: Rows, inside: Bools) -> Bools:
    if rows.step is None or not inside.any():
        return np.zeros(len(rows), dtype=bool)
    rises = np.ediff1d(rows.step, to_end=rows.step.dtype.type(0))
    # A counter that several environments share rises by their number, and a clock unevenly.
    usual = np.median(rises[inside])
    counts = np.mean(rises[inside] == usual) > 0.9
    if rows.reordered and not (rows.step % 1).any():
        usual, counts = rises[inside].min(), counts or rises[inside].min() == 1
    return np.asarray(inside & ((rises <= 0) | ((rises != usual) & counts)))


def _gap_error(rows: Rows, gaps: Bools, fault: str) -> RlcltError:
    row, table = int(np.argmax(gaps)), rows.parts.table
    earlier = f"{table.unit} {table.frame.index[rows.place[row]]}"
    missing = (
        "" if rows.tells_terminations or rows.tells_ends else " The log has no terminated column."
    )
    return RlcltError(
        f"{rows.where(row + 1)}: {fault.replace('{}', earlier)}, which ends no episode "
        f"({gaps.sum():,} such gaps in all).{missing} Put the rows in order; mark the row before a "
        "gap or a time limit as truncated; or add an episode column if episodes are interleaved."
        f"{rows.parts.hint()} {case_warning(rows.labels)}".strip()
    )


def _is_shuffled(rows: Rows, boundaries: Bools, gaps: Bools) -> bool:
    """Whether rows follow on from those above them no more often than chance would have it."""
    if rows.next_state is None or rows.reordered:
        return False
    if not gaps.any() and not (rows.truncated & ~boundaries).any():
        return False
    going = ~rows.terminated & ~rows.done & (rows.next_state != NO_LABEL) & ~rows.stream_ends
    breaks = going & _breaks(rows)
    if breaks.sum() < _FEWEST_BREAKS:
        return False
    size = len(rows.labels)
    by_chance = (
        np.bincount(rows.next_state[going], minlength=size)
        @ np.bincount(rows.state, minlength=size)
        / len(rows)
    )
    if breaks.sum() < 0.6 * (going.sum() - by_chance):
        return False
    # Short episodes under a time limit break as often, but all at one length.
    lasts, lengths = lengths_of(rows.flagged | boundaries | gaps)
    at_one_length = (lengths[breaks[lasts]] == lengths.max()).all()
    return not (at_one_length and (lengths.max() > 1 or (rows.state == rows.state[0]).all()))


def _as_single_steps(rows: Rows) -> Ends:
    assert rows.next_state is not None
    never_left = _never_left(rows, rows.next_state, np.ones(len(rows), dtype=bool))
    if rows.done.any():
        # Where terminations have states of their own, a done elsewhere is a time limit.
        own_states = rows.discrete and never_left[rows.done].mean() >= 0.5
        rows.terminated = rows.done & never_left if own_states else rows.done
        rows.notices.append(
            "A done is read as a termination"
            + " if its next state is never left." * own_states
            + "." * (not own_states)
        )
    elif not rows.tells_terminations and not rows.tells_ends:
        _refuse_dead_ends(rows, rows.next_state, never_left)
    rows.truncated, rows.done = np.zeros((2, len(rows)), dtype=bool)
    rows.notices.append(
        "The rows do not follow on from one another, as in a shuffled buffer, so they give values "
        "by state but no returns. With episode and step columns they would be sorted."
        f"{rows.parts.hint()}"
    )
    every = np.ones(len(rows), dtype=bool)
    return Ends(every, every, shuffled=True)


def _never_left(rows: Rows, states: Ints, leaving: Bools) -> Bools:
    left = np.zeros(len(rows.labels) + 1, dtype=bool)
    left[rows.state[leaving]] = left[NO_LABEL] = True
    return np.asarray(~left[states] & rows.discrete)


def _final_states(rows: Rows, ends: Bools, lasts: Ints) -> tuple[Ints, Bools]:
    """The last state known at each of `lasts`, and whether no episode ever goes on from it."""
    known = None if rows.next_state is None else rows.next_state[lasts]
    if known is None or (known == NO_LABEL).any():
        return rows.state[lasts], _never_left(rows, rows.state[lasts], ~ends)
    return known, _never_left(rows, known, np.ones(len(rows), dtype=bool))


def _refuse_dead_ends(rows: Rows, final: Ints, never_left: Bools) -> None:
    entries = np.bincount(final[never_left], minlength=1)
    if entries.max() >= _FEWEST_AT_A_LIMIT:
        raise _unflagged_error(rows, f", often at the state {rows.labels[entries.argmax()]}")


def _unflagged_error(rows: Rows, where: str = "") -> RlcltError:
    parts = rows.parts
    marker = next((parts.name(part) for part in ("episode", "next_state") if part in parts), "")
    choices = (
        f", or give --column terminated={marker} if they all terminate, and --column "
        f"truncated={marker} if none does"
    )
    return RlcltError(
        f"Episodes in {parts.source} end{where}, but no column says whether they terminated."
        f"{parts.hint()} Add a terminated column{choices * bool(marker)}."
    )


def _explain_unflagged(rows: Rows, ends: Bools, gaps: Bools) -> Bools:
    """Flag the ends that a time limit explains, and return the gaps that are left."""
    lasts, lengths = lengths_of(ends)
    bare = ~rows.flagged[lasts]
    # Each environment leaves one episode unfinished, in the log's last rows.
    closing = rows.stream_ends[lasts]
    if not (np.diff(rows.place[lasts][bare]) >= lengths[bare][1:]).all():
        closing |= rows.place[lasts] >= len(rows.parts.table) - 2 * bare.sum()
    unflagged, longest = bare & ~closing, lengths == lengths.max()
    if not unflagged.any() and not gaps.any():
        return gaps
    tells_how = (
        rows.tells_terminations
        or rows.tells_ends
        or (rows.flagged.any() and "truncated" not in rows.parts)
    )
    may_be_limits = "truncated" not in rows.parts and not rows.tells_ends
    limited = may_be_limits and (bare & longest).sum() >= 2 and longest[gaps[lasts]].all()
    if not tells_how:
        _refuse_dead_ends(rows, *_final_states(rows, ends, lasts[unflagged]))
    if limited and (tells_how or longest[unflagged].all()):
        rows.truncated[lasts[bare & longest]] = True
        rows.notices.append(
            f"{(bare & longest).sum():,} episodes end with no flag after exactly {lengths.max()} "
            "steps, which is read as a time limit."
        )
        return np.zeros(len(rows), dtype=bool)
    if gaps.any():
        if (
            tells_how
            or not may_be_limits
            or not rows.discrete
            or case_warning(rows.labels)
            or "episode" in rows.parts
        ):
            raise _gap_error(rows, gaps, "the state is not the next state of {}")
        rows.notices.append(f"The rows break off {gaps.sum():,} times. Each such step bootstraps.")
    elif not tells_how:
        if len(rows.labels):
            raise _unflagged_error(rows)
        rows.done[lasts[unflagged]] = True
    return gaps


def _tell_limits_from_terminations(rows: Rows, ends: Bools) -> None:
    """`done` is set by time limits too. Those all fall at one length, and in no terminal state."""
    lasts, lengths = lengths_of(ends)
    done, limit = rows.done[lasts], lengths.max()
    _, never_left = _final_states(rows, ends, lasts[done])
    longest = (lengths[done] == limit) & ~never_left
    shorter = lengths[done] < limit
    marked = rows.next_state is not None and (
        never_left[shorter].all()
        and rows.discrete
        and (rows.next_state[lasts[done]] != NO_LABEL).all()
    )
    near = np.count_nonzero((lengths[done] >= min(0.9 * limit, limit - 1)) & shorter)
    if longest.sum() < (2 if marked else max(_FEWEST_AT_A_LIMIT, near + 1)) or limit == 1:
        longest[:] = False
    rows.truncated[lasts[done][longest]] = rows.terminated[lasts[done][~longest]] = True
    rows.done[:] = False
    if (
        longest.any()
        and "first" in rows.parts
        and normalised(rows.parts.name("first")) == "episodestarts"
    ):
        raise RlcltError(
            f"Episodes in {rows.parts.source} reach a time limit of {limit} steps, where a "
            "Stable-Baselines3 rollout buffer adds the critic's value to the reward. Write a log "
            f"with `rlclt record`, or else rename {rows.parts.name('first')} is_first."
        )
    reading = "Every episode's end is read as a termination."
    if longest.any():
        reading = (
            f"{longest.sum():,} episodes are done after exactly {limit} steps, which is read as a "
            "time limit; every other end is read as a termination."
        )
    rows.notices.append(f"{reading} Give terminated and truncated columns to leave no doubt.")


def _refuse_stray_finals(rows: Rows) -> None:
    """A final observation shows an end, unless a filler stands in the other rows."""
    if rows.final is None or rows.final.all() or not (stray := rows.final & ~rows.flagged).any():
        return
    raise RlcltError(
        f"{rows.where(int(np.argmax(stray)))} has {rows.parts.name('final_state')}, but is neither "
        f"terminated nor truncated. Add the missing flag.{rows.parts.hint()}"
    )


def _refuse_misplaced_flags(rows: Rows) -> None:
    """An episode's flag is on its last row, unless its rows are shuffled."""
    if rows.episode is None or rows.next_state is not None or rows.step is not None:
        return
    flagged, lasts = rows.flagged, np.flatnonzero(rows.boundaries)
    has_flag = np.diff(np.cumsum(flagged, dtype=np.int32)[lasts], prepend=0) == 1
    early = has_flag & ~flagged[lasts]
    if early.sum() >= max(2, 0.2 * has_flag.sum()):
        raise RlcltError(
            f"In {rows.parts.source}, {early.sum():,} episodes go on after the row that ends "
            f"them, as if the rows were shuffled.{rows.parts.hint()} Sort them, or add a "
            "step column."
        )
