"""How often each kind of interval is right, over many independent logs of a known problem."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlclt.base import limits, text
from rlclt.base.checks import as_count, as_seed
from rlclt.base.errors import PluginError, RlcltError, TooLargeError
from rlclt.base.normal import LEVEL, Z
from rlclt.base.progress import Advance
from rlclt.base.status import Status
from rlclt.base.types import Floats, Ints, Seed
from rlclt.distances.calibration import TOLERANCE
from rlclt.exact.asymptotics import Limit, limit
from rlclt.hooks import defaults
from rlclt.hooks.plugin import Plugin
from rlclt.kernels.walks import Walk, Walkers, walk_of
from rlclt.logs.fits import LogFits
from rlclt.logs.log import Log
from rlclt.montecarlo.executors import Workers
from rlclt.problems.plan import as_checkpoints, start_distribution
from rlclt.problems.problem import Problem
from rlclt.reports.document import Table, Verdict
from rlclt.studies.common.description import notices_of
from rlclt.studies.common.reruns import experiment_of
from rlclt.studies.logs.results import CoverageResult, Score

LENGTHS = (2_000, 10_000, 50_000)
LOGS = 400
_LOGS_A_TASK = 25
_FEWEST_TO_JUDGE_A_STATE = 100


@dataclass(frozen=True, eq=False)
class _Trial:
    problem: Problem
    limit: Limit
    walk: Walk
    lengths: Ints
    methods: list[Plugin]
    seed: int

    def __call__(self, logs: range, advance: Advance) -> tuple[Floats, Floats]:
        """Sums of (given, held, relative width), by log and by state, for each method and n."""
        shape = (3, len(self.methods), len(self.lengths))
        by_log, by_state = np.zeros((*shape, len(logs))), np.zeros((*shape, len(self.limit.values)))
        for place, index in enumerate(logs):
            rows = Walkers(self.walk, self.seed, index, 1).emit(int(self.lengths[-1]))[0]
            scores = np.stack([self._scores(rows[:n], index) for n in self.lengths], axis=2)
            by_log[..., place] = scores.sum(axis=-1)
            by_state += scores
            advance(1)
        return by_log, by_state

    def _scores(self, rows: Ints, index: int) -> Floats:
        problem, truth = self.problem, self.limit.values
        scores = np.zeros((3, len(self.methods), len(truth)))
        exact = Z * np.sqrt(self.limit.value_variances / len(rows))
        features = None if problem.tabular else problem.features
        assert problem.gamma is not None
        with _unless_too_short():
            fits = LogFits(Log.of_walk(problem.chain, rows), features, problem.gamma)
            for place, method in enumerate(self.methods):
                with _unless_too_short():
                    found = fits.by(method, index).intervals(fits.features, fits.visits)
                    given = (found.reason == "") & (exact > 0)
                    held = (found.low <= truth) & (truth <= found.high)
                    scores[:, place, given] = [
                        given[given],
                        held[given],
                        found.reach[given] / exact[given],
                    ]
        return scores


@contextmanager
def _unless_too_short() -> Iterator[None]:
    """A log that `estimate` would refuse gives no intervals. Other faults still surface."""
    try:
        yield
    except RlcltError as error:
        if isinstance(error, PluginError | TooLargeError):
            raise


def coverage(
    problem: Problem,
    checkpoints: Any = LENGTHS,
    replicates: int = LOGS,
    seed: Seed = 0,
    *,
    methods: Any = None,
    start: Any = None,
    threads: int | None = None,
    executor: Any = None,
) -> CoverageResult:
    """Simulate `replicates` logs, and give each length of each to the code behind `estimate`."""
    found, lengths = limit(problem), as_checkpoints(checkpoints)
    if problem.gamma is None or problem.settings["algorithm"] != defaults.ALGORITHM:
        raise RlcltError("Intervals from a log are for on-policy TD(0). Leave out the algorithm.")
    if found.degenerate:
        raise RlcltError("This problem has no noise, so there are no intervals. Use another.")
    limits.require_within(lengths[-1], limits.MAX_SAMPLES, "transitions a log", "Use fewer.")
    count, key = as_count(replicates, "replicates", least=10), as_seed(seed)
    limits.require_within(count, limits.MAX_LOGS, "logs", "Use fewer.")
    plugins = Plugin.several("interval", defaults.INTERVALS if methods is None else methods)
    walk = walk_of(problem.chain, start_distribution(problem.chain, start), problem.iid)
    trial = _Trial(problem, found, walk, lengths, list(plugins.values()), key)
    tasks = [range(count)[first : first + _LOGS_A_TASK] for first in range(0, count, _LOGS_A_TASK)]
    # The fits are many small NumPy calls, which threads would only slow down.
    finished = Workers(threads or 1, executor).run(trial, tasks, "Estimating", len)
    with threadpool_limits(1), closing(finished):
        parts = [part for _, part in sorted(finished, key=lambda pair: pair[0].start)]
    by_log, by_state = np.concatenate([p[0] for p in parts], axis=-1), sum(p[1] for p in parts)
    states = int((found.value_variances > 0).sum())
    scores = {
        name: _scores(by_log[:, i], np.asarray(by_state)[:, i], states)
        for i, name in enumerate(plugins)
    }
    options = {"checkpoints": lengths, "replicates": count, "seed": key, "start": start}
    options["method"] = [plugin.spec for plugin in plugins.values()]
    arrays, experiment, notices = experiment_of("coverage", problem, options, *plugins.values())
    frame: dict[str, Any] = {
        "method": np.repeat(list(scores), len(lengths)),
        "n": np.tile(lengths, len(scores)),
    }
    for column in ("coverage", "low", "high", "worst", "given", "width"):
        frame[column] = np.concatenate([each[column] for each in scores.values()])
    return CoverageResult(
        title=f"Intervals from logs of {problem.settings['source']}",
        verdict=_verdict(scores, int(lengths[-1])),
        settings=problem.settings | options | {"method": None, "methods": options["method"]},
        tables=[_table(frame, count)],
        notices=notices_of(problem, found) + notices,
        frame=frame,
        arrays=arrays,
        experiment=experiment,
        states=problem.labels,
        checkpoints=lengths,
        methods={name: Score(**score) for name, score in scores.items()},
    )


def _scores(by_log: Floats, by_state: Floats, states: int) -> dict[str, Floats]:
    given, held, width = by_log.sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = held / given
        # A log's intervals fail together, so the log is the unit of the standard error.
        error = np.sqrt(((by_log[1] - share[:, None] * by_log[0]) ** 2).sum(axis=1)) / given
        error = np.where(error > 0, error, 3 / Z / (by_log[0] > 0).sum(axis=1))
        each = by_state[1] / by_state[0]
        enough = by_state[0] >= min(_FEWEST_TO_JUDGE_A_STATE, by_log.shape[-1] / 2)
        return {
            "coverage": share,
            "low": (share - Z * error).clip(0, 1),
            "high": (share + Z * error).clip(0, 1),
            "worst": np.fmin.reduce(np.where(enough, each, np.nan), axis=1),
            "given": given / (by_log.shape[-1] * states),
            "width": width / given,
            "by_state": each,
        }


def _table(frame: dict[str, Any], logs: int) -> Table:
    ends = zip(*(100 * frame[key] for key in ("coverage", "low", "high")), strict=True)
    columns = {
        "method": frame["method"].tolist(),
        "n": [text.count(n) for n in frame["n"]],
        "coverage, %": [text.with_interval(*row) for row in ends],
        "worst state": [text.percent(share, logs) for share in frame["worst"]],
        "given": [text.percent(share, logs) for share in frame["given"]],
        "width": [text.to_error(width, 0.04) for width in frame["width"]],
    }
    note = (
        f"Over {logs:,} logs. Coverage is pooled over the states that were given an interval. "
        "Width is relative to the interval that the exact Γ gives."
    )
    return Table.of("Coverage of 95% intervals", columns, note)


def _verdict(scores: dict[str, dict[str, Floats]], n: int) -> Verdict:
    groups: dict[str, list[str]] = {"honest": [], "too wide": [], "too narrow": [], "silent": []}
    for name, score in scores.items():
        share, low, high = (score[key][-1] for key in ("coverage", "low", "high"))
        group = "too narrow" if high < LEVEL - TOLERANCE else "honest"
        group = "silent" if np.isnan(share) else "too wide" if low > LEVEL + TOLERANCE else group
        groups[group].append(name if group == "silent" else f"{name} ({share:.0%})")
    leads = {
        "honest": "Within 2 points of 95%, given sampling error",
        "too wide": "Covering too often",
        "too narrow": "Not to be trusted",
        "silent": "Giving no intervals",
    }
    said = " ".join(
        f"{leads[group]}: {', '.join(names)}." for group, names in groups.items() if names
    )
    status = Status.CALIBRATED if groups["honest"] else Status.TOO_EARLY
    return Verdict(status, f"On logs of {n:,} transitions. {said}")
