"""`rlclt coverage`."""

import click

import rlclt
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported


@click.command("coverage")
@flags.together(flags.source, flags.problem)
@click.option(
    "--method",
    multiple=True,
    metavar="SPEC",
    help="A kind of interval or, for a target, an estimator. Repeatable. [default: all built in]",
)
@flags.together(flags.length, flags.start, flags.replicates, flags.workers, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """How often each kind of interval from one log is right.

    It simulates --replicates logs (400 by default) of each length in --checkpoints. With
    --target, it scores the estimators of that policy's value from the logs of --policy.
    """
    from rlclt.cli.sources import problem_of, target_source_of
    from rlclt.studies.common.checkpoints import require_consistent

    require_consistent(options["checkpoints"], options["steps"])
    options |= {"checkpoints": options["checkpoints"] or options["steps"], "theta0": None}
    chosen = flags.plan_of(options, "checkpoints", "replicates", "seed", "threads", "executor")
    if options["target"] is not None and "start" not in chosen:
        source, own = target_source_of(options)
        estimators = options["method"] or None
        return rlclt.target_coverage(
            source, options["target"], **chosen, **own, estimators=estimators
        )
    chosen |= flags.given(options, "target")
    options["target"] = None
    return rlclt.coverage(problem_of(options), **chosen, methods=options["method"] or None)
