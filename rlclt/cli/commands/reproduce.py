"""`rlclt reproduce`."""

import click

import rlclt
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported


@click.command("reproduce")
@click.option(
    "--quick", is_flag=True, help="A sixteenth of the samples; more claims stay unresolved."
)
@flags.together(flags.seed, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """Measure every result of Srikant's paper."""
    return rlclt.reproduce(options["seed"], quick=options["quick"])
