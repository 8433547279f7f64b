"""`rlclt record`."""

from typing import Any

import click

import rlclt
from rlclt.cli import options as flags
from rlclt.cli.jobs import working
from rlclt.cli.values import Count
from rlclt.reports.escaping import printable


@click.command("record")
@flags.together(flags.source, flags.environment)
@click.option("--steps", type=Count(), help="How many transitions. [default: 50000]")
@click.option("--out", required=True, metavar="FILE", help="A .csv, .parquet or .npz file.")
@flags.together(flags.seed, flags.overwrite)
def command(**options: Any) -> None:
    """Write a log of a policy in the real environment."""
    from rlclt.cli.sources import environment_of

    with working():
        chosen = flags.given(options, "policy", "steps", "seed", "gamma", "out", "overwrite")
        log = rlclt.record(environment_of(options), **chosen)
    episodes = log["episode"].nunique()
    click.echo(
        printable(f"Wrote {len(log):,} transitions in {episodes:,} episodes to {options['out']}.")
    )
