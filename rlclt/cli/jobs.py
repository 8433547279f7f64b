"""What surrounds every job: plugins, progress, notices, the folder, and printing."""

import functools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from rlclt.base import progress
from rlclt.base.errors import RlcltError, some_of
from rlclt.cli.experiments import with_one_length
from rlclt.reports.escaping import printable

if TYPE_CHECKING:
    from rlclt.reports.result import Result

Options = dict[str, Any]
_CONNECT_SECONDS = 15


def notice(message: object) -> None:
    click.echo(f"Note: {printable(message)}", err=True)


@contextmanager
def working(plugins: tuple[str, ...] = ()) -> Iterator[None]:
    """Draw progress and warnings on standard error, where users' own prints go too."""
    from rich import progress as bars
    from rich.console import Console

    from rlclt.hooks.registry import load_plugin

    console = Console(file=sys.stderr)
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    display = bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    )

    @contextmanager
    def draw(description: str, total: float) -> Iterator[progress.Advance]:
        task = display.add_task(description, total=total)
        try:
            yield functools.partial(display.advance, task)
        finally:
            display.remove_task(task)

    with redirect_stdout(sys.stderr), warnings.catch_warnings(), display, progress.shown_by(draw):
        warnings.showwarning = lambda message, *_, **__: notice(message)
        for file in plugins:
            load_plugin(file)
        yield


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise RlcltError("--scheduler needs Dask. Install rlclt with its dask extra.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RlcltError(
            f"Cannot reach a Dask scheduler at {address}. Start one with `dask scheduler`."
        ) from error
    # Closing a client that is trying to reconnect logs a traceback, above our own error.
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)
    with client:
        if not client.nthreads():
            notice(f"The cluster has no workers yet. Start some with `dask worker {address}`.")
        yield client


def reported(study: "Callable[[Options], Result]") -> Callable[..., None]:
    """A command that runs `study`, then saves and prints its result.

    The folder is claimed first, so that no work is lost to a refusal.
    """

    @functools.wraps(study)
    def command(**options: Any) -> None:
        from rlclt.reports import folders

        with prepared(options) as ready, ExitStack() as stack:
            folder = None
            if options["out"]:
                folder = stack.enter_context(folders.claimed(options["out"], options["overwrite"]))
                folder.require_free()
            result = study(ready)
            if folder:
                folder.write(result)
        present(result, options["json"], options["out"])

    return command


@contextmanager
def prepared(options: Options) -> Iterator[Options]:
    """The options, with their plugins loaded and their cluster as `executor`."""
    with working(options["plugin"]), ExitStack() as stack:
        address = options.get("scheduler")
        yield with_one_length(options) | {
            "executor": address and stack.enter_context(_cluster(address))
        }


def present(result: "Result", as_json: bool, out: str | None = None) -> None:
    from rlclt.reports import folders, storage, terminal

    for each in result.notices:
        notice(each)
    if as_json:
        if not out and (names := storage.left_out(result)):
            notice(f"Too large for JSON: {some_of(names)}. --out keeps those in {storage.ARRAYS}.")
        print_json(result.to_dict())
    else:
        terminal.show(result, terminal.console())
    if out:
        if rerun := folders.rerun_file(out):
            notice(f"Your experiment.toml is kept as it was. This result's is {rerun}.")
        click.echo(printable(f"Saved. Open {out.rstrip('/')}/{folders.REPORT}"), err=True)


def print_json(content: Any) -> None:
    import json

    click.echo(json.dumps(content, allow_nan=False))
