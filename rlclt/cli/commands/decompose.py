"""`rlclt decompose`."""

import click

import rlclt
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported


@click.command("decompose")
@flags.together(flags.source, flags.problem, flags.schedule, flags.length, flags.beginning)
@flags.together(flags.replicates, flags.workers, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """Which term of the paper's proof holds a problem back."""
    from rlclt.cli.sources import problem_of

    names = ("checkpoints", "replicates", "seed", "steps", "schedule", "threads", "executor")
    return rlclt.decompose(problem_of(options), **flags.plan_of(options, *names))
