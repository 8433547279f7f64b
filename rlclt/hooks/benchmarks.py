"""The benchmark environments, which the core knows only by entry point."""

import functools


@functools.cache
def register_benchmarks() -> None:
    """Import the installed packages that register environments for rlclt."""
    import importlib.metadata

    for point in importlib.metadata.entry_points(group="rlclt.envs"):
        point.load()
