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
    help="A kind of interval. Repeatable. [default: every built-in one]",
)
@flags.together(flags.length, flags.start, flags.replicates, flags.workers, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """How often each kind of interval from one log is right.

    It simulates --replicates logs (400 by default) of each length in --checkpoints.
    """
    from rlclt.cli.sources import problem_of
    from rlclt.studies.common.checkpoints import require_consistent

    require_consistent(options["checkpoints"], options["steps"])
    options |= {"checkpoints": options["checkpoints"] or options["steps"], "theta0": None}
    chosen = flags.plan_of(options, "checkpoints", "replicates", "seed", "threads", "executor")
    return rlclt.coverage(problem_of(options), **chosen, methods=options["method"] or None)
