"""`rlclt estimate`."""

import re

import click

import rlclt
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported
from rlclt.cli.values import pairs
from rlclt.hooks import defaults

# A comma inside brackets belongs to a state's name.
_TERMS = re.compile(r",(?![^(\[]*[)\]])")


@click.command("estimate")
@click.argument("log")
@click.argument("versus", required=False)
@click.option(
    "--gamma", type=float, required=True, help="The discount, which a log does not record."
)
@flags.features
@click.option(
    "--method",
    default=defaults.INTERVAL,
    show_default=True,
    metavar="SPEC",
    help="The kind of interval.",
)
@click.option(
    "--at",
    multiple=True,
    metavar="STATE",
    help="An observation to report, such as 3 or '[0, 0.5]'. Repeatable.",
)
@click.option(
    "--functional",
    multiple=True,
    metavar="STATE=W,…",
    help="A weighted sum of values, such as 14=1,0=-1. Repeatable.",
)
@flags.together(flags.schedule, flags.seed, flags.output)
@reported
def command(options: Options) -> "rlclt.Result":
    """Values with 95% intervals, from one log of a policy.

    LOG is a CSV, Parquet or .npz file, or minari:ID, with the columns state, reward, next_state
    and terminated. With a second log, it also gives the difference between the two policies.
    """
    functionals = {
        text: pairs(_TERMS.split(text), "--functional STATE=WEIGHT,STATE=WEIGHT")
        for text in options["functional"]
    }
    chosen = flags.given(options, "gamma", "features", "method", "versus", "schedule", "seed")
    return rlclt.estimate(
        options["log"], **chosen, at=options["at"] or None, functionals=functionals
    )
