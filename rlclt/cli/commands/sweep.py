"""`rlclt sweep`."""

import click

import rlclt
from rlclt.base.errors import RlcltError
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported


@click.command("sweep")
@click.argument("source", nargs=-1)
@flags.problem
@click.option("--problem", multiple=True, type=click.UNPROCESSED, hidden=True)
@click.option(
    "--schedule", multiple=True, metavar="SPEC", help="Repeatable. [default: auto at six δ]"
)
@click.option(
    "--averaging", multiple=True, metavar="SPEC", help="Repeatable. [default: uniform, tail]"
)
@click.option("--objective", metavar="mse|distance", help="What to rank by. [default: mse]")
@click.option(
    "--method", metavar="forecast|simulation", help="[default: the forecast, where it is quick]"
)
@click.option(
    "--tune", is_flag=True, help="First scale each rule's steps by the best power of two."
)
@flags.together(flags.length, flags.beginning, flags.replicates, flags.workers, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """Rank schedules and averaging schemes for a budget of --steps.

    An option with several values is a grid, as in --schedule polynomial:delta=0.6,2/3,0.75.
    Give several SOURCEs to find what does well on all of them.
    """
    from rlclt.cli.sources import problem_of

    # An experiment file's [[problem]] tables each override the shared flags.
    own = [{"source": source} for source in options["source"]] or options["problem"]
    if not own or not all(isinstance(each, dict) and "source" in each for each in own):
        raise RlcltError("Give a SOURCE, such as FrozenLake-v1, for each problem.")
    problems = [
        problem_of(options | each | {"env_arg": [*options["env_arg"], each.get("env_arg", {})]})
        for each in own
    ]
    grids = {"schedules": options["schedule"], "averaging": options["averaging"]}
    names = ("steps", "checkpoints", "objective", "method", "tune", "replicates", "seed", "threads")
    return rlclt.sweep(
        problems,
        **{name: specs for name, specs in grids.items() if specs},
        **flags.plan_of(options, *names, "executor"),
    )
