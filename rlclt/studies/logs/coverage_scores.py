"""How a method's intervals fared over many logs, and what its worst state says of it."""

from enum import StrEnum

import numpy as np
from scipy import special

from rlclt.base.normal import LEVEL, Z
from rlclt.base.types import Floats
from rlclt.distances.calibration import TOLERANCE
from rlclt.studies.logs.results import Score

_FEWEST_TO_JUDGE_A_STATE = 100
# Intervals are called honest only if the logs rule out a state that is wrong this often.
_RULED_OUT = 0.15


class Standing(StrEnum):
    """What the worst state shows of a method."""

    HONEST = "honest"
    TOO_NARROW = "too narrow"
    TOO_WIDE = "too wide"
    UNCLEAR = "unclear"
    SILENT = "silent"


def score_of(by_log: Floats, by_state: Floats, states: int) -> Score:
    """From one method's sums of (given, held, relative width), by log and by state."""
    given, held, width = by_log.sum(axis=-1)
    logs = by_log.shape[-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        share = held / given
        # A log's intervals fail together, so the log is the unit of the standard error.
        error = np.sqrt(((by_log[1] - share[:, None] * by_log[0]) ** 2).sum(axis=1)) / given
        error = np.where(error > 0, error, 3 / Z / (by_log[0] > 0).sum(axis=1))
        each = by_state[1] / by_state[0]
        enough = by_state[0] >= min(_FEWEST_TO_JUDGE_A_STATE, logs / 2)
        return Score(
            coverage=share,
            low=(share - Z * error).clip(0, 1),
            high=(share + Z * error).clip(0, 1),
            worst=np.fmin.reduce(np.where(enough, each, np.nan), axis=1),
            given=given / (logs * states),
            width=width / given,
            by_state=each,
            wrong=(by_state[0] - by_state[1]).max(axis=1) / logs,
            width_by_state=by_state[2] / by_state[0],
        )


def standing_of(given: Floats, held: Floats, logs: int) -> Standing:
    """From how many logs gave each state an interval, and in how many it held the truth.

    The lowest of many shares is low by chance, so Bonferroni's rule guards the charge.

    >>> standing_of(np.array([400, 400]), np.array([392, 340]), 400).value
    'too narrow'
    """
    held, given = held[given > 0], given[given > 0]
    if not len(given):
        return Standing.SILENT
    wrong, chance = given - held, (1 - LEVEL) / 2
    if _least_share(wrong, given, chance / len(given)).max() > 1 - LEVEL + TOLERANCE:
        return Standing.TOO_NARROW
    if _least_share(held, given, chance).min() > LEVEL + TOLERANCE:
        return Standing.TOO_WIDE
    if _least_share(logs - wrong, logs, chance).min() < 1 - _RULED_OUT:
        return Standing.UNCLEAR
    return Standing.HONEST


def _least_share(count: Floats, total: Floats | int, chance: float) -> Floats:
    """Clopper and Pearson's lower bound."""
    bound = special.betaincinv(np.maximum(count, 1), total - count + 1, chance)
    return np.where(count > 0, bound, 0.0)
