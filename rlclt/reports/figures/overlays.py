"""Several results on one pair of axes: each gets one colour, and its name in the legend."""

from typing import TypeAlias

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from matplotlib.container import Container
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

Mark: TypeAlias = Artist | Container
"""A line, band or bar, or a group of them with one entry in the legend, such as error bars."""


def drawn_on(ax: Axes) -> list[Mark]:
    return [*ax.containers, *ax.lines, *ax.collections, *ax.patches]


def colour_of(mark: Mark) -> str | None:
    """As lower-case #rrggbb."""
    if isinstance(mark, Container):
        return next((colour_of(part) for part in mark.get_children()), None)
    if isinstance(mark, Line2D):
        return to_hex(mark.get_color())
    if isinstance(mark, Patch):
        return to_hex(mark.get_facecolor() if mark.get_fill() else mark.get_edgecolor())
    if isinstance(mark, Collection):
        return next((to_hex(c) for c in (*mark.get_facecolor(), *mark.get_edgecolor())), None)
    return None


def mark(ax: Axes, marks: list[Mark], label: str | None, colour: ColorType, guide: str) -> None:
    """Give one result's marks a colour and a name. Those in the colour `guide` are left alone."""
    own = [each for each in marks if colour_of(each) not in (None, guide)]
    for each in own:
        if isinstance(each, Line2D | Collection | Patch):
            each.set_color(colour)
    if label is None:
        return
    named = [each for each in own if not (each.get_label() or "_").startswith("_")]  # type: ignore[attr-defined]
    if len(named) > 1:
        for each in named:
            each.set_label(f"{label}: {each.get_label()}")
    elif own:
        (named or own)[0].set_label(label)
    else:  # a map has colours of its own, and no legend
        ax.set_title(f"{label}: {ax.get_title()}")
