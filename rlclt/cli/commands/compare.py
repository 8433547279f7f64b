"""`rlclt compare`."""

from typing import TYPE_CHECKING, Any

import click

import rlclt
from rlclt.base.errors import RlcltError
from rlclt.cli import options as flags
from rlclt.cli.jobs import Options, reported

if TYPE_CHECKING:
    from rlclt.base.types import Array

_DISAGREES = 1


@click.command("compare")
@flags.together(flags.source, click.argument("runs"), flags.problem)
@click.option(
    "--schedule", metavar="SPEC", help="The runs' step sizes, to test them against rlclt's own."
)
@click.option(
    "--limit",
    metavar="FILE",
    help="An .npz file with theta_star and covariance, for a method that rlclt does not know.",
)
@flags.together(flags.averaging, flags.metrics, flags.checkpoints, flags.beginning, flags.seed)
@flags.output
def command(**given: Any) -> None:
    """The main job, on runs of your own TD code.

    RUNS is an .npz file with `estimates`, unscaled and of shape (checkpoints, replicates,
    features), and `checkpoints`. The exit code is 1 if the runs are shown to be wrong.
    """
    results = []

    def study(options: Options) -> "rlclt.RunResult":
        results.append(_compared(options))
        return results[0]

    reported(study)(**given)
    if results[0].disagrees:
        click.get_current_context().exit(_DISAGREES)


def _compared(options: Options) -> "rlclt.RunResult":
    from rlclt.cli.sources import problem_of

    file = options["runs"]
    arrays = _arrays_in(file)
    stored = arrays.pop("checkpoints", None)
    if "estimates" not in arrays and len(arrays) != 1:
        raise RlcltError(f"{file} has no array named estimates. Save the runs under that name.")
    checkpoints = options["checkpoints"] or stored
    if checkpoints is None:
        raise RlcltError(f"{file} has no array named checkpoints. Add one, or give --checkpoints.")
    if stored is not None and list(checkpoints) != stored.ravel().tolist():
        raise RlcltError(f"--checkpoints differs from those in {file}. Leave the flag out.")
    return rlclt.compare(
        problem_of(options),
        arrays.get("estimates", next(iter(arrays.values()))),
        checkpoints,
        **flags.plan_of(options, "schedule", "averaging", "seed"),
        limit=_limit_in(options["limit"]) if options["limit"] else None,
        metrics=options["metric"] or None,
    )


def _arrays_in(file: str) -> "dict[str, Array]":
    from rlclt.base.files import read_arrays

    return {name.lower(): array for name, array in read_arrays(file).items()}


def _limit_in(file: str) -> "tuple[Array, Array]":
    arrays = _arrays_in(file)
    if missing := [name for name in ("theta_star", "covariance") if name not in arrays]:
        raise RlcltError(f"{file} has no array named {missing[0]}. Save it under that name.")
    return arrays["theta_star"], arrays["covariance"]
