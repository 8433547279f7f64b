"""`rlclt envs`."""

from typing import Any

import click

from rlclt.cli import options as flags
from rlclt.cli.jobs import print_json


@click.command("envs")
@flags.as_json
def command(json: bool) -> None:
    """List the benchmark environments."""
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    from rlclt.hooks.benchmarks import register_benchmarks
    from rlclt.hooks.specs import options_of, summary_of
    from rlclt.reports import terminal
    from rlclt.reports.document import Table

    register_benchmarks()
    listed: list[dict[str, Any]] = []
    for spec in gymnasium.registry.values():
        if spec.namespace == "rlclt":
            creator = load_env_creator(str(spec.entry_point))
            gamma = getattr(creator(), "rlclt_defaults", {}).get("gamma")
            listed.append(
                {
                    "id": spec.id,
                    "gamma": gamma,
                    "arguments": options_of(creator),
                    "summary": summary_of(creator),
                }
            )
    if json:
        print_json(listed)
        return
    rows = [
        [each["id"], str(each["gamma"]), " ".join(each["arguments"]), each["summary"]]
        for each in listed
    ]
    note = "Any other Gymnasium id works too. Set an argument with --env-arg KEY=VALUE."
    terminal.show_table(
        Table("Benchmarks", ["id", "γ", "arguments", ""], rows, note), terminal.console()
    )
