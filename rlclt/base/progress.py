"""Progress reporting. The library announces work; only the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: float) -> AbstractContextManager[Advance]:
    """Announce `total` units of work. Any thread may call the function that this yields."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda _: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the tasks announced inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
