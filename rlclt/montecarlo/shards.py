"""A shard: the estimates of a range of replicates, as a pure function of the job."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlclt.base.progress import Advance
from rlclt.base.types import Floats
from rlclt.kernels import engine, tables
from rlclt.kernels.visit_clock import knots_up_to
from rlclt.kernels.walks import Walk, Walkers, walk_of
from rlclt.montecarlo.averages import Averages
from rlclt.problems.plan import Plan
from rlclt.problems.problem import Problem

# About a tenth of a second of work between looks at Ctrl-C.
_BLOCK_UPDATES = 2**25
_LONGEST_BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs. Calling it with a range of replicates runs that shard."""

    walk: Walk
    tables: tables.Tables
    plan: Plan
    seed: int

    @classmethod
    def of(cls, problem: Problem, plan: Plan, seed: int) -> "Job":
        layout = layout_of(problem, plan)
        return cls(walk_of(problem.chain, plan.start, problem.iid), layout, plan, seed)

    @functools.cached_property
    def cost(self) -> float:
        return update_cost(self.tables, self.plan)

    def __call__(self, replicates: range, advance: Advance) -> Floats:
        """(checkpoints, replicates, d) estimates."""
        plan, count, dimension = self.plan, len(replicates), len(self.plan.theta0)
        walkers = Walkers(self.walk, self.seed, replicates.start, count)
        iterates = engine.Iterates(self.tables, plan.theta0, len(walkers.keys))
        averages = Averages(plan, iterates)
        move = (self._by_rule if plan.stateful else self._by_schedule)(walkers, iterates)
        estimates = np.empty((len(plan.checkpoints), count, dimension))
        for index, n in enumerate(plan.checkpoints.tolist()):
            while walkers.step < n:
                work = len(walkers.keys) * self.cost * iterates.values.shape[1] / 2
                steps = int(np.clip(_BLOCK_UPDATES / work, 1, _LONGEST_BLOCK))
                steps = min(steps, n - walkers.step)
                move(averages.running_weights(walkers.step, walkers.step + steps))
                advance(count * steps)
            estimates[index] = averages.take()[:count, :dimension]
        return estimates

    def _by_schedule(self, walkers: Walkers, iterates: engine.Iterates) -> Callable[[Floats], None]:
        def move(weights: Floats) -> None:
            sizes = self.plan.step_sizes(np.arange(walkers.step, walkers.step + len(weights)))
            iterates.advance(walkers, sizes, weights)

        return move

    def _by_rule(self, walkers: Walkers, iterates: engine.Iterates) -> Callable[[Floats], None]:
        plan, count, dimension = self.plan, walkers.count, len(self.plan.theta0)
        memory, layout = plan.rule_start(count), self.tables
        assert isinstance(layout, tables.SparseTerms)

        def move(weights: Floats) -> None:
            live, first = iterates.values[:count, :, :dimension], walkers.step
            theta = live[:, 0].copy()
            with np.errstate(over="ignore", invalid="ignore"):
                for k, rows in enumerate(np.ascontiguousarray(walkers.emit(len(weights)).T)):
                    direction = engine.directions(layout, rows, theta)
                    moved = theta - plan.rule_steps(memory, first + k, direction) * direction
                    live[:, 1:] += weights[k, :, None] * (moved - theta)[:, None]
                    theta = moved
            live[:, 0] = theta

        return move

    def fingerprint(self) -> str:
        """A digest of all that fixes the numbers, with the plugins judged by sampled values."""
        plan = self.plan
        k = np.unique(np.geomspace(1, plan.horizon, 4096).round())
        exact = [plan.weights(k, plan.horizon), k[:0] if plan.stateful else plan.step_sizes(k - 1)]
        # The last bit of a power may differ between CPUs.
        sampled = [
            (np.frexp(values)[0].astype(np.float32), np.frexp(values)[1]) for values in exact
        ]
        specs = (plan.schedule_spec, plan.averaging.spec, str(self.seed))
        digest = hashlib.sha256()
        for leaf in _leaves(
            (self.walk, self.tables, plan.checkpoints, plan.theta0, specs, *sampled)
        ):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()


def layout_of(problem: Problem, plan: Plan) -> tables.Tables:
    if plan.stateful:
        return tables.sparse_terms(problem.recursion)
    layout = tables.tables_of(problem.recursion)
    if plan.on_visits:
        assert isinstance(layout, tables.Tabular)
        return tables.Clocked(layout.pairs, plan.step_sizes(knots_up_to(plan.horizon)))
    return layout


def update_cost(layout: tables.Tables, plan: Plan) -> float:
    """Roughly how many tabular updates take as long as one of this plan's."""
    dimension = len(plan.theta0)
    scattered = layout.pairs if isinstance(layout, tables.Clocked) else layout
    megabytes = sum(np.asarray(leaf).nbytes for leaf in _leaves(scattered)) >> 20
    missed_caches = min(megabytes, 40)
    in_numpy = 100 + 10 * dimension if plan.stateful else 0
    return tables.cost(layout, dimension) + missed_caches + in_numpy


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree
