"""The result that users hold: a document, and the things to do with it."""

import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlclt.reports import folders, storage
from rlclt.reports.document import Document

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.typing import ColorType


@functools.cache
def _versions() -> dict[str, str]:
    names = ("rlclt", "numpy", "scipy", "numba", "gymnasium")
    return {"python": platform.python_version()} | {n: importlib.metadata.version(n) for n in names}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Document):
    """What every study returns. Each study's subclass adds its own typed fields."""

    versions: Mapping[str, str] = field(default_factory=_versions)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title}; {self.verdict.status}: {self.verdict.text})"

    def _repr_html_(self) -> str:
        from rlclt.reports import html

        return html.fragment(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: plain types, with None for NaN."""
        return storage.as_dict(self)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.frame)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        from rlclt.reports import figures

        return list(figures.available(self))

    def plot(
        self,
        figure: str | None = None,
        ax: "Axes | None" = None,
        *,
        label: str | None = None,
        color: "ColorType | None" = None,
        **options: object,
    ) -> "Axes":
        """Draw one figure. Results drawn on the same axes each get a colour of their own.

        Args:
            figure: One of `figures`, by default the first.
            ax: The Matplotlib axes to draw on, by default new ones.
            label: This result's name in the legend.
            color: This result's colour, in any form that Matplotlib takes.
            **options: What the figure itself takes, such as `checkpoint` or `problem`.

        Returns:
            The axes.

        >>> import rlclt
        >>> problem = rlclt.Problem(rlclt.Chain.from_env("rlclt/TwoState-v0"))
        >>> rlclt.outlook(problem, [10, 100]).plot("error").get_xscale()
        'log'
        """
        from rlclt.reports import figures

        return figures.draw(self, figure, ax, label=label, color=color, **options)

    def plot_all(self) -> "Figure":
        """Draw every figure on one sheet."""
        from rlclt.reports import figures

        return figures.all_drawings(self)

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write the result, its figures and its report."""
        with folders.claimed(folder, overwrite) as held:
            held.require_free()
            held.write(self)
        return held.path
