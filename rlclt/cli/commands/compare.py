"""`rlclt compare`."""

import click

import rlclt
from rlclt.base.errors import RlcltError
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported


@click.command("compare")
@flags.together(flags.source, click.argument("runs"), flags.problem)
@click.option(
    "--schedule", metavar="SPEC", help="The runs' step sizes, to test them against rlclt's own."
)
@flags.together(flags.averaging, flags.metrics, flags.checkpoints, flags.beginning, flags.seed)
@flags.output
@reported
def command(options: Options) -> "rlclt.Result":
    """The main job, on runs of your own TD code.

    RUNS is an .npz file with `estimates`, unscaled and of shape (checkpoints, replicates,
    features), and `checkpoints`.
    """
    from rlclt.base.files import read_arrays
    from rlclt.cli.sources import problem_of

    arrays = {name.lower(): array for name, array in read_arrays(options["runs"]).items()}
    stored = arrays.pop("checkpoints", None)
    if "estimates" not in arrays and len(arrays) != 1:
        raise RlcltError(
            f"{options['runs']} has no array named estimates. Save the runs under that name."
        )
    checkpoints = options["checkpoints"] or stored
    if checkpoints is None:
        raise RlcltError(
            f"{options['runs']} has no array named checkpoints. Add one, or give --checkpoints."
        )
    if stored is not None and list(checkpoints) != stored.ravel().tolist():
        raise RlcltError(
            f"--checkpoints differs from those in {options['runs']}. Leave the flag out."
        )
    return rlclt.compare(
        problem_of(options),
        arrays.get("estimates", next(iter(arrays.values()))),
        checkpoints,
        **flags.plan_of(options, "schedule", "averaging", "seed"),
        metrics=options["metric"] or None,
    )
