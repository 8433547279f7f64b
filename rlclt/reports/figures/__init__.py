"""Figures. Each is a function of a result and an `ax`, and returns the axes."""

import functools
import io
import math
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlclt.base.errors import unknown_name
from rlclt.reports.document import Document
from rlclt.reports.figures.style import SIZE, Drawing


def available(document: Document) -> dict[str, Drawing]:
    """The figures that this result has the data for."""
    drawings = document.drawings().items()
    return {name: drawing for name, drawing in drawings if drawing.applies(document)}


def draw(document: Document, name: str | None, ax: Axes | None, **options: Any) -> Axes:
    drawings = available(document)
    name = name or next(iter(drawings), "")
    if name not in drawings:
        raise unknown_name("figure", name, drawings)
    return drawings[name](document, ax, **options)


def sheet(document: Document) -> Figure:
    from matplotlib import pyplot

    drawings = list(available(document).values())
    rows = math.ceil(len(drawings) / 2)
    figure = pyplot.figure(figsize=(2 * SIZE[0], rows * SIZE[1]), layout="constrained")
    for place, drawing in enumerate(drawings, start=1):
        drawing(document, figure.add_subplot(rows, 2, place))
    return figure


def image(
    paint: Callable[[Axes], object],
    size: tuple[float, float] = SIZE,
    dpi: int = 130,
    kind: str = "png",
    margins: dict[str, float] | None = None,
) -> bytes:
    """A figure as a file's content, made without pyplot and so without a display.

    Fixed `margins` halve the time, and keep the axes still from one frame to the next.
    """
    figure, buffer = Figure(size, layout=None if margins else "constrained"), io.BytesIO()
    if margins:
        figure.subplots_adjust(**margins)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a state may be named in any script
        paint(figure.add_subplot())
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


@functools.lru_cache(maxsize=1)  # saving wants them as files and again in the report
def images(document: Document, kind: str = "png") -> dict[str, bytes]:
    return {
        name: image(functools.partial(drawing, document), kind=kind)
        for name, drawing in available(document).items()
    }
